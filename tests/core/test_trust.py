"""Cross-validated studies: the training noise, replication in halves, baselines, and gold models that fail."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from taskonomy_core import Study, UnavailableError, allocate, save_study, statistics
from taskonomy_core.plotting.baselines import describe_gold_quality
from taskonomy_core.plotting.replication import describe_half_allocations
from taskonomy_core.reporting.archive import build_bundle
from taskonomy_core.reporting.methods import describe_methods
from taskonomy_core.statistics.replication import compute_split_half_correlation
from taskonomy_core.study.schema import ACTIVATION_TABLES
from tests.support import create_table_study, create_view, run_cli

STATES, SUBJECTS, FOLDS = list("abcdefghi"), 30, 5


def simulate_folds(rng, effect, training_std=0.0, seed_std=0.0):
    """Distances of 1.5 + effect(target, source). Each training subject and each seed shifts a source as a whole."""
    seed_shifts = dict(zip(STATES, seed_std * rng.standard_normal((len(STATES), FOLDS)), strict=True))
    influence, rows = training_std * rng.standard_normal((len(STATES), SUBJECTS)), []
    for seed, target in itertools.product(range(FOLDS), STATES):
        held_out = np.arange(SUBJECTS) % FOLDS == seed
        shares = held_out / held_out.sum()
        rows.append((seed, "gold", target, [], 1.0, 1.0, np.where(held_out, 1.0, np.nan), shares))
        for source, by_subject in zip(STATES, influence, strict=True):
            losses = 1.5 + effect(target, source) + rng.normal(0, 0.01, SUBJECTS)
            losses += by_subject[~held_out].mean() + seed_shifts[source][seed]
            losses, loss = np.where(held_out, losses, np.nan), losses @ shares
            rows += [(seed, "transfer", target, [source], loss, loss, losses, shares)] * (source != target)
    return pd.DataFrame(rows, columns=["seed", "kind", "target", "sources", "loss", "distance", "losses", "shares"])


@pytest.fixture(scope="module")
def create_study(hcp23):
    def create(table, **extras):
        states = pd.DataFrame({"state": STATES, "paradigm": "one", "label": STATES})
        return Study(hcp23.manifest, states, table.iloc[:, :6], {"subject_losses": table, **extras})

    return create


def test_folds_give_the_noise_of_the_training_sample_without_any_control(create_study):
    """The training sample shifts a source's mean by 0.036, which is more than its five seeds do (0.016)."""
    tables = [simulate_folds(np.random.default_rng(seed), lambda *_: 0, 0.2, 0.036) for seed in range(12)]
    studies = list(map(create_study, tables))
    intervals = pd.concat(map(statistics.intervals, studies))
    assert 0.88 < ((intervals["affinity_low"] < 0) & (intervals["affinity_high"] > 0)).mean() < 0.99
    assert intervals["distinct"].mean() < 0.05
    as_one_split = [replace(study, manifest=study.manifest.model_copy(update={"training": None})) for study in studies]
    assert pd.concat(map(statistics.intervals, as_one_split))["distinct"].mean() > 0.08


def test_only_effects_with_one_sign_in_both_halves_replicate(create_study):
    def create_effect(half):
        planted = {("a", "b"): -0.1, ("c", "d"): -0.1 * half, ("e", "f"): 0.1 - 0.2 * half}
        return lambda target, source: planted.get((target, source), 0)

    rng = np.random.default_rng(0)
    halves = [simulate_folds(rng, create_effect(half)).assign(half=half) for half in (0, 1)]
    study = create_study(halves[0], replication=pd.concat(halves))
    table = statistics.compare_halves(study)
    replicated = table[table["replicates"] & (table["first"] > 0)]
    assert replicated[["target", "sources"]].to_numpy().tolist() == [["a", ("b",)]]
    assert not table.loc[table["target"].isin(["c", "e"]), "replicates"].any()
    affinities = []
    for half in halves:
        singles = half[half["kind"] == "transfer"]
        means = singles.groupby(["target", singles["sources"].str[0]])["distance"].mean()
        affinities.append(means.groupby("target").transform(stats.zscore))
    assert compute_split_half_correlation(study) == pytest.approx(stats.spearmanr(*affinities).statistic)


