"""Choosing training data within a number of minutes."""

import itertools
import json
import random
from collections import Counter
from dataclasses import replace

import pytest

from precompute.datasets import hcp
from taskonomy_core import allocate, plan_protocol, statistics
from taskonomy_core.allocation.scenario import create_scenario
from taskonomy_core.allocation.wording import tabulate_alternatives
from taskonomy_core.errors import TaskonomyError
from taskonomy_core.plotting.allocation_frequency import compute_allocation_frequency
from taskonomy_core.plotting.minutes_curve import compute_minutes_figure
from taskonomy_core.plotting.stability import compute_stability_figure
from taskonomy_core.reporting.methods import describe_methods
from tests.core.enumeration import create_study, draw_options, draw_table, enumerate_choices
from tests.core.test_excess import get_best_distances
from tests.support import create_table_study, run_cli


def create_task_study(distances, tasks):
    """Every target's own distance is 1."""
    study = create_study(distances, {target: 1.0 for target, _ in distances})
    return replace(study, states=study.states.assign(task=study.states["state"].map(tasks)))


@pytest.fixture(scope="module")
def random_cases():
    rng, cases = random.Random(2), []
    for _ in range(200):
        distances, tasks = draw_table(rng), {state: rng.choice("WXYZ") for state in "abcdefg"}
        study = create_task_study(distances, tasks)
        task_minutes = {task: rng.choice([0.1, 2, 3.5, 7]) for task in study.task_labels}
        minutes, max_sources, options = rng.uniform(0, 12), rng.randint(1, 3), draw_options(rng, study.state_names)
        cases.append((distances, tasks, study, task_minutes, minutes, max_sources, options))
    return cases


@pytest.mark.parametrize("choose", ["tasks", "states"])
def test_agrees_with_enumeration_under_every_option(random_cases, choose):
    statuses = Counter()
    for distances, tasks, study, task_minutes, minutes, max_sources, options in random_cases:
        members = {task: {state for state in study.state_names if tasks[state] == task} for task in task_minutes}
        costs = {
            state: task_minutes[tasks[state]] / len(members[tasks[state]]) for state in study.state_names
        } | options.get("costs", {})
        best = get_best_distances(distances, study.own_distances, max_sources, options.get("exact", False))
        excess = {key: distance - best[key[0]] for key, distance in distances.items()}
        choices = enumerate_choices(excess, minutes, max_sources, **options | {"costs": costs})
        if choose == "tasks":
            choices = {
                chosen: value for chosen, value in choices.items() if all(members[tasks[s]] <= chosen for s in chosen)
            }
        try:
            found = allocate(
                study,
                None,
                max_sources,
                minutes=minutes,
                choose=choose,
                task_minutes=task_minutes,
                alternatives=1,
                **options,
            )
        except TaskonomyError as error:
            assert ("both required and excluded" in str(error), choices) == (True, {})
            continue
        statuses[found.status] += 1
        assert found.status == ("optimal" if choices else "infeasible")
        if choices:
            assert found.objective == pytest.approx(min(choices.values()), abs=1e-11)
            assert found.spent == pytest.approx(sum(costs[state] for state in found.supervised))
            assert set(found.tasks) == {tasks[state] for state in found.supervised}
            for one in (found, *found.alternatives):
                assert choices[frozenset(one.supervised)] == pytest.approx(one.objective, abs=1e-11)
    assert min(statuses["optimal"], statuses["infeasible"]) > 30


