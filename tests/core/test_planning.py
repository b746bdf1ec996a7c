"""The planner against enumeration, known covariances and nulls."""

import itertools
import json

import numpy as np
import pytest

from precompute import ActivationModel
from taskonomy_core import TaskonomyError, UnavailableError, allocate, load_study, plan_protocol
from taskonomy_core.planning import search, wording
from taskonomy_core.planning.battery import load_battery
from taskonomy_core.planning.contrasts import parse_contrasts
from taskonomy_core.planning.curve import trace_recovery_curve
from taskonomy_core.planning.incremental import ProtocolState
from taskonomy_core.planning.plan import create_request
from taskonomy_core.planning.planner import get_planner
from taskonomy_core.planning.policies import ALLOCATION, SEPARABILITY, compare_policies, compute_separability
from taskonomy_core.planning.space import create_space
from taskonomy_core.planning.transfer import compute_task_recoveries, pair_affinities_with_recoveries
from taskonomy_core.reporting.protocol_summary import describe_protocol_sections, draw_protocol_summary
from tests.activation import Battery, compute_recovery, load_mdtb
from tests.support import ROOT, get_shared_path, run_cli


def enumerate_objectives(
    study, minutes, contrasts=(), weights=None, max_runs=2, require=(), exclude=(), run_minutes=None
):
    """By protocol, the objective under the model of all subjects, without any of the planner's algebra."""
    battery = load_battery(study)
    stable, noise = battery.cross_validation.training[-1]
    measured = battery.get_run_minutes({})
    lengths = battery.get_run_minutes(run_minutes or {})
    deviations = np.sqrt(measured / lengths)[battery.feature_tasks]
    parsed = parse_contrasts(battery.summary, contrasts)
    ranges = [range(task in require, 1 + max_runs * (task not in exclude)) for task in battery.tasks]
    return {
        runs: np.average(
            compute_recovery(
                stable,
                noise * np.outer(deviations, deviations),
                np.take(runs, battery.feature_tasks),
                [contrast.coefficients for contrast in parsed],
            ),
            weights=[(weights or {}).get(contrast.name, 1) for contrast in parsed],
        )
        for runs in itertools.product(*ranges)
        if 0 < runs @ lengths <= minutes
    }


def get_run_counts(study, plan):
    return tuple(plan.runs.get(task, 0) for task in load_battery(study).tasks)


@pytest.mark.parametrize(
    ("minutes", "options"),
    [
        (30, {}),
        (12, {"max_runs": 4}),
        (15, {"max_runs": 1, "weights": {"LANGUAGE_story": 30, "MOTOR_t": 0}}),
        (14, {"contrasts": ["story-math", "x=WM_2bk_faces - MOTOR_lh"], "weights": {"x": 3}}),
        (16, {"require": ["GAMBLING"], "exclude": ["WM"]}),
        (13, {"run_minutes": {"WM": 2.0, "MOTOR": 6.0}, "require": ["LANGUAGE"], "max_runs": 3}),
    ],
)
def test_plans_equal_enumeration(hcp23, minutes, options):
    objectives, plan = enumerate_objectives(hcp23, minutes, **options), plan_protocol(hcp23, minutes, **options)
    assert (plan.status, get_run_counts(hcp23, plan)) == ("optimal", max(objectives, key=objectives.get))


@pytest.mark.parametrize(("seed", "shared_noise", "max_runs"), [(0, 0, 3), (1, 0.05, 2), (2, 0.5, 3), (3, 0.3, 1)])
def test_past_enumeration_the_bound_holds_and_the_search_is_near_the_best(monkeypatch, seed, shared_noise, max_runs):
    study = Battery(6, seed=seed, shared_noise=shared_noise).fit(30).study_
    monkeypatch.setattr(search, "MAX_ENUMERATED_PROTOCOLS", 0)
    for minutes in (9, 16):
        objectives = enumerate_objectives(study, minutes, max_runs=max_runs)
        plan = plan_protocol(study, minutes, max_runs=max_runs)
        found, best = objectives[get_run_counts(study, plan)], max(objectives.values())
        assert 0.98 * best <= found <= best <= found * (1 + plan.gap) * (1 + 1e-5)
        assert plan.gap < (0.1 if shared_noise > 0.1 and max_runs > 1 else 0.01)


