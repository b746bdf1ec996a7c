import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.calibration import compute_recovery
from precompute.execution.checkpoints import CheckpointStore
from precompute.execution.work_item import Runtime
from precompute.experiment.context import Experiment
from precompute.experiment.controls import Pooled
from precompute.experiment.pipeline import Job, build_study
from precompute.models import load_settings
from precompute.models.linear import LinearModel
from precompute.preprocessing.splits import Repeat
from precompute.simulation.forward import write_dataset
from precompute.simulation.planted import PlantedDesign, create_planted_inputs
from taskonomy_core import TaskonomyError, load_study, statistics
from taskonomy_core.reporting.methods import describe_methods
from tests.support import SHIPPED, TINY, assert_same_study, change_settings, prepare_files, run_cli, write_real_dataset

SETTINGS = TINY.model_copy(update={"pool_size": 2})


@pytest.fixture(scope="module")
def data(small_dataset):
    return prepare_files(small_dataset, SETTINGS)


@pytest.fixture(scope="module")
def uninterrupted(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken") / "study"
    build_study(data, out, Job(seeds=2))
    return out


def test_distances_and_pools_follow_equations_3_and_4(uninterrupted):
    models = load_study(uninterrupted).distances
    for target, rows in models.groupby("target"):
        gold = rows[rows["kind"] == "gold"].set_index("seed")["loss"]
        np.testing.assert_allclose(rows["distance"], rows["loss"] / rows["seed"].map(gold))
        transfers = rows[rows["kind"] == "transfer"].assign(sources=lambda table: table["sources"].map(tuple))
        singles = transfers[transfers["sources"].map(len) == 1].groupby("sources")["distance"].mean()
        assert {source for (source,) in singles.index} == set(models["target"]) - {target}
        pool = tuple(sorted(source for (source,) in singles.nsmallest(2).index))
        assert transfers.loc[transfers["sources"].map(len) > 1, "sources"].tolist() == [pool, pool]


def test_the_controls_are_stored_as_further_kinds(uninterrupted):
    study = load_study(uninterrupted)
    models = study.distances[study.distances["seed"] == 1].set_index(["target", "kind"])["sources"]
    for target, singles in study.transfers.query("size == 1").groupby("target"):
        best, second, outside = (source for (source,) in singles.sort_values("distance")["sources"])
        assert models[target].index.value_counts()[["floor", "pooled", "capacity", "screening"]].tolist() == [
            1,
            1,
            1,
            2,
        ]
        assert list(models[target]["capacity"]) == [best, best]
        assert set(map(frozenset, models[target]["screening"])) == {frozenset([outside, s]) for s in (best, second)}


def test_a_pooled_source_has_one_states_worth_of_the_others_data(data):
    seen = []

    class RecordingModel(LinearModel):
        def fit(self, data, repeat, is_fraction=False):
            seen.extend(data)
            return super().fit(data, repeat, is_fraction)

    fold = data.get_fold(Repeat(0))
    owner = {window.tobytes(): state for state, split in fold.items() for window in split.training.to_array()}
    Experiment(data, RecordingModel).compute(Pooled(Repeat(0), tuple(fold)), None, Runtime())
    for target, model in zip(fold, seen, strict=True):
        counts = Counter(owner[window.tobytes()] for window in model.training.to_array())
        assert (counts.total(), counts[target], len(counts)) == (len(fold[target].training), 0, 3)


def test_five_repeats_hold_out_every_subject_once_and_each_half_has_its_own(data, tmp_path):
    data = change_settings(data, pool_size=1)
    study = build_study(data, tmp_path / "study", Job(controls=False, replicate=True))

    def count_held_out(table):
        gold = table[(table["kind"] == "gold") & (table["target"] == study.targets[0])]
        return (np.stack(gold["shares"].tolist()) > 0).sum(axis=0)

    assert count_held_out(study.get_table("subject_losses")).tolist() == [1] * 6
    assert [(count_held_out(half) > 0).tolist() for _, half in study.get_table("replication").groupby("half")] == [
        [True] * 3
    ] * 2
    assert len(statistics.compare_halves(study)) == 12
    assert study.distances.groupby("kind").size()[["zero", "linear", "linear_fraction"]].tolist() == [20] * 3
    again = build_study(data, tmp_path / "study", Job())
    assert again.manifest.training.replicate
    assert again.get_table("replication")["distance"].equals(study.get_table("replication")["distance"])


def test_too_few_subjects_for_halves_are_refused_before_training(small_dataset, tmp_path):
    data = prepare_files(small_dataset, subjects=tuple(f"sim000{number}" for number in range(1, 6)))
    with pytest.raises(TaskonomyError, match=r"each half.*without `replicate`"):
        build_study(data, tmp_path / "study", Job(replicate=True))
    assert not list(tmp_path.rglob("*.parquet"))


def test_fewer_than_six_states_give_smaller_pools(data, tmp_path):
    study = build_study(change_settings(data, decoder="fresh", pool_size=5), tmp_path / "study", Job(seeds=1))
    assert study.transfers["size"].value_counts().to_dict() == {1: 12, 2: 12, 3: 4}
    assert not any("start warm" in departure for departure in study.manifest.training.departures)


def test_a_study_says_how_it_departs_and_names_no_subject_or_path(uninterrupted):
    study = load_study(uninterrupted)
    training = study.manifest.training
    for phrase in ("lacks a trained decoder", "principal components", "high-pass", "stop early", "width 16"):
        assert phrase in " ".join(training.departures)
    assert 0 < training.subset_share.windows < training.subset_share.frames
    everything = study.manifest.model_dump_json() + "".join(table.to_csv() for table in study.extras.values())
    assert "sim000" not in everything
    assert str(uninterrupted.parents[1]) not in everything


@pytest.mark.parametrize("requested", [False, True])
def test_measured_examples_go_in_only_on_request(data, tmp_path, requested):
    measured = replace(data, origin=data.origin._replace(provenance="measured"))
    assert (
        "examples" in build_study(measured, tmp_path / "study", Job(seeds=1, controls=False, examples=requested)).extras
    ) == requested


def test_more_seeds_add_to_a_study_and_fewer_take_nothing_away(data, uninterrupted, tmp_path):
    for seeds, with_controls in ((1, False), (2, True), (1, False)):
        build_study(data, tmp_path / "study", Job(seeds=seeds, controls=with_controls))
    assert_same_study(tmp_path / "study", uninterrupted)


def test_other_settings_or_data_are_refused_by_name(data, uninterrupted, tmp_path):
    out = shutil.copytree(uninterrupted, tmp_path / "study")
    with pytest.raises(TaskonomyError, match="width was 16 and is now 32"):
        build_study(change_settings(data, width=32), out, Job())
    other_sketch = tuple(value + 1e-3 for value in data.summary.sketch)
    with pytest.raises(TaskonomyError, match="data was"):
        build_study(
            replace(data, summary=data.summary.model_copy(update={"fingerprint": "x", "sketch": other_sketch})),
            out,
            Job(),
        )
    assert_same_study(out, uninterrupted)


def test_another_processors_rounding_does_not_stop_a_resume(data, uninterrupted, tmp_path):
    out = shutil.copytree(uninterrupted, tmp_path / "study")
    shutil.copytree(uninterrupted.with_suffix(".work"), tmp_path / "study.work")
    rounded = {"fingerprint": "x", "sketch": tuple(value + 1e-6 for value in data.summary.sketch)}
    build_study(replace(data, summary=data.summary.model_copy(update=rounded)), out, Job())
    assert_same_study(out, uninterrupted)


def test_regions_that_are_named_later_are_renamed_in_every_table(data, tmp_path):
    renamed = replace(data, regions=tuple(name.upper() for name in data.regions))
    for given in (data, renamed):
        study = build_study(given, tmp_path / "study", Job(seeds=1, controls=False))
    for table, column in (
        ("connections", "hidden_region"),
        ("examples", "region"),
        ("region_errors", "region"),
        ("activations", "region"),
    ):
        assert set(study.get_table(table)[column]) == set(renamed.regions)


def test_two_runs_cannot_write_one_study(data, tmp_path):
    with CheckpointStore(tmp_path / "study").lock(), pytest.raises(TaskonomyError, match="Another run"):
        build_study(data, tmp_path / "study", Job())


@pytest.mark.parametrize("model", ["autoencoder", "linear"])
def test_planted_groups_are_recovered(tmp_path, model):
    write_dataset(tmp_path / "data", create_planted_inputs(PlantedDesign(), seed=1))
    data = prepare_files(tmp_path / "data", load_settings("quick", pool_size=1, model=model))
    assert compute_recovery(build_study(data, tmp_path / "study", Job()))["auc"] > 0.95


def test_real_working_memory_runs_end_to_end(tmp_path):
    settings = load_settings("quick")
    data = prepare_files(write_real_dataset(tmp_path / "data", "neuromatch", 30), settings)
    study = build_study(data, tmp_path / "study", Job())
    assert len(study.get_mean_distances("gold")) + len(study.transfers) == 272
    losses = study.distances.groupby("kind")["loss"].mean()
    assert losses["linear"] < losses["gold"] < losses["fraction"] < losses["zero"]
    assert losses["transfer"] < losses["fraction"]


def test_a_study_records_the_preset_of_its_settings_and_says_that_it_is_a_smoke_run(data, tmp_path):
    study = build_study(
        replace(data, settings=load_settings("quick", **SETTINGS.model_dump())), tmp_path / "study", Job()
    )
    assert (study.manifest.training.preset, study.manifest.training.seeds) == ("quick", 1)
    assert "Smoke run" in study.manifest.provenance_note
    assert "Smoke run" in describe_methods(study)


def test_the_order_of_subjects_does_not_follow_from_the_fingerprint(data):
    from_fingerprint = np.random.default_rng(int(data.summary.fingerprint, 16)).permutation(6).tolist()
    assert sorted(data.subject_numbers) == list(range(6))
    assert list(data.subject_numbers) not in (from_fingerprint, list(range(6)))


def test_maps_only_replaces_damaged_and_missing_activation_tables(tmp_path):
    write_dataset(tmp_path / "data", create_planted_inputs(PlantedDesign(6, states=4, groups=2, regions=12), seed=0))
    arguments = ("precompute", tmp_path / "data", "--out", tmp_path / "study")
    assert run_cli(*arguments, "--model", "linear", "--preset", "quick").exit_code == 0
    intact = shutil.copytree(tmp_path / "study", tmp_path / "intact")
    (tmp_path / "study" / "activation_maps.parquet").unlink()
    shutil.copy(SHIPPED / "hcp-wm" / "activation_covariances.parquet", tmp_path / "study")
    assert set(load_study(tmp_path / "study").damaged) == {"activation_maps", "activation_covariances"}
    assert run_cli(*arguments, "--maps-only").exit_code == 0
    assert_same_study(tmp_path / "study", intact)