def test_thirty_minutes_on_hcp23_in_one_command(hcp23):
    minutes = {task: 2 * frames * 0.72 / 60 for task, frames in hcp.RUN_FRAMES.items()}
    assert hcp23.manifest.training.data.task_minutes == pytest.approx(minutes)
    answer = json.loads(run_cli("allocate", "hcp23", "--minutes", 30, "--max-sources", 2, "--json").stdout)
    assert answer["spent"] == pytest.approx(sum(minutes[task] for task in answer["tasks"]))
    assert 30 - min(minutes.values()) - 6 < answer["spent"] <= 30
    assert answer["supervised"] == [state.name for state in hcp.STATES if state.task in answer["tasks"]]
    assert answer["spent"] + answer["minutes_saved"] == pytest.approx(sum(minutes.values()))
    best = hcp23.transfers.query("size <= 2").groupby("target")["distance"].min().clip(upper=1)
    ratios = {one["target"]: one["distance"] / best[one["target"]] for one in answer["assignments"]}
    assert {row["target"]: 1 + row["extra_error"] / 100 for row in answer["extra_errors"]} == pytest.approx(ratios)
    assert "not a scanning protocol for individual maps" in answer["purpose"]
    assert all(row["low"] < row["extra_error"] < row["high"] for row in answer["extra_errors"])
    assert answer["target_seconds_per_subject"] == pytest.approx(8 * 20 * 0.72 / 80, rel=0.05)
    text = " ".join(run_cli("allocate", "hcp23", "--minutes", 30, "--max-sources", 2).stdout.split())
    assert f"worst served is {hcp23.full_labels[max(ratios, key=ratios.get)]}" in text
    assert ("With 30 minutes per subject, train on" in text, answer["purpose"] in text) == (True, True)


def test_the_answer_says_what_its_tasks_recover_of_individual_maps(hcp23, tmp_path):
    answer = json.loads(run_cli("allocate", "hcp23", "--minutes", 30, "--json").stdout)
    plan, found = plan_protocol(hcp23, runs=dict.fromkeys(answer["tasks"], 2)), answer["map_recovery"]
    assert (found["recovery"], found["low"], found["high"]) == (plan.recovery, plan.low, plan.high)
    assert "Story" in found["text"].partition("Lost")[2]
    assert found["text"] in " ".join(run_cli("allocate", "hcp23", "--minutes", 30).stdout.split())
    (table := tmp_path / "table.csv").write_text("target,sources,distance\na,b,1\nb,a,2\n")
    flags = ["--minutes=1", "--task-minutes=a=1", "--task-minutes=b=1", "--json"]
    assert json.loads(run_cli("allocate", table, *flags).stdout)["map_recovery"] is None


