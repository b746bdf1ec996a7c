"""Tables of first-level estimates in every file format, and the files that predict writes."""

import json
import shutil

import nibabel
import numpy as np
import pandas as pd
import pytest
from nibabel import cifti2, gifti

from precompute import ActivationEstimates, ActivationModel
from precompute.activation.map_files import MapReader
from precompute.datasets import options
from precompute.datasets.files.atlas import read_atlas
from taskonomy_core import TaskonomyError, load_study, plan_protocol
from tests.activation import Battery
from tests.readers.datasets import create_surface
from tests.support import run_cli

BATTERY = Battery(2, region_count=24)
VALUES = BATTERY.draw(8)[0].reshape(64, 24).astype(np.float32)
AFFINE = np.diag([2.0, 2, 2, 1])
SURFACES = create_surface("CortexLeft", range(12), 12) + create_surface("CortexRight", range(12), 12)
NAMES = [f"area {chr(97 + index)}" for index in range(24)]


def write_volume(stem, values, suffix=".nii.gz", background=0):
    volume = np.full((4, 3, 3), background, np.float32)
    volume[:, :, :2] = values.reshape(4, 3, 2, order="F")
    nibabel.save(nibabel.Nifti1Image(volume, AFFINE), f"{stem}{suffix}")
    return f"{stem}{suffix}"


def write_dscalar(stem, values):
    cifti2.Cifti2Image(values[None], (cifti2.ScalarAxis([stem.name]), SURFACES)).to_filename(f"{stem}.dscalar.nii")
    return f"{stem}.dscalar.nii"


def write_gifti(stem, values):
    for side, half in zip("RL", np.split(values, 2)[::-1], strict=True):
        gifti.GiftiImage(darrays=[gifti.GiftiDataArray(half)]).to_filename(file := f"{stem}_hemi-{side}.func.gii")
    return file


def create_text_writer(format_text):
    def write_text(stem, values):
        stem.with_suffix(".txt").write_text(format_text(pd.Series(values.astype(float), NAMES, name="beta")))
        return stem.with_suffix(".txt")

    return write_text


WRITERS = {
    "fsl": write_volume,
    "spm": lambda stem, values: write_volume(stem, values, ".img", np.nan),
    "dscalar": write_dscalar,
    "gifti": write_gifti,
    "column": create_text_writer(lambda series: series.to_csv(index=False, header=False)),
    "row": create_text_writer(lambda series: " ".join(map(str, series))),
    "named rows": create_text_writer(lambda series: series.to_csv(sep=";", decimal=",")),
    "names last": create_text_writer(lambda series: series.reset_index().iloc[:, ::-1].to_csv(index=False)),
    "numbered rows": create_text_writer(lambda series: series.reset_index(drop=True).to_csv()),
    "named columns": create_text_writer(lambda series: series.to_frame().T.to_csv()),
    "numbered columns": create_text_writer(lambda series: pd.DataFrame([series.to_numpy()]).to_csv(index=False)),
}


def write_table(directory, write=write_volume, change=lambda table: table):
    table = BATTERY.create_labels(8)
    table["map"] = [write(directory / f"map{index}", values) for index, values in enumerate(VALUES)]
    change(table.assign(minutes=table["task"].map(BATTERY.run_minutes))).to_csv(directory / "maps.csv", index=False)
    return directory / "maps.csv"


def read_values(estimates):
    return estimates.read_rows(estimates.labels.index.to_numpy())


@pytest.mark.parametrize("kind", WRITERS)
def test_every_format_gives_the_same_values(tmp_path, kind):
    estimates = ActivationEstimates.from_path(write_table(tmp_path, WRITERS[kind]))
    np.testing.assert_array_equal(read_values(estimates), VALUES)
    assert estimates.run_minutes == BATTERY.run_minutes
    assert (estimates.regions == tuple(NAMES)) == kind.startswith("name")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('beta\r\n""\r\n1.5\r\n2.5\r\n', {"region_001": np.nan, "region_002": 1.5, "region_003": 2.5}),
        ("beta,\n1.5,\n2.5,\n", {"region_001": 1.5, "region_002": 2.5}),
        ("V1,V2,MT\n1.5,2.5,\n", {"V1": 1.5, "V2": 2.5, "MT": np.nan}),
        ("V1,V2,MT,\n1.5,inf,2.5,\n", {"V1": 1.5, "V2": np.nan, "MT": 2.5}),
    ],
)
def test_a_missing_value_in_a_text_map_keeps_its_region(tmp_path, text, expected):
    (tmp_path / "map.csv").write_bytes(text.encode())
    layout, values = MapReader().read(tmp_path / "map.csv")
    np.testing.assert_equal(dict(zip(layout.names, values, strict=True)), expected)


