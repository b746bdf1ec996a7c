import json
import pickle
import re
import shutil

import pandas as pd
import pyarrow.parquet as pq
import pytest

from taskonomy_core import TaskonomyError, UnavailableError, load_study, save_study, statistics
from taskonomy_core.reporting.methods import describe_methods
from taskonomy_core.study import store
from tests.support import ROOT, SHIPPED, create_table_study


@pytest.fixture
def directory(tmp_path):
    return shutil.copytree(SHIPPED / "hcp-wm", tmp_path / "study")


def test_round_trip(tmp_path, working_memory):
    save_study(working_memory, tmp_path / "copy")
    again = load_study(tmp_path / "copy")
    assert again.manifest == working_memory.manifest
    pd.testing.assert_frame_equal(again.distances, working_memory.distances)
    for name, table in working_memory.extras.items():
        pd.testing.assert_frame_equal(again.get_table(name), table)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99}, "Upgrade"),
        ({"format_version": None}, "format_version"),
        ({"provenance": "x"}, "provenance"),
    ],
)
def test_bad_manifest(directory, change, message):
    file = directory / "manifest.json"
    file.write_text(json.dumps(json.loads(file.read_bytes()) | change))
    with pytest.raises(TaskonomyError, match=message):
        load_study(directory)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.drop(columns="distance"), "lacks the columns distance"),
        (lambda table: table.assign(distance=float("nan")), "missing, negative or infinite"),
        (lambda table: table.replace({"target": {"SIM_s01": "other"}}), "states that states.parquet lacks: other"),
        (lambda table: pd.concat([table, table], ignore_index=True), "stands twice"),
    ],
)
def test_bad_distances(tmp_path, change, message):
    directory = shutil.copytree(ROOT / "tests" / "core" / "format-3", tmp_path / "study")
    change(pd.read_parquet(directory / "distances.parquet")).to_parquet(directory / "distances.parquet")
    with pytest.raises(TaskonomyError, match=f"distances.parquet is damaged: .*{message}"):
        load_study(directory)


def test_a_damaged_optional_table_leaves_the_rest_working(directory):
    (directory / "embeddings.parquet").write_bytes(b"PAR1 cut")
    study = load_study(directory)
    assert len(study.transfers) == 264
    with pytest.raises(UnavailableError, match=r"embeddings\.parquet is damaged"):
        study.get_table("embeddings")


