import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from taskonomy_core import Study, UnavailableError, allocate, statistics
from taskonomy_core.noise.estimates import Estimates, Noise
from taskonomy_core.plotting.affinity_matrix import compute_affinity_matrix
from taskonomy_core.plotting.claims import compute_claims_figure
from taskonomy_core.plotting.set_profiles import describe_sets
from taskonomy_core.statistics.agreement import describe_reliability
from taskonomy_core.statistics.claim_tests import CLAIMS
from taskonomy_core.study import Manifest
from tests.support import create_table_study, parse_table

PARADIGMS = dict(zip("abcdefghi", ["Motor"] * 3 + ["Working memory"] * 3 + ["Other"] * 3, strict=True))


def simulate_study(truth, seed=0, seeds=4, subjects=8, noise=0.01, training_sample_std=0.0, sets=True, inherited=1.0):
    """Distances of 1.5 + truth(target, sources), with equal seed, subject and residual noise.

    `luck` is the spread of the sources' training samples, which the pooled control draws anew in every seed.
    Sets get the share `inherited` of their members' luck.
    """
    rng, states = np.random.default_rng(seed), list(PARADIGMS)
    lucky = dict(zip(states, training_sample_std * rng.standard_normal(len(states)), strict=True))
    rows = []
    for target in states:
        others = [state for state in states if state != target]
        models = [
            ("transfer", s)
            for k in (1, 2, 3)[: 1 + 2 * sets]
            for s in itertools.combinations(others[: 3 + 9 * (k == 1)], k)
        ]
        for kind, sources in [("gold", ()), *models, *[("pooled", ())] * bool(training_sample_std)]:
            shapes = ((seeds, 1), (1, subjects), (seeds, subjects))
            losses = 1.5 + sum(noise * rng.standard_normal(shape) for shape in shapes)
            if kind == "transfer":
                share = inherited if len(sources) > 1 else 1
                losses += truth(target, sources) + share * np.mean([lucky[source] for source in sources])
            losses = np.ones_like(losses) if kind == "gold" else losses
            losses += (kind == "pooled") * training_sample_std * rng.standard_normal((seeds, 1))
            rows += [(n, kind, target, list(sources), row.mean(), row.mean(), row) for n, row in enumerate(losses)]
    table = pd.DataFrame(rows, columns=["seed", "kind", "target", "sources", "loss", "distance", "losses"])
    by_subject = table.assign(shares=[np.full(subjects, 1 / subjects)] * len(table))
    described = pd.DataFrame({"state": states, "paradigm": PARADIGMS.values(), "label": states})
    return Study(
        Manifest(title="t", provenance="simulated"), described, table.iloc[:, :6], {"subject_losses": by_subject}
    )


def null_effect(target, sources):
    return 0.0


def group_effect(target, sources):
    return -0.1 * np.mean([PARADIGMS[target] == PARADIGMS[source] for source in sources])


def get_verdicts(study):
    return statistics.claims(study)["verdict"].tolist()


def test_one_source_of_noise_gives_students_interval():
    sample = np.array([[1.0], [2.5], [4.0], [3.0]])
    row = Estimates(sample.mean(axis=0), (Noise.from_replicates("seed", sample),)).to_frame().iloc[0]
    expected = stats.ttest_1samp(sample[:, 0], 0)
    assert (row["low"], row["high"], row["p"]) == pytest.approx((*expected.confidence_interval(), expected.pvalue))


def test_two_sources_give_welchs():
    first, second = np.random.default_rng(0).standard_normal((2, 9, 1)) * [[[1]], [[3]]]
    difference = Estimates(
        first[:4].mean(0) - second.mean(0),
        (Noise.from_replicates("seed", first[:4]), Noise.from_replicates("subject", second)),
    )
    expected = stats.ttest_ind(first[:4, 0], second[:, 0], equal_var=False).pvalue
    assert difference.to_frame().loc[0, "p"] == pytest.approx(expected)
    assert difference.draw_resamples(20_000).var() == pytest.approx(difference.variance[0], rel=0.05)


@pytest.mark.parametrize("sample", [[1.0, 2.5, 4.0, 3.0], [2.0, 3.0]])
def test_estimates_that_move_as_one_are_jointly_tested_as_one(sample):
    copies = np.outer(sample, [1, -2, 0.5, 3])
    joint = Estimates(copies.mean(axis=0), (Noise.from_replicates("seed", copies),)).compute_joint_p()
    assert joint == pytest.approx(2 * stats.ttest_1samp(sample, 0).pvalue)