def test_a_voxel_that_only_later_maps_have_gets_a_column(tmp_path):
    table = write_table(tmp_path)
    write_volume(tmp_path / "map0", VALUES[0] * (np.arange(24) > 0))
    estimates = ActivationEstimates.from_path(table)
    assert estimates.regions[-1] == "voxel 0 0 0"
    np.testing.assert_array_equal(read_values(estimates)[:, -1], [np.nan, *VALUES[1:, 0]])


def test_the_commands_give_the_plan_and_maps_of_the_arrays(tmp_path):
    table, study = write_table(tmp_path), tmp_path / "study"
    assert json.loads(run_cli("inspect", table, "--json").stdout)["states"] == dict.fromkeys(BATTERY.states, 16)
    assert run_cli("precompute", table, "--out", study).exit_code == 0
    model = ActivationModel().fit(BATTERY.wrap(VALUES.reshape(8, 2, 4, 24)))
    assert plan_protocol(load_study(study), 8) == plan_protocol(model.study_, 8)
    expected = model.predict(BATTERY.wrap(VALUES.reshape(8, 2, 4, 24), "task == 'T0'"), ["=x=T0a - T1a"])
    for name, read in (("out.parquet", pd.read_parquet), ("out.csv", pd.read_csv)):
        result = run_cli(
            "predict", study, table, "--tasks", "T0", "--out", tmp_path / name, "--contrast", "=x=T0a - T1a"
        )
        assert "inferred" in result.stdout and "assumed" in result.stdout
        written = read(tmp_path / name)
        assert list(written) == ["subject", "state", "region", "activation"]
        assert written["state"].iloc[-1] == ("'=x" if name.endswith(".csv") else "=x")
        np.testing.assert_allclose(written["activation"], expected.to_numpy().ravel(), atol=1e-5)
    image = nibabel.load(tmp_path / "out-images/sub-s002.nii.gz").get_fdata()
    np.testing.assert_allclose(image[:, :, :2].reshape(24, 5, order="F").T, expected.loc["s002"], atol=1e-5)
    assert np.isnan(image[:, :, 2]).all()
    assert "not an earlier prediction" in run_cli("predict", study, table, "--out", table).stderr
    assert "Glasser" in run_cli("predict", study, table, "--out", tmp_path / "out.csv", "--plot", "s002").stderr


