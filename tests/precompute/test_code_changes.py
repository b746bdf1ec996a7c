"""Checkpoints are reused only by the code that wrote them."""

import json
import shutil
import sys
from types import ModuleType

import numpy as np
import pytest

from precompute.execution.checkpoints import CheckpointStore
from precompute.execution.work_item import Runtime
from precompute.experiment import fingerprint
from precompute.experiment.context import Experiment
from precompute.experiment.fingerprint import compute_on_worker, create_code_fingerprint
from precompute.experiment.items import Gold
from precompute.experiment.pipeline import Job, build_study
from precompute.masking import masks, samples
from precompute.models import load_model_class
from precompute.models.autoencoder import network
from precompute.models.linear import LinearModel
from precompute.preprocessing.splits import Repeat
from taskonomy_core import TaskonomyError
from tests.support import TINY, assert_same_study, prepare_files

JOB = Job(seeds=1, controls=False)
SOURCE = """
import sklearn
from precompute.models.linear import LinearModel

SCALE = 1.0

def scale(values, offset=0.0):
    return values * SCALE + offset

class ScaledModel(LinearModel):
    is_clipped = False

    def predict(self, parameters, samples):
        assert sklearn
        for prediction in super().predict(parameters, samples):
            yield prediction._replace(values=scale(prediction.values))

    def describe(self):
        return "Scaled."
"""


def define_model(old="", new=""):
    """Without a source file, as in a notebook."""
    assert old in SOURCE
    module = ModuleType("notebook")
    exec(SOURCE.replace(old, new), vars(module))
    return module.ScaledModel


@pytest.fixture(scope="module")
def data(small_dataset):
    return prepare_files(small_dataset, TINY.model_copy(update={"pool_size": 1, "model": "linear"}))


@pytest.fixture(scope="module")
def finished(data, tmp_path_factory):
    directory = tmp_path_factory.mktemp("finished") / "study"
    build_study(data, directory, JOB, define_model())
    return directory


@pytest.fixture
def interrupted(finished, tmp_path):
    """With gold models and no transfers."""
    work = shutil.copytree(finished.with_name("study.work"), tmp_path / "study.work")
    for file in work.glob("results/transfers-*"):
        file.unlink()
    return CheckpointStore(tmp_path / "study")


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [
        ("scale(prediction.values)", "-scale(prediction.values)", "ScaledModel.predict"),
        ("SCALE = 1.0", "SCALE = 0.9", "scale"),
        ("offset=0.0", "offset=0.1", "scale"),
        ("is_clipped = False", "is_clipped = True", "ScaledModel"),
    ],
)
def test_a_changed_model_is_refused_by_name_and_its_work_stays(data, interrupted, old, new, name):
    files = interrupted.list_saved_files()
    with pytest.raises(TaskonomyError, match=f"made by other code: {name} changed"):
        build_study(data, interrupted.study_directory, JOB, define_model(old, new))
    assert (interrupted.list_saved_files(), interrupted.study_directory.exists()) == (files, False)


def test_the_same_code_in_another_layout_resumes(data, interrupted, finished):
    edited = '"Documented."\n    return (values  # wrapped\n * SCALE\n + offset)\n\nUNUSED = 5'
    model = define_model("return values * SCALE + offset", edited)
    model.describe = lambda self: "Reworded."
    times = {file: file.stat().st_mtime_ns for file in interrupted.list_saved_files()}
    build_study(data, interrupted.study_directory, JOB, model)
    assert {file: file.stat().st_mtime_ns for file in times} == times
    assert_same_study(interrupted.study_directory, finished)


def test_after_deleting_the_work_every_loss_comes_from_the_new_code(data, finished, tmp_path):
    directory = shutil.copytree(finished, tmp_path / "study")
    losses = build_study(data, directory, JOB, define_model("SCALE = 1.0", "SCALE = 0.0")).distances
    gold, zero = (losses.loc[losses["kind"] == kind, "loss"] for kind in ("gold", "zero"))
    np.testing.assert_allclose(gold, zero, rtol=1e-5)


@pytest.mark.parametrize("library", ["numpy", "sklearn"])
def test_another_release_of_a_library_is_refused(data, interrupted, monkeypatch, library):
    get_version = fingerprint.version
    monkeypatch.setattr(fingerprint, "version", lambda name: "99.0" if name == library else get_version(name))
    monkeypatch.setattr(sys.modules[library], "__version__", "99.0")
    with pytest.raises(TaskonomyError, match=rf"other code: {library} was [\d.]+ and is now 99\.0\. "):
        build_study(data, interrupted.study_directory, JOB, define_model())


def test_the_work_of_a_release_that_recorded_no_code_is_refused(data, interrupted):
    saved = interrupted.read_fingerprint()
    del saved["code"]
    (interrupted.directory / "fingerprint.json").write_text(json.dumps(saved))
    with pytest.raises(TaskonomyError, match="an earlier release"):
        build_study(data, interrupted.study_directory, JOB, define_model())


@pytest.mark.parametrize(
    ("module", "name", "expected"),
    [(samples, "draw_masks", {"linear", "autoencoder"}), (network, "_apply_attention", {"autoencoder"})],
)
def test_a_built_in_model_depends_on_the_code_that_it_runs(monkeypatch, module, name, expected):
    before = {model: create_code_fingerprint(load_model_class(model)) for model in ("linear", "autoencoder")}
    monkeypatch.setattr(module, name, masks.list_mask_kinds)
    assert {model for model in before if create_code_fingerprint(load_model_class(model)) != before[model]} == expected
    assert "torch" in before["autoencoder"]["versions"].keys() - before["linear"]["versions"].keys()
    assert not {"fit_activation_study", "prepare", "save_study"} & before["linear"]["digests"].keys()


def test_a_worker_with_other_code_computes_nothing(data, tmp_path):
    arguments = Gold(Repeat(0), tuple(data.windows)), CheckpointStore(tmp_path / "study"), Runtime()
    with pytest.raises(TaskonomyError, match=r"A worker has other code.*ScaledModel"):
        compute_on_worker(Experiment(data, define_model()), create_code_fingerprint(LinearModel), *arguments)