def test_tasks_can_be_required_and_their_minutes_overridden(hcp23):
    plan = allocate(hcp23, minutes=5, require=["working memory"], task_minutes={"wm": 4.5})
    assert (plan.tasks, plan.spent) == (["WM"], pytest.approx(4.5))
    assert allocate(hcp23, minutes=1).smallest_budget == pytest.approx(2 * 176 * 0.72 / 60)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "exactly one of `budget`"),
        ({"budget": 2, "minutes": 3}, "exactly one"),
        ({"minutes": -1}, "`minutes`"),
        ({"budget": 2, "choose": "tasks"}, "only with `minutes`"),
        ({"minutes": 3}, "Give it in `task_minutes`"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        allocate(create_table_study({("a", "b"): 1.0}), **options)


def test_the_curve_and_its_knee_by_hand():
    """Leaving out a, b, c or d costs 40%, 30%, 2% or 1%, whatever the source."""
    excess = {"a": 0.4, "b": 0.3, "c": 0.02, "d": 0.01}
    study = create_task_study(
        {(t, s): 1 + excess[t] for t, s in itertools.permutations(excess, 2)}, {state: state for state in excess}
    )
    curve = statistics.trace_minutes_curve(study, task_minutes=dict.fromkeys(excess, 5))
    assert curve["minutes"].tolist() == [5, 10, 15, 20]
    assert curve["extra_error"].tolist() == pytest.approx([33 / 4, 3 / 4, 1 / 4, 0])
    assert curve["is_knee"].tolist() == [False, True, False, False]


def draw_complete_study(rng):
    """Six states in four tasks, with every single source and pair. Many transfers beat the own distance of 1."""
    keys = [
        (t, "".join(s)) for t in "abcdef" for k in (1, 2) for s in itertools.combinations("abcdef", k) if t not in s
    ]
    distances = {key: rng.uniform(0.95, 1.05) for key in keys}
    return distances, create_task_study(distances, dict(zip("abcdef", "WWXXYZ", strict=True)))


@pytest.mark.parametrize("choose", ["tasks", "states"])
@pytest.mark.parametrize("seed", range(3))
def test_the_curve_has_every_best_choice_and_more_minutes_never_score_worse(seed, choose):
    rng = random.Random(seed)
    distances, study = draw_complete_study(rng)
    task_minutes = {task: rng.uniform(4, 4.2) for task in "WXYZ"}  # closer than the steps of an even grid
    members = {task: {state for state in "abcdef" if study.tasks[state] == task} for task in "WXYZ"}
    costs = {state: task_minutes[task] / len(members[task]) for state, task in study.tasks.items()}
    best, weights = get_best_distances(distances, study.own_distances, 2), {"a": 3}
    excess = {key: distance - best[key[0]] for key, distance in distances.items()}
    points = sorted(
        (round(sum(costs[state] for state in chosen), 9), objective)
        for chosen, objective in enumerate_choices(excess, 99, 2, weights=weights).items()
        if choose == "states" or all(members[study.tasks[state]] <= chosen for state in chosen)
    )
    expected = [point for index, point in enumerate(points) if all(point[1] < y for _, y in points[:index])]
    options = {"choose": choose, "task_minutes": task_minutes, "weights": weights}
    curve = statistics.trace_minutes_curve(study, 2, **options)
    scale = 100 / sum(weights.get(target, 1) * distance for target, distance in best.items())
    assert curve.attrs["is_complete"]
    assert curve["minutes"].tolist() == pytest.approx([minutes for minutes, _ in expected])
    assert curve["extra_error"].tolist() == pytest.approx([scale * objective for _, objective in expected])
    allocations = [allocate(study, minutes=minutes, **options) for minutes in (5, 9, 13, 17)]
    assert [one.objective for one in allocations] == sorted((one.objective for one in allocations), reverse=True)
    assert allocations[-1].supervised == study.state_names
    assert all((statistics.estimate_extra_errors(study, one)["extra_error"] >= 0).all() for one in allocations)


@pytest.mark.parametrize("seed", range(4))
def test_raising_a_weight_never_removes_its_state(seed):
    _, study = draw_complete_study(random.Random(seed))
    for budget, state in itertools.product((2, 4, 5), "abcdef"):
        is_chosen = [state in allocate(study, budget, 2, weights={state: w}).supervised for w in (0.5, 1.5, 100)]
        assert is_chosen == sorted(is_chosen)


def test_with_whole_tasks_a_required_state_makes_its_task_no_finding(hcp23):
    scenario = create_scenario(hcp23, minutes=20, require=["LANGUAGE_story"], max_sources=1)
    frequency, stability = compute_allocation_frequency(hcp23, scenario), compute_stability_figure(hcp23, scenario)
    for figure in (frequency, stability):
        assert set(figure.table.query("required")["state"]) == {"LANGUAGE_story", "LANGUAGE_math"}
        assert ("Math" in figure.answer, "Required: Language." in figure.caption) == (False, True)
    assert frequency.answer.count("Language") == 1
    assert (len(stability.labels), "Language (required)" in stability.labels) == (7, True)
    swaps = tabulate_alternatives(hcp23, scenario, 3)[["adds", "removes"]].to_numpy().ravel()
    assert {"Motor"} <= set(", ".join(swaps).split(", ")) <= {"", *hcp23.task_labels.values()}
    assert "chooses whole tasks" in describe_methods(hcp23, scenario)
    assert "chooses single states" in describe_methods(hcp23, scenario.replace(choose="states"))


@pytest.mark.parametrize(("weights", "name"), [({}, ", mean of all"), ({"a": 5}, ", weighted mean of all")])
def test_the_axis_says_whether_its_mean_is_weighted(weights, name):
    _, study = draw_complete_study(random.Random(0))
    scenario = create_scenario(study, minutes=2, task_minutes=dict.fromkeys("WXYZ", 1), weights=weights)
    figure = compute_minutes_figure(study, scenario)
    assert (name in figure.axis_title, "weighted mean" in figure.answer) == (True, bool(weights))


def test_policies_are_compared_on_held_out_subjects(hcp23):
    table = statistics.policies(hcp23, 2, minutes=30)
    scores = table.query("budget == 30").set_index("policy")["total_distance"]
    assert (table.attrs["halves"], set(scores.index)) == (
        "subjects",
        {"Optimum", "Greedy coverage", "Shortest tasks", "Random"},
    )
    shortest = allocate(
        hcp23, max_sources=2, minutes=30, require=["EMOTION", "RELATIONAL", "GAMBLING", "SOCIAL", "MOTOR"]
    )
    assert shortest.objective <= scores["Shortest tasks"] < 1.15 * shortest.objective