def test_updates_by_one_run_agree_with_the_objective_computed_anew(hcp23):
    fitted = get_planner(hcp23, create_request(hcp23, minutes=30)).searches[-1]
    state, rng = ProtocolState.create(fitted.battery, fitted.posterior, fitted.loadings, 3), np.random.default_rng(0)
    for task in rng.integers(7, size=150):
        step = {0: 1, 3: -1}.get(state.protocol[task], rng.choice([-1, 1]))
        expected = fitted.evaluate(state.protocol + step * (np.arange(7) == task))
        assert state.value + state.compute_change(task, step) == pytest.approx(expected, abs=1e-9)
        state = state.change_runs(task, step)
        assert state.value == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    "options", [{"max_runs": 1}, {"max_runs": 3, "require": ["WM"], "exclude": ["MOTOR", "SOCIAL"]}]
)
def test_the_curve_skips_only_dominated_protocols(hcp23, options):
    request = create_request(hcp23, minutes=30, **options)
    fitted = get_planner(hcp23, request).searches[-1]
    space = create_space(fitted.battery, request, np.inf)
    minutes = (space.protocols @ space.run_minutes).round(6)
    values = np.array([fitted.evaluate(protocol) for protocol in space.protocols])
    expected = space.protocols[
        [value == values[minutes <= limit].max() for value, limit in zip(values, minutes, strict=True)]
    ]
    assert sorted(map(tuple, fitted.trace(space).protocols)) == sorted(map(tuple, expected))


def test_intervals_cover_the_true_recovery():
    covered, errors = [], []
    for seed in range(16):
        battery, runs = Battery(3, seed=seed), {"T0": 1 + seed % 3, "T2": 1}
        plan, truth = plan_protocol(battery.fit(30, seed).study_, runs=runs), battery.compute_true_recovery(runs)
        covered += [t.low <= value <= t.high for t, value in zip(plan.targets, truth, strict=True)]
        covered.append(plan.low <= truth.mean() <= plan.high)
        errors.append(plan.recovery - truth.mean())
    assert np.mean(covered) >= 0.9
    assert -0.015 < np.mean(errors) < 0.005


@pytest.mark.parametrize("seed", range(4))
def test_another_subjects_second_run_recovers_nothing(seed):
    battery = Battery(seed=seed)
    values, _ = battery.draw(40, seed)
    values[:, 1] = np.roll(values[:, 1], 1, axis=0)
    study = ActivationModel().fit(battery.wrap(values)).study_
    for plan in (plan_protocol(study, 15), plan_protocol(study, runs={"T0": 2})):
        assert (plan.status, plan.recovery, {target.recovery for target in plan.targets}) == (
            "unmeasurable",
            None,
            {None},
        )
        assert "cannot be measured" in plan.reason


@pytest.mark.filterwarnings("error")
def test_a_baseline_that_was_subtracted_from_itself_cannot_be_measured():
    battery = Battery()
    values, _ = battery.draw(15)
    plan = plan_protocol(ActivationModel().fit(battery.wrap(values - values[:, :, -1:])).study_, 12)
    assert [target.recovery is None for target in plan.targets] == [False] * 7 + [True]


def test_the_reported_recovery_has_no_selection_bias():
    """Among tasks that are all equally good, the one that is chosen only looks best."""
    battery, reported, as_given, is_unfounded = Battery(8, 1, region_count=12), [], [], []
    battery.stable, battery.noise = 0.5 + 0.5 * np.eye(8), np.eye(8)
    battery.run_minutes = dict.fromkeys(battery.tasks, 3)
    for seed in range(8):
        study = battery.fit(20, seed).study_
        plan = plan_protocol(study, 3)
        assert np.mean([t.recovery for t in plan.targets if t.recovery is not None]) == pytest.approx(
            plan.recovery, abs=0.02
        )
        reported.append(plan.recovery)
        is_unfounded.append(
            wording.describe_choice(study, create_request(study, minutes=3), plan).startswith(
                "In held-out subjects, this choice cannot"
            )
        )
        as_given.append(plan_protocol(study, runs=plan.runs).recovery)
    assert np.mean(reported) < min(np.mean(as_given) - 0.005, battery.compute_true_recovery({"T0": 1}).mean())
    assert sum(is_unfounded) >= 6


def test_the_plain_estimate_recovers_its_reliability_and_run_length_scales_the_noise():
    battery = Battery(region_count=300)
    study = battery.fit(60).study_
    plan = plan_protocol(study, runs={"T1": 1}, run_minutes={"t1": 3 * battery.run_minutes["T1"]})
    variances = np.diag(battery.stable), np.diag(battery.noise)
    plain = [target.plain for target in plan_protocol(study, 10).targets]
    np.testing.assert_allclose(plain, variances[0] / (variances[0] + variances[1] / 2), atol=0.03)
    assert plan.recovery == pytest.approx(battery.compute_true_recovery({"T1": 3}).mean(), abs=0.015)
    assert plan.extrapolated == plan_protocol(study, runs={"T0": 2, "T1": 3}).extrapolated == ["T1"]