@pytest.mark.parametrize("patterns", [1, 4, 30])
def test_the_joint_test_keeps_its_level_and_finds_a_shift(patterns):
    rng = np.random.default_rng(0)
    shapes = np.linalg.qr(rng.standard_normal((30, patterns)))[0].T
    draws = [
        (rng.standard_normal((3, patterns)) @ shapes, rng.standard_normal((4, patterns)) @ shapes) for _ in range(1500)
    ]
    null = [
        Estimates(
            a.mean(axis=0) + b.mean(axis=0), (Noise.from_replicates("seed", a), Noise.from_replicates("subject", b))
        )
        for a, b in draws
    ]
    assert 0.01 < np.mean([estimates.compute_joint_p() <= 0.05 for estimates in null]) < 0.05
    assert all(replace(estimates, values=estimates.values + 10).compute_joint_p() < 0.05 for estimates in null[:50])


def test_intervals_cover_the_truth_over_seeds_and_subjects():
    table = pd.concat(statistics.intervals(simulate_study(group_effect, seed)) for seed in range(8))
    truth = 1.5 + np.array([group_effect(*pair) for pair in table[["target", "sources"]].to_numpy()])
    assert 0.94 < ((table["distance_low"] < truth) & (truth < table["distance_high"])).mean() < 0.99


def test_noise_that_a_targets_sources_share_cancels():
    study = simulate_study(group_effect)
    shift = 0.2 * study.distances["seed"] * (study.distances["kind"] == "transfer")
    shifted = replace(study, distances=study.distances.assign(distance=study.distances["distance"] + shift))
    before, after = statistics.intervals(study), statistics.intervals(shifted)
    np.testing.assert_allclose(after["affinity_low"], before["affinity_low"], atol=1e-9)
    assert (after["distance_high"] - after["distance"]).min() > 5 * (before["distance_high"] - before["distance"]).max()


def test_noise_alone_marks_nothing_and_supports_no_claim_beyond_its_level():
    studies = [simulate_study(null_effect, seed, seeds=3) for seed in range(12)]
    assert np.mean([statistics.intervals(study)["distinct"].mean() for study in studies]) < 0.01
    assert np.mean([verdict == "supported" for study in studies for verdict in get_verdicts(study)]) <= 0.05


def test_noise_that_all_targets_share_is_not_taken_for_direction():
    rng, pairs = np.random.default_rng(0), list(itertools.permutations(range(9), 2))
    circular = np.array([np.sin(2 * np.pi * (target - source) / 9) for target, source in pairs])
    supported = 0
    for _ in range(40):
        distances = 1.5 + 0.02 * np.outer(rng.standard_normal(3), circular) + rng.normal(0, 0.001, (3, len(pairs)))
        rows = [
            (seed, f"s{target}", f"s{source}", distance)
            for seed in range(3)
            for (target, source), distance in zip(pairs, distances[seed], strict=True)
        ]
        study = parse_table(pd.DataFrame(rows, columns=["seed", "target", "sources", "distance"]).to_csv(index=False))
        supported += CLAIMS[0].test(study).verdict == "supported"
    assert supported <= 4


def test_the_noise_of_a_sources_training_data_is_not_shown_as_structure():
    studies = [simulate_study(null_effect, seed, training_sample_std=0.04, sets=False) for seed in range(8)]
    without_control = [replace(s, distances=s.distances.query("kind != 'pooled'")) for s in studies]
    assert np.mean([statistics.intervals(study)["distinct"].mean() for study in without_control]) > 0.3
    assert np.mean([statistics.intervals(study)["distinct"].mean() for study in studies]) < 0.05


def test_training_noise_that_sets_inherit_only_in_part_is_not_taken_for_composition():
    studies = [
        simulate_study(null_effect, seed, noise=0.002, training_sample_std=0.04, inherited=0.5) for seed in range(8)
    ]
    assert sum(CLAIMS[3].test(study).verdict == "supported" for study in studies) <= 1


def test_planted_groups_are_marked_and_the_heatmap_fades_the_rest():
    study = simulate_study(lambda target, sources: -0.1 * (target == "a" and sources == ("b",)), noise=0.004)
    matrix = compute_affinity_matrix(study)
    assert matrix.marks[0, 1] == 1
    assert np.nanmean(matrix.marks[1:]) < 0.05
    assert np.isnan(compute_affinity_matrix(study, mark_noise=False).marks).all()
    assert "largely noise" in describe_sets(study)