def test_a_failed_write_leaves_the_old_study(directory, monkeypatch):
    def full_disk(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(pq, "write_table", full_disk)
    with pytest.raises(OSError, match="No space"):
        save_study(create_table_study({("a", "b"): 1.0}), directory)
    assert len(load_study(directory).transfers) == 264
    assert list(directory.parent.iterdir()) == [directory]


def test_rewriting_keeps_the_users_files_and_no_old_table(directory):
    (directory / "notes.txt").write_text("mine")
    save_study(create_table_study({("a", "b"): 1.0}), directory)
    assert sorted(file.name for file in directory.iterdir()) == [
        "distances.parquet",
        "manifest.json",
        "notes.txt",
        "states.parquet",
    ]


def test_another_folder_is_never_written_over(tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    with pytest.raises(TaskonomyError, match="not a study"):
        save_study(create_table_study({("a", "b"): 1.0}), tmp_path)


def test_a_reader_never_mixes_two_studies(directory, monkeypatch):
    conform_table, replacements = store.conform_table, [create_table_study({("a", "b"): 1.0})]

    def replace_midway(name, table):
        if replacements:
            save_study(replacements.pop(), directory)
        return conform_table(name, table)

    monkeypatch.setattr(store, "conform_table", replace_midway)
    study = load_study(directory)
    assert (study.manifest.provenance, study.state_names) == ("imported", ["a", "b"])


def test_a_studys_own_table_keeps_its_provenance():
    assert load_study(SHIPPED / "hcp23" / "distances.parquet").manifest.provenance == "measured"


@pytest.mark.parametrize(
    ("name", "counts"),
    [("hcp23", (23, 506, 598)), ("hcp23-paper", (23, 506, 598)), ("hcp-wm", (8, 56, 208))],
)
def test_shipped_studies_with_pandas_alone(name, counts):
    text = (SHIPPED / name / "manifest.json").read_text()
    manifest = json.loads(text)
    preset = "paper-small" if name == "hcp23-paper" else "cpu"
    assert (manifest["provenance"], manifest["training"]["preset"]) == ("measured", preset)
    assert "1U54MH091657" in manifest["data_terms"]
    assert not re.search(r"subjects/|\.npy|/tmp|/home|\"\d{6}\"", text)
    assert (SHIPPED / name / "examples.parquet").exists() == (name == "hcp23")
    assert sum(file.stat().st_size for file in (SHIPPED / name).iterdir()) < 15e6
    for _, models in pd.read_parquet(SHIPPED / name / "distances.parquet").groupby("seed"):
        sizes = models.loc[models["kind"] == "transfer", "sources"].map(len)
        assert ((models["kind"] == "gold").sum(), (sizes == 1).sum(), (sizes > 1).sum()) == counts
        means = models.groupby("kind")["loss"].mean()
        assert means["gold"] < means["transfer"] < means["linear_fraction" if preset == "cpu" else "zero"]
        assert means["linear_fraction"] < means["zero"]


@pytest.mark.parametrize(("version", "table_count"), [(1, 7), (2, 8), (3, 10)])
def test_a_study_of_an_earlier_format_opens_whole(tmp_path, version, table_count):
    """Never write these directories again: they stand for the studies that users hold."""
    directory = ROOT / "tests" / "core" / f"format-{version}"
    study = load_study(directory)
    tables = {"states": study.states, "distances": study.distances, **study.extras}
    assert {name: len(table) for name, table in tables.items()} == {
        file.stem: pq.read_metadata(file).num_rows for file in directory.glob("*.parquet")
    }
    stored, migrated = (
        pd.json_normalize(content).iloc[0].to_dict()
        for content in (json.loads((directory / "manifest.json").read_bytes()), study.manifest.model_dump(mode="json"))
    )
    assert {name for name in stored if stored[name] != migrated[name]} == {"format_version"}
    data = study.manifest.training.data
    assert study.manifest.training.model == ("linear" if version == 3 else "autoencoder")
    assert not study.damaged
    assert ("high-pass" in describe_methods(study)) == (version > 1)
    if version == 1:
        assert set(data.training_windows.values()) == {data.blocks_per_state * data.windows_per_block}
        assert f"{data.held_out_subjects} held out" in describe_methods(study)
    save_study(study, tmp_path / "copy")
    assert load_study(tmp_path / "copy").manifest == study.manifest
    assert len(tables) == table_count
    assert set(study.distances["kind"]) == set(pd.read_parquet(directory / "distances.parquet")["kind"])
    assert statistics.intervals(study)["distance_low"].notna().all()


def test_another_programs_manifest_is_never_written_over(tmp_path):
    (tmp_path / "manifest.json").write_text('{"name": "my extension"}')
    with pytest.raises(TaskonomyError, match="not a study"):
        save_study(create_table_study({("a", "b"): 1.0}), tmp_path)
    assert (tmp_path / "manifest.json").read_text() == '{"name": "my extension"}'


def test_a_pickled_study_has_its_data_and_no_cached_property(working_memory):
    expected = working_memory.transfers
    restored = pickle.loads(pickle.dumps(working_memory))
    assert "transfers" not in vars(restored)
    pd.testing.assert_frame_equal(restored.transfers, expected)


@pytest.mark.parametrize(
    ("version", "settings", "design_note", "subset_name"),
    [
        (1, {}, "The scan design is uncorrected.", "the 1%"),
        (2, {}, "The scan design is uncorrected.", "the 1%"),
        (3, {}, "", "the 1%"),
        (3, {"design_correction": False, "subset_share": 0.1}, "The scan design is uncorrected.", "the 10%"),
        (
            3,
            {"balance": "none", "subset_share": 0.025},
            "The states' unequal amounts of data are uncorrected.",
            "the 2.5%",
        ),
    ],
)
def test_the_manifest_describes_its_design_and_subset(version, settings, design_note, subset_name):
    manifest = store.read_manifest(ROOT / "tests" / "core" / f"format-{version}")
    manifest.training.settings.update(settings)
    assert (manifest.design_note, manifest.subset_name) == (design_note, subset_name)
    assert manifest.provenance_note.count("uncorrected") == bool(design_note)
    manifest.training = None
    assert (manifest.design_note, manifest.subset_name) == ("", "the subset")