def test_hcp23_loses_language_without_it_and_cannot_measure_reward(hcp23):
    plan = plan_protocol(hcp23, 30, exclude=["language"], contrasts=["Story", "2bk-0bk", "reward-punish"])
    story, load, reward = plan.targets
    assert plan_protocol(hcp23, 20).beats_random
    assert story.is_lost and not story.is_scanned and story.high < 0.25 < story.full_battery
    assert not load.is_lost and reward.recovery is None
    assert plan.recovery == pytest.approx((story.recovery + load.recovery) / 2, abs=0.01)
    assert "reward-punish cannot be measured" in wording.describe_lost_maps(plan)
    assert plan_protocol(hcp23, 30, contrasts="Left hand - Right hand").status == "unmeasurable"


def test_one_run_with_the_model_is_worth_three_plain_runs(hcp23):
    planner = get_planner(hcp23, create_request(hcp23, minutes=30))
    one_run = np.ones(7, int)
    assert planner.score_protocol(one_run).value.mean() > planner.score_plain(3 * one_run).value.mean()


def test_the_curve_holds_the_plan_of_every_length(hcp23):
    steps, is_exhaustive = trace_recovery_curve(hcp23, create_request(hcp23, minutes=30))
    assert is_exhaustive and steps["minutes"].is_monotonic_increasing
    for minutes in range(3, 48, 4):
        assert steps.loc[steps["minutes"] <= minutes, "runs"].iloc[-1] == plan_protocol(hcp23, minutes).runs


def test_other_methods_are_scored_on_the_same_maps(hcp23):
    table = compare_policies(hcp23, create_request(hcp23, minutes=30)).set_index("policy")
    assert table.at[ALLOCATION, "runs"] == dict.fromkeys(allocate(hcp23, minutes=30).tasks, 2)
    assert table.at[ALLOCATION, "recovery"] == plan_protocol(hcp23, runs=table.at[ALLOCATION, "runs"]).recovery
    sizes = [
        sum(task in runs for task in hcp23.tasks.values()) for runs in table["runs"][["This protocol", SEPARABILITY]]
    ]
    assert sizes[0] == sizes[1]
    assert table.at[SEPARABILITY, "separability"] >= table.at["This protocol", "separability"]
    assert (table["minutes"] <= 30).all()
    # Three orthonormal patterns have two centred eigenvalues of 1.
    assert compute_separability(np.eye(4), np.array([True, True, False, True])) == pytest.approx(-2)


def test_transfer_between_tasks_is_directed():
    battery = Battery(2, 1, region_count=300)
    battery.stable, battery.noise = np.array([[1, 0.8], [0.8, 1]]), np.diag([0.25, 3])
    table = compute_task_recoveries(battery.fit(40).study_).set_index(["source_task", "target_task"])["recovery"]
    assert table.tolist() == pytest.approx([0.8, 0.64 * 0.8, 0.64 * 0.25, 0.25], abs=0.04)


def test_affinities_are_paired_with_the_recovery_in_the_same_direction(hcp23):
    table = pair_affinities_with_recoveries(hcp23).set_index(["source", "target"])
    pair = table.loc["SOCIAL_mental", "WM_0bk_body"]
    distances = hcp23.transfers.query("size == 1 and target == 'WM_0bk_body'").set_index("sources")["distance"]
    assert pair["affinity"] == pytest.approx(
        (distances.mean() - distances[[("SOCIAL_mental",)]].item()) / distances.std(ddof=0)
    )
    assert pair["recovery"] > table.at[("WM_0bk_body", "SOCIAL_mental"), "recovery"]  # the more reliable source
    assert len(table) == 23 * 22


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("story - MATH", {"LANGUAGE_story": 1, "LANGUAGE_math": -1}),
        ("x = 0-back body-2-back body", {"WM_0bk_body": 1, "WM_2bk_body": -1}),
        (
            "-(Fear + Neutral)/2 + 2*win - loss*.5",
            {"EMOTION_fear": -0.5, "EMOTION_neut": -0.5, "GAMBLING_win": 2, "GAMBLING_loss": -0.5},
        ),
        ("story-math − Story", {"LANGUAGE_math": -1}),
    ],
)
def test_contrasts_are_parsed(hcp23, text, expected):
    (contrast,) = parse_contrasts(hcp23.manifest.activation, [text])
    assert {s: c for s, c in zip(hcp23.state_names, contrast.coefficients, strict=True) if c} == expected