def test_each_claim_is_supported_where_it_is_planted_and_only_there():
    assert get_verdicts(simulate_study(group_effect, noise=0.002))[:4] == [
        "not supported",
        "supported",
        "supported",
        "not supported",
    ]

    def strengths(target, sources):
        return 0.03 * (ord(target) % 4) - 0.02 * np.mean([ord(source) % 9 for source in sources])

    def circular(target, sources):
        return 0.05 * np.mean([np.sin(2 * np.pi * (ord(target) - ord(source)) / 9) for source in sources])

    def synergy(target, sources):
        return strengths(target, sources) + 0.05 * (len(sources) == 2 and sum(map(ord, sources)) % 2)

    assert get_verdicts(simulate_study(strengths, noise=0.002))[0] == "not supported"
    assert get_verdicts(simulate_study(circular))[0] == "supported"
    assert get_verdicts(simulate_study(synergy))[3] == "supported"
    for hard, verdict in (("Working memory", "supported"), ("Motor", "not supported")):
        assert (
            get_verdicts(simulate_study(lambda target, _, hard=hard: 0.2 * (PARADIGMS[target] == hard)))[4] == verdict
        )


def test_overestimated_noise_rules_out_no_effect():
    """Like the folds of one subject, the repeats err in opposite directions, so their mean is better than it seems."""
    pairs = list(itertools.permutations(range(9), 2))
    truth = np.array([0.03 * np.sin(2 * np.pi * (target - source) / 9) for target, source in pairs])
    errors = np.random.default_rng(0).normal(0, 0.2, (3, len(pairs)))
    distances = 1.5 + truth + errors - errors.mean(axis=0)
    rows = [f"{seed},s{t},s{s},{d}\n" for seed in range(3) for (t, s), d in zip(pairs, distances[seed], strict=True)]
    finding = CLAIMS[0].test(parse_table("seed,target,sources,distance\n" + "".join(rows)))
    # The asymmetry is twice each distance's departure, so the true effect is 2.
    assert (finding.verdict, finding.low, finding.high) == ("cannot tell", 0, pytest.approx(2))


def test_without_subject_losses_no_effect_is_given_as_beyond_its_noise(working_memory):
    intact, without = (
        statistics.claims(study).iloc[[0, 3]] for study in (working_memory, replace(working_memory, extras={}))
    )
    assert (intact["effect"] > 0).all()
    assert without["effect"].isna().all()
    assert set(without["verdict"]) == {"cannot tell"}
    assert without["note"].str.contains("subject_losses.parquet").all()


def test_claims_without_their_states_are_not_tested_and_generated_data_say_so(working_memory):
    assert [verdict == "not tested" for verdict in get_verdicts(working_memory)] == [False, True, True, False, True]
    study = simulate_study(group_effect, sets=False)
    assert "no evidence about the brain" in compute_claims_figure(study).answer


def test_reliability_is_spearman_brown_between_seeds():
    study = simulate_study(group_effect, noise=0.05, sets=False)
    singles = study.distances.query("kind == 'transfer'")
    scores = singles.groupby(["seed", "target"])["distance"].transform(stats.zscore)
    seeds = [scores[singles["seed"] == seed] for seed in range(4)]
    r = np.mean([stats.spearmanr(*pair).statistic for pair in itertools.combinations(seeds, 2)])
    (row,) = statistics.reliability(study).itertuples()
    assert (row.per_seed, row.reliability) == pytest.approx((r, 4 * r / (1 + 3 * r)))
    enough = 4 + row.more_seeds
    assert (enough - 1) * r / (1 + (enough - 2) * r) < 0.9 <= enough * r / (1 + (enough - 1) * r)
    assert row.seed_noise == pytest.approx(0.05, rel=0.15)


def test_one_seed_is_of_unknown_reliability():
    study = simulate_study(group_effect, seeds=1)
    assert "noise is unknown" in describe_reliability(study)
    assert statistics.intervals(study)[["distance_low", "distinct"]].isna().all(axis=None)
    assert get_verdicts(study) == ["cannot tell"] * 5
    with pytest.raises(UnavailableError, match="one repeat"):
        statistics.stability(study, 2)


