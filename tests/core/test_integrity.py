"""Files that still parse, but are not those that the study was saved with."""

import hashlib
import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from taskonomy_core import TaskonomyError, UnavailableError, load_study, plan_protocol, save_study, statistics
from taskonomy_core.study.schema import ACTIVATION_TABLES
from tests.support import ROOT, SHIPPED

FIXTURES = ROOT / "tests" / "core"


@pytest.fixture(params=["with checksums", "format 3"])
def directory(request, tmp_path):
    if request.param == "format 3":
        return shutil.copytree(FIXTURES / "format-3", tmp_path / "study")
    save_study(FIXTURES / "format-3", tmp_path / "study")
    return tmp_path / "study"


def edit_table(file, change):
    change(pd.read_parquet(file)).to_parquet(file, index=False)


def edit_manifest(directory, change):
    content = json.loads((directory / "manifest.json").read_bytes())
    change(content)
    (directory / "manifest.json").write_text(json.dumps(content))


def blank_losses(table):
    return table.assign(losses=[np.full(len(losses), np.nan) for losses in table["losses"]])


@pytest.mark.parametrize("name", ["hcp23", "hcp23-paper", "hcp-wm"])
def test_a_shipped_manifest_holds_the_sha256_of_every_table(name):
    checksums = json.loads((SHIPPED / name / "manifest.json").read_bytes())["checksums"]
    del checksums["manifest.json"]
    files = (SHIPPED / name).glob("*.parquet")
    assert checksums == {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in files}


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table.query("seed < 2"),
        lambda table: table.query("kind != 'linear'"),
        lambda table: table.query("kind not in ['zero', 'linear', 'linear_fraction']"),
        lambda table: table.query("kind != 'pooled'"),
        lambda table: table.query("kind != 'capacity' or target != 'SIM_s01'"),
        lambda table: table.query("target != 'SIM_s01'"),
        lambda table: table[table["sources"].map(len) < 2],
        lambda table: table.iloc[:-1],
        lambda table: table.assign(distance=table["distance"].round(2)),
    ],
    ids=["repeat", "linear", "baselines", "control", "one control", "target", "sets", "row", "rounded"],
)
def test_changed_distances_are_refused(directory, change):
    edit_table(directory / "distances.parquet", change)
    with pytest.raises(TaskonomyError, match=r"distances\.parquet is damaged"):
        load_study(directory)


@pytest.mark.parametrize(
    "change",
    [
        lambda content: content.update(training=None),
        lambda content: content.update(training=None, provenance="imported"),
        lambda content: content.update(provenance="imported"),
        lambda content: content["training"].update(seeds=5),
        lambda content: content["training"].update(has_seed_noise=True),
        lambda content: content["training"]["data"]["windows_found"].pop("SIM_s01"),
    ],
    ids=["no training", "as a table", "provenance", "seeds", "seed noise", "states"],
)
def test_a_manifest_that_does_not_fit_its_tables_is_refused(directory, change):
    edit_manifest(directory, change)
    with pytest.raises(TaskonomyError, match=r"manifest\.json"):
        load_study(directory)


@pytest.mark.parametrize(
    "change",
    [lambda content: content.update(provenance="surrogate"), lambda content: content.update(activation=None)],
    ids=["provenance", "activation"],
)
def test_a_checksum_covers_what_no_table_contradicts(tmp_path, change):
    directory = shutil.copytree(SHIPPED / "hcp-wm", tmp_path / "study")
    edit_manifest(directory, change)
    with pytest.raises(TaskonomyError, match="no longer describes its tables"):
        load_study(directory)


def test_a_manifest_may_be_retitled_and_reformatted_and_the_examples_deleted(directory):
    content = json.loads((directory / "manifest.json").read_bytes()) | {"title": "Größe"}
    text = json.dumps(content, indent="\t", sort_keys=True)
    assert ".0," in text
    (directory / "manifest.json").write_text(text.replace(".0,", ","), newline="\r\n")
    (directory / "examples.parquet").unlink()
    study = load_study(directory)
    assert (study.manifest.title, study.damaged) == ("Größe", {})


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("subject_losses", lambda file: edit_table(file, blank_losses)),
        ("subject_losses", lambda file: edit_table(file, lambda table: table.assign(losses=table["losses"] * 1.01))),
        ("subject_losses", lambda file: shutil.copy(FIXTURES / "format-2" / file.name, file)),
        ("subject_losses", lambda file: file.unlink()),
        ("replication", lambda file: edit_table(file, blank_losses)),
        ("replication", lambda file: edit_table(file, lambda table: table.query("seed < 2"))),
        ("replication", lambda file: edit_table(file, lambda table: table.iloc[:-1])),
        ("replication", lambda file: shutil.copy(FIXTURES / "format-2" / file.name, file)),
        ("replication", lambda file: file.unlink()),
        ("region_errors", lambda file: edit_table(file, lambda table: table.query("model != 'gold'"))),
        ("embeddings", lambda file: edit_table(file, lambda table: table.query("state != 'SIM_s01'"))),
        ("activation_maps", lambda file: shutil.copy(SHIPPED / "hcp-wm" / file.name, file)),
    ],
)
def test_a_changed_optional_table_is_withheld_and_adds_no_confidence(directory, name, damage):
    intact = load_study(directory)
    damage(directory / f"{name}.parquet")
    study = load_study(directory)
    assert list(study.damaged) == [name]
    with pytest.raises(UnavailableError, match=rf"^{name}\.parquet is (damaged|missing)"):
        study.get_table(name)
    marks, intact_marks = (statistics.intervals(one)["distinct"] for one in (study, intact))
    assert intact_marks.notna().any()
    assert marks.isna().all() if name == "subject_losses" else marks.equals(intact_marks)


def test_another_fold_count_withholds_the_subject_losses_of_a_study_without_checksums(tmp_path):
    directory = shutil.copytree(FIXTURES / "format-3", tmp_path / "study")
    edit_manifest(directory, lambda content: content["training"]["data"].update(fold_count=1))
    assert "it lists 12 subjects" in load_study(directory).damaged["subject_losses"]


@pytest.mark.parametrize("name", ACTIVATION_TABLES)
@pytest.mark.parametrize(
    "damage", [lambda file: file.unlink(), lambda file: shutil.copy(SHIPPED / "hcp23" / file.name, file)]
)
def test_a_bad_activation_table_leaves_the_transfers_usable(tmp_path, working_memory, name, damage):
    directory = shutil.copytree(SHIPPED / "hcp-wm", tmp_path / "study")
    damage(directory / f"{name}.parquet")
    study = load_study(directory)
    assert (list(study.damaged), study.transfers.equals(working_memory.transfers)) == ([name], True)
    assert "`maps_only`" in study.damaged[name]
    if name == "activation_covariances":
        with pytest.raises(UnavailableError, match=name):
            plan_protocol(study, 10)


def test_saving_gives_no_checksum_to_tables_that_contradict_the_manifest(tmp_path):
    study = load_study(FIXTURES / "format-3")
    with pytest.raises(TaskonomyError, match=r"has the repeats 0, 1, and manifest\.json says that there are 3"):
        save_study(replace(study, distances=study.distances.query("seed < 2")), tmp_path / "study")
    assert not list(tmp_path.iterdir())