@pytest.mark.parametrize("kind", ["fsl", "dscalar"])
def test_an_atlas_averages_the_maps_and_receives_the_predictions(tmp_path, kind):
    table, keys = write_table(tmp_path, WRITERS[kind]), (np.arange(24) // 3 + 1).astype(np.float32)
    atlas = write_volume(tmp_path / "atlas", keys)
    if kind == "dscalar":
        labels = {key: (f"area {key}", (0, 0, 0, 1)) for key in range(9)}
        atlas = tmp_path / "atlas.dlabel.nii"
        cifti2.Cifti2Image(keys[None], (cifti2.LabelAxis(["map"], [labels]), SURFACES)).to_filename(atlas)
    estimates = ActivationEstimates.from_path(table, atlas=atlas)
    np.testing.assert_allclose(read_values(estimates), VALUES.reshape(64, 8, 3).mean(axis=2), atol=1e-6)
    run_cli("precompute", table, "--atlas", atlas, "--out", tmp_path / "study")
    assert (
        run_cli("predict", tmp_path / "study", table, "--atlas", atlas, "--out", tmp_path / "out.parquet").exit_code
        == 0
    )
    written = pd.read_parquet(tmp_path / "out.parquet").query("subject == 's001' and state == 'T1a'")["activation"]
    data = nibabel.load(next((tmp_path / "out-images").glob("sub-s001.*"))).get_fdata()
    np.testing.assert_allclose(data[2] if kind == "dscalar" else data[:, :, :2, 2].ravel("F"), written.repeat(3))


def test_predict_reads_its_atlas_once_and_uses_it_for_the_images_of_parcellated_series(
    small_dataset, tmp_path, monkeypatch
):
    root, names, reads = shutil.copytree(small_dataset, tmp_path / "data"), NAMES[:12], []
    np.save(root / "regions.npy", [[name] for name in names])
    labels = {key: (name, (0, 0, 0, 1)) for key, name in enumerate(["???", *names])}
    atlas, keys = tmp_path / "atlas.dlabel.nii", (np.arange(24) // 2 + 1).astype(np.float32)
    cifti2.Cifti2Image(keys[None], (cifti2.LabelAxis(["map"], [labels]), SURFACES)).to_filename(atlas)
    trained = run_cli("precompute", root, "--maps-only", "--atlas", atlas, "--out", tmp_path / "study")
    assert "Atlases not used" in trained.stdout
    monkeypatch.setattr(options, "read_atlas", lambda file: reads.append(file) or read_atlas(file))
    result = run_cli("predict", tmp_path / "study", root, "--atlas", atlas, "--out", tmp_path / "out.parquet")
    assert "Atlases not used" not in result.stdout
    assert (reads, len(list((tmp_path / "out-images").iterdir()))) == ([atlas], 6)


def test_hcp23_predicts_and_draws_a_subject_with_another_spelling_of_its_regions(hcp23):
    regions = hcp23.get_table("activation_regions")["region"] + "_ROI"
    maps = hcp23.get_table("activation_maps").query(
        "statistic == 'mean' and run_position == -1 and state_index in (17, 18)"
    )
    labels = pd.DataFrame({"subject": "01", "run": 1, "task": "language", "state": ["math", "story"]})
    estimates = ActivationEstimates.from_arrays(np.stack(maps["values"]), labels, run_minutes=3.8, regions=regions)
    model = ActivationModel.from_study("hcp23")
    np.testing.assert_allclose(model.predict(estimates).loc["01", "LANGUAGE_story"], maps["values"].iloc[1], atol=1e-5)
    figure = model.plot_subject(estimates, "1", ["story-math", "Fear"])
    assert [text.get_text() for axes in figure.axes for text in axes.texts] == ["not scanned"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.drop(columns="minutes"), "columns subject, run, task, state, map, minutes"),
        (lambda table: table.assign(minutes=280), "not seconds"),
        (lambda table: table.assign(run=1), "lines 2 and 6 are both of subject s000"),
        (lambda table: table.assign(map=table["map"][0]), "lines 2 and 3 both list"),
        (lambda table: table.replace(table["map"][5], "absent.nii"), "line 7: the map 'absent.nii' does not exist"),
    ],
)
def test_a_bad_table_is_refused(tmp_path, change, message):
    with pytest.raises(TaskonomyError, match=message):
        ActivationEstimates.from_path(write_table(tmp_path, change=change))


@pytest.mark.parametrize(
    ("kind", "damage", "message"),
    [
        ("fsl", lambda file: nibabel.Nifti1Image(np.ones((4, 3, 3)), np.eye(4)).to_filename(file), "one grid"),
        ("fsl", lambda file: nibabel.Nifti1Image(np.ones((4, 3, 3, 2)), AFFINE).to_filename(file), "holds 2 maps"),
        ("fsl", lambda file: file.write_bytes(file.read_bytes()[:90]), "cut short"),
        ("column", lambda file: file.write_text(file.read_text().replace(".", ",")), "decimal point"),
        ("column", lambda file: file.write_text("1.5\n2.5\n"), "2 unnamed regions"),
        ("column", lambda file: file.write_text(""), "no row that ends in a number"),
        ("column", lambda file: file.write_text("beta\n-\n" + file.read_text()), "line 2: a dash"),
        ("column", lambda file: file.write_text("#DIV/0!\n" + file.read_text()), "line 1"),
        ("named rows", lambda file: file.write_text(file.read_text().replace("area a;", "area a;about ")), "line 2"),
        ("named rows", lambda file: file.write_text(file.read_text() + "Total;3,5\n"), "no region"),
    ],
)
def test_a_bad_map_is_refused(tmp_path, kind, damage, message):
    table = write_table(tmp_path, WRITERS[kind])
    damage(next(tmp_path.glob("map9.*")))
    with pytest.raises(TaskonomyError, match=f"map9.*{message}"):
        ActivationEstimates.from_path(table)