def test_shapley_values_and_interactions_match_their_definitions():
    rng, pool = np.random.default_rng(0), "abcd"
    distances = {frozenset(s): 1 + rng.random() for k in range(1, 5) for s in itertools.combinations(pool, k)}
    study = create_table_study({("t", tuple(s)): distance for s, distance in distances.items()} | {("t", "z"): 3.0})
    distances[frozenset()] = np.mean([3.0, *(distances[frozenset(source)] for source in pool)])
    found = statistics.contributions(study).set_index("sources")["value"]

    def before(order, player):
        return frozenset(order[: order.index(player)])

    gains = [distances[s := before(order, "a")] - distances[s | {"a"}] for order in itertools.permutations(pool)]
    assert found[[("a",)]].item() == pytest.approx(np.mean(gains))
    joint = [
        distances[(s := before(order, "*")) | {"a"}] + distances[s | {"b"}] - distances[s | {"a", "b"}] - distances[s]
        for order in itertools.permutations("*cd")
    ]
    assert found[[("a", "b")]].item() == pytest.approx(np.mean(joint))
    assert found[[(source,) for source in pool]].sum() == pytest.approx(
        distances[frozenset()] - distances[frozenset(pool)]
    )


def test_controls_are_compared_with_their_counterparts():
    study = create_table_study({("t", "a"): 1.0, ("t", "b"): 2.0, ("t", "c"): 6.0, ("t", "ab"): 0.5})
    rows = [("floor", [], 10.0), ("pooled", [], 0.75), ("capacity", ["a", "a"], 0.9), ("screening", ["a", "c"], 2.5)]
    extra = pd.DataFrame(rows, columns=["kind", "sources", "distance"]).assign(seed=0, target="t")
    table = statistics.controls(replace(study, distances=pd.concat([study.distances, extra])))
    assert table.loc[table["target"] == "t", "value"].tolist() == pytest.approx([7, -0.25, 0.4, 2])
    with pytest.raises(UnavailableError, match="no controls"):
        statistics.controls(study)


def test_resamples_tell_a_good_source_from_a_hard_target_from_chance():
    study = simulate_study(lambda target, sources: 0.5 * (target == "a") - 0.1 * (sources == ("b",)), sets=False)
    table = statistics.stability(study, 3)
    shares = table.set_index("state")
    assert set(shares.index[shares["supervised"]]) == set(allocate(study, 3).supervised)
    assert shares.loc[["a", "b"], "chosen_share"].tolist() == [1, 1]
    assert shares["chosen_share"].iloc[2] < 0.8
    assert shares.at["a", "chosen_share_as_source"] < 0.8 < shares.at["b", "chosen_share_as_source"]
    assert 0 == min(table.attrs["regrets"]) < max(table.attrs["regrets"]) < 0.1


def test_policies_are_scored_on_subjects_that_did_not_choose_them():
    def advantage(study):
        totals = statistics.policies(study).query("budget == 3").set_index("policy")["total_distance"]
        return totals["Random"] - totals["Optimum"]

    def only_subject_noise(seed):
        return simulate_study(null_effect, seed, seeds=60, subjects=2, noise=0.05, sets=False)

    halved = [only_subject_noise(seed) for seed in range(4)]
    whole = [replace(study, distances=study.distances.query("seed == 0"), extras={}) for study in halved]
    assert abs(np.mean(list(map(advantage, halved)))) < 0.1 < np.mean(list(map(advantage, whole)))
    planted = statistics.policies(simulate_study(group_effect, sets=False)).query("budget == 3").set_index("policy")
    assert planted.loc[["Optimum", "One per paradigm"], "total_distance"].tolist() == pytest.approx(
        [6 * 1.4] * 2, abs=0.05
    )


def test_two_studies_agree_as_far_as_they_share_structure():
    def graded(target, sources):
        return 0.01 * np.mean([(ord(target) * ord(source) + ord(source) ** 2) % 11 for source in sources])

    first = simulate_study(graded, 0, noise=0.003)
    alike, unlike = (
        statistics.compare(first, simulate_study(truth, 1, noise=0.003)).set_index("what")
        for truth in (graded, null_effect)
    )
    assert (alike["agreement"] > 0.85).all()
    assert (unlike["agreement"] - unlike["chance"]).abs().max() < 0.3
    assert alike.at["Affinities: single sources", "ceiling"] > 0.95
    singles = {(t, s): ord(t) * ord(s) % 7 for t, s in itertools.permutations("abcd", 2)}
    few_sets = create_table_study(singles | {("a", "bc"): 1.0, ("a", "bd"): 2.0, ("a", "cd"): 3.0})
    assert statistics.compare(few_sets, few_sets)["what"].tolist() == ["Affinities: single sources", "Allocations"]
    with pytest.raises(UnavailableError, match="same names"):
        statistics.compare(first, create_table_study({("x", "y"): 1.0}))