def test_stored_contrasts_sum_to_zero(hcp23, working_memory):
    summary = hcp23.manifest.activation
    assert [
        contrast.coefficients.sum() for contrast in parse_contrasts(summary, list(summary.contrasts))
    ] == pytest.approx([0] * 15)
    assert len(working_memory.manifest.activation.contrasts) == 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(
            ({"contrasts": [text]}, "contrasts")
            for text in (
                "len('a')",
                "Story*Math",
                "Story/0",
                "Story+1",
                "(Story",
                "Story Math",
                "Story-Story",
                "",
                "(" * 99 + "Story",
                "1e999*Story",
            )
        ),
        ({"contrasts": ["a=Story", "a=Math"]}, "Two different"),
        ({"contrasts": ["Story"], "weights": {"Math": 2}}, "not among"),
        ({"contrasts": ["Story"], "weights": {"Story": 0}}, "all 0"),
        ({"require": ["WM"], "exclude": ["working memory"]}, "both required and excluded"),
        ({"require": ["rest"]}, "no task 'rest'"),
        ({"max_runs": 21}, "max_runs"),
        ({"minutes": float("nan")}, "minutes"),
        ({"runs": {"WM": 1}}, "exactly one"),
        ({"minutes": None, "runs": {"WM": 1.5}}, "runs"),
        ({"minutes": None, "runs": {"WM": 1, "wm": 2}}, "twice"),
        ({"minutes": None, "runs": {"WM": 0}}, "no run"),
    ],
)
def test_bad_requests_are_refused(hcp23, options, message):
    with pytest.raises(TaskonomyError, match=message):
        plan_protocol(hcp23, **{"minutes": 30} | options)


def test_too_few_minutes_are_an_answer(hcp23):
    assert plan_protocol(hcp23, 2).reason == "The shortest run takes 2.112 minutes."
    assert plan_protocol(hcp23, 2.112).runs == {"EMOTION": 1}
    assert plan_protocol(hcp23, 8, require=["WM", "MOTOR"]).status == "infeasible"


def test_an_older_study_says_how_to_get_the_tables():
    with pytest.raises(UnavailableError, match="maps_only"):
        plan_protocol(load_study(ROOT / "tests/core/format-2"), 10)


def test_the_command_gives_the_same_plan(hcp23):
    options = ["--contrast", "language=LANGUAGE_story - LANGUAGE_math", "--contrast", "Fear", "--weight", "language=2"]
    answer = json.loads(run_cli("plan", "hcp23", "--runs", "WM=2, language=3", *options, "--json").stdout)
    plan = plan_protocol(
        hcp23, runs={"WM": 2, "LANGUAGE": 3}, contrasts=["story-math", "Fear"], weights={"story-math": 2}
    )
    assert (answer["runs"], answer["recovery"], answer["minutes"]) == (plan.runs, plan.recovery, 21.096)
    assert [target["name"] for target in answer["targets"]] == ["language", "EMOTION_fear"]
    text = " ".join(run_cli("plan", "hcp23", "--runs", "LANGUAGE=3", *options).stdout.split())
    assert "weighted mean over 2 maps" in text and "extrapolation for Language" in text


def test_the_summary_names_every_task_and_constraint_in_full():
    battery = Battery(14)
    battery.tasks = [f"{task} with a name that is longer than any label" for task in battery.tasks]
    battery.run_minutes = dict.fromkeys(battery.tasks, 2)
    study, tasks = battery.fit(15).study_, list(battery.run_minutes)
    request = create_request(study, minutes=26, require=tasks[:12], exclude=tasks[13:], weights=dict.fromkeys(tasks, 2))
    sections = describe_protocol_sections(study, request)
    pages = list(draw_protocol_summary(study, request, sections))
    text = " ".join(" ".join(line.get_text() for page in pages for line in page.texts[1:]).split())
    assert all(paragraph in text for paragraph in sections.values())
    assert all(task in sections["Runs"] and task in sections["Constraints"] for task in tasks[:12] + tasks[13:])


def test_on_mdtb_the_plan_beats_random_tasks():
    study = ActivationModel().fit(load_mdtb(get_shared_path("data/mdtb/estimates.npz"))).study_
    recovery = compare_policies(study, create_request(study, minutes=24, max_runs=1)).set_index("policy")["recovery"]
    assert recovery["This protocol"] > 1.25 * recovery["Random tasks"] > 0.1
