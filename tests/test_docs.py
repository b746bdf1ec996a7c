import importlib
import itertools
import re
import shlex
import tarfile
import tomllib

import nibabel
import numpy as np
import pandas as pd
import pytest
from nilearn.glm.first_level import FirstLevelModel, make_first_level_design_matrix
from nilearn.maskers import NiftiMasker
from scipy.signal import lfilter
from streamlit.web import cli as streamlit

from precompute import settings
from precompute.models.autoencoder.settings import AutoencoderSettings
from scripts import write_api_reference
from taskonomy_core import loading
from tests.readers import datasets
from tests.readers.test_layouts import write_hcp, write_run_table
from tests.support import ROOT, SHIPPED, TINY, run_cli

PAGES = [ROOT / "README.md", ROOT / "data/README.md", *sorted((ROOT / "docs").glob("*.md"), reverse=True)]


def list_code_blocks(language):
    return [
        b for page in PAGES for b in re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
    ]


@pytest.fixture
def downloads(tmp_path, monkeypatch, small_dataset, hcp23, working_memory):
    """The files that the docs speak of, with every preset shrunk."""
    monkeypatch.chdir(tmp_path)
    for owner in (settings.Settings, AutoencoderSettings):
        values = TINY.model_dump(include=set(owner.model_fields), exclude_unset=True) | {"pool_size": 1}
        monkeypatch.setattr(owner, "presets", dict.fromkeys(settings.REPEATS, values))
    for preset, repeats in settings.REPEATS.items():
        monkeypatch.setitem(settings.REPEATS, preset, repeats._replace(seeds=min(repeats.seeds, 2)))
    # One instance of each shipped study, so that the commands share its cached results.
    shipped, read_study = {SHIPPED / "hcp23": hcp23, SHIPPED / "hcp-wm": working_memory}, loading.read_study
    monkeypatch.setattr(loading, "read_study", lambda path: shipped.get(path) or read_study(path))
    write_hcp(tmp_path / "hcp", ["Atlas_MSMAll.dtseries"])
    datasets.write_atlas(tmp_path / "glasser.dlabel.nii")
    datasets.write_file(tmp_path / "restricted.csv", "Subject,Family_ID\n01,a\n02,b\n03,c\n04,d\n")
    datasets.write_bids(tmp_path / "my-bids")
    write_run_table(tmp_path)
    with tarfile.open("hcp_task.tgz", "w:gz") as archive:
        archive.add(small_dataset, "hcp_task")
    datasets.write_file(
        tmp_path / "transfers.csv", next(block for block in list_code_blocks("csv") if block.startswith("target"))
    )
    datasets.write_file(tmp_path / "matrix.csv", ",a,b,c\na,,1,2\nb,3,,4\nc,5,6,\n")


def test_every_command_runs(downloads, monkeypatch):
    monkeypatch.setattr(streamlit, "main", lambda *_, **__: None)  # the browser tests serve it
    lines = [line for block in list_code_blocks("sh") for line in block.splitlines() if line.startswith("taskonomy ")]
    assert len(lines) > 15
    # The bundle's own tests draw every image.
    smaller_defaults = {"export": ["--formats", "csv"], "simulate": ["--regions", "12", "--blocks", "2"]}
    for _, command, *arguments in dict.fromkeys(tuple(shlex.split(line, comments=True)) for line in lines):
        result = run_cli(command, *smaller_defaults.get(command, []), *arguments)  # the last of an option's values wins
        assert result.exit_code == 0, f"{command} {arguments}\n{result.stderr}"


def create_first_level_models():
    rng, models = np.random.default_rng(0), {}
    conditions = {"look": ["faces", "places"], "listen": ["words", "tones"]}
    masker = NiftiMasker(nibabel.Nifti1Image(np.ones((4, 4, 4), np.int8), np.eye(4)), reports=False).fit()
    for subject, (task, states) in itertools.product(["01", "02", "03", "04", "05", "06"], conditions.items()):
        events = pd.DataFrame({"onset": [10, 60], "duration": 20, "trial_type": states})
        design = make_first_level_design_matrix(2.0 * np.arange(60), events)
        signal = 100 + design[states].to_numpy() @ rng.standard_normal((2, 64))
        for run in (1, 2):
            image = masker.inverse_transform(signal + rng.standard_normal(signal.shape))
            model = FirstLevelModel(mask_img=masker, noise_model="ols", reports=False)
            models[subject, task, run] = model.fit(image, design_matrices=design)
    return {"first_level_models": models, "conditions": conditions, "masker": masker}


def test_every_python_example_runs(downloads):
    rng, table = (
        np.random.default_rng(0),
        pd.DataFrame({"onset": [15, 90, 165], "duration": 45, "trial_type": list("aba")}),
    )
    time_series = [
        lfilter([0.6], [1, -0.8], rng.standard_normal(160))[:, None] + 0.5 * rng.standard_normal((160, 8))
        for _ in range(18)
    ]
    names = {
        "time_series": time_series,
        "events": [table] * 18,
        "subjects": np.arange(18) // 3,
        "tasks": list("xyz") * 6,
    } | create_first_level_models()
    assert len(list_code_blocks("python")[0].splitlines()) < 15
    for block in list_code_blocks("python"):
        exec(block, names)
    assert all(len(block.splitlines()) < 15 for block in list_code_blocks("python") if "compute_contrast" in block)
    assert names["protocol"].recovery > 0.5 and names["maps"].shape == (4, 64)
    assert names["best"].status == "optimal"
    assert 0 < names["plan"].spent == 4 * len(names["plan"].tasks) <= 10
    assert len(names["figure"].data[0].z) == 6
    assert names["estimator"].study_.manifest.training.seeds == 2


def test_link_targets_exist():
    for page in PAGES:
        for file, _, anchor in re.findall(r"\]\((?!http)([^)#]*)(#([^)]*))?\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings], (
                    page,
                    anchor,
                )


def test_the_method_names_real_functions_and_training_names_every_setting():
    named = re.findall(
        r"`((?:precompute|taskonomy_core)\.[\w.]+):([\w.]+)`", (ROOT / "docs/method.md").read_text("utf-8")
    )
    assert len(named) >= 11
    for module, name in named:
        found = importlib.import_module(module)
        for part in name.split("."):
            found = getattr(found, part)
    training = (ROOT / "docs/training.md").read_text("utf-8")
    assert [name for name in AutoencoderSettings.model_fields if f"`{name}`" not in training] == []


def test_the_api_reference_is_current_and_documents_every_parameter():
    reference = write_api_reference.format_reference()
    assert write_api_reference.OUTPUT_FILE.read_text("utf-8") == reference, "run scripts/write_api_reference.py"
    functions = re.findall(r"```text\n(?!TransferModel)[\w.]+\((.*)\)\n((?s:.*?))```", reference)
    assert len(functions) > 40
    for parameters, text in functions:
        assert all(name in text for name in re.findall(r"(?:^|, )\**(\w+)", parameters)), text


def test_the_wheel_lists_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]["packages"]
    found = [
        file.parent.relative_to(ROOT)
        for name in ("app", "precompute", "taskonomy_core")
        for file in (ROOT / name).rglob("__init__.py")
    ]
    assert {".".join(path.parts) for path in found} | {"data"} == {
        name.removeprefix("cognitive_taskonomy.") for name in listed
    }