def test_a_chosen_state_replicates_when_both_halves_choose_it(create_study):
    rng = np.random.default_rng(0)
    first, second = (simulate_folds(rng, lambda target, _, hard=hard: float(target in hard)) for hard in ("ab", "ac"))
    study = create_study(first, replication=pd.concat([first.assign(half=0), second.assign(half=1)]))
    table = statistics.compare_half_allocations(study, budget=2).set_index("state")
    assert {name: "".join(table.index[table[name]]) for name in table} == {
        "study": "ab",
        "first": "ab",
        "second": "ac",
        "replicates": "a",
    }
    sentence = describe_half_allocations(study, create_view(study, budget=2).scenario)
    assert sentence.endswith("in both halves too: a. Chosen by the study, but by at most one half: b.")


def test_a_study_without_halves_or_baselines_says_so():
    study = create_table_study({("a", "b"): 1.0})
    with pytest.raises(UnavailableError, match="no baselines"):
        statistics.compare_with_baselines(study)
    with pytest.raises(UnavailableError, match="needs trained models"):
        statistics.compare_halves(study)


def test_the_baselines_table_and_sentence_match_the_stored_losses(hcp23):
    rows = hcp23.distances[hcp23.distances["sources"].map(len) < 2]
    losses = rows.pivot_table("loss", "target", "kind")
    table = statistics.compare_with_baselines(hcp23).set_index(["target", "kind"])
    for kind in ("zero", "fraction", "linear_fraction", "transfer", "gold", "linear"):
        assert table.at[("all targets", kind), "loss"] == pytest.approx(losses[kind].mean())
        expected = rows.loc[(rows["kind"] == kind) & (rows["target"] == "MOTOR_t"), "distance"].mean()
        assert table.at[("MOTOR_t", kind), "distance"] == pytest.approx(expected)
    sentence = describe_gold_quality(hcp23)
    assert f"adaptation subset for {(losses['gold'] < losses['linear_fraction']).sum()}." in sentence
    assert f"{losses['gold'].mean() / losses['linear'].mean() - 1:.1%} above" in sentence


@pytest.fixture(scope="module")
def unlearned(working_memory):
    distances = working_memory.distances.copy()
    is_changed = (distances["kind"] == "zero") & (distances["target"] == "WM_2bk_body")
    distances.loc[is_changed, ["loss", "distance"]] *= 0.1
    subject_losses = working_memory.get_table("subject_losses")
    subject_losses = subject_losses.assign(losses=subject_losses["losses"] * np.where(is_changed, 0.1, 1))
    return replace(
        working_memory, distances=distances, extras=working_memory.extras | {"subject_losses": subject_losses}
    )


@pytest.mark.parametrize(
    "analyze",
    [
        lambda study: allocate(study, 3),
        lambda study: statistics.compare(study, study),
        lambda study: statistics.stability(study, 3),
        lambda study: statistics.compare_half_allocations(study, 3),
        statistics.claims,
        statistics.compare_halves,
        statistics.contributions,
        statistics.controls,
        statistics.intervals,
        statistics.policies,
        statistics.reliability,
    ],
)
def test_no_analysis_ranks_where_gold_does_not_beat_zero(unlearned, analyze):
    with pytest.raises(UnavailableError, match=r"1 of 8 states \(2-back body\).*does not beat predicting zero"):
        analyze(unlearned)


def test_no_command_or_bundle_ranks_where_gold_does_not_beat_zero(unlearned, tmp_path):
    save_study(unlearned, tmp_path / "study")
    result = run_cli("allocate", tmp_path / "study", "--budget", 3, "--json")
    assert (result.exit_code, result.stdout, "does not beat predicting zero" in result.stderr) == (1, "", True)
    transfers_only = replace(
        unlearned, extras={name: table for name, table in unlearned.extras.items() if name not in ACTIVATION_TABLES}
    )
    assert build_bundle(transfers_only, formats=["csv"]).figures == ["fig2b", "fig2d", "baselines"]
    assert "supports no ranking" in describe_methods(unlearned)
