"""Planning a protocol in minutes."""

import itertools
import json
import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from precompute.datasets import hcp
from taskonomy_core import allocate, statistics
from taskonomy_core.allocation.policies import choose_by_activation
from taskonomy_core.allocation.problem import build_problem
from taskonomy_core.allocation.scenario import create_scenario
from taskonomy_core.errors import TaskonomyError
from tests.core.test_allocation import draw_options, draw_table, enumerate_choices
from tests.support import create_table_study, run_cli


def create_task_study(distances, tasks):
    """Every target's own distance is 1."""
    study = create_table_study(distances | {(target, target): 1.0 for target, _ in distances})
    own = pd.DataFrame(
        {"seed": 0, "kind": "gold", "target": study.targets, "sources": [[]] * len(study.targets), "distance": 1.0}
    )
    rows = pd.concat([study.distances.query("kind == 'transfer'"), own], ignore_index=True)
    return replace(study, distances=rows, states=study.states.assign(task=study.states["state"].map(tasks)))


@pytest.mark.parametrize("choose", ["tasks", "states"])
def test_agrees_with_enumeration_under_every_option(choose):
    rng, statuses = random.Random(2), Counter()
    for _ in range(200):
        distances, tasks = draw_table(rng), {state: rng.choice("WXYZ") for state in "abcdefg"}
        study = create_task_study(distances, tasks)
        task_minutes = {task: rng.choice([0.1, 2, 3.5, 7]) for task in study.task_labels}
        minutes, max_sources, options = rng.uniform(0, 12), rng.randint(1, 3), draw_options(rng, study.state_names)
        members = {task: {state for state in study.state_names if tasks[state] == task} for task in task_minutes}
        costs = {
            state: task_minutes[tasks[state]] / len(members[tasks[state]]) for state in study.state_names
        } | options.get("costs", {})
        excess = {key: distance - 1 for key, distance in distances.items()}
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
    distances = {one["target"]: one["distance"] for one in answer["assignments"]}
    assert {row["target"]: 1 + row["extra_error"] / 100 for row in answer["extra_errors"]} == pytest.approx(distances)
    assert all(row["low"] < row["extra_error"] < row["high"] for row in answer["extra_errors"])
    assert answer["target_seconds_per_subject"] == pytest.approx(8 * 20 * 0.72 / 80, rel=0.05)
    text = " ".join(run_cli("allocate", "hcp23", "--minutes", 30, "--max-sources", 2).stdout.split())
    assert f"worst served is {hcp23.full_labels[max(distances, key=distances.get)]}" in text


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


def test_the_choice_by_activation_takes_the_most_separable_patterns():
    study = create_task_study(dict.fromkeys(itertools.permutations("abcd", 2), 1.1), {state: state for state in "abcd"})
    problem = build_problem(study, create_scenario(study, minutes=3, task_minutes=dict.fromkeys("abcd", 1)))
    patterns = 50 + np.array([[3.0, 0, 0], [0, 3, 0], [0, 2.9, 0.1], [0, 0, 3]])  # c lies between b and d
    assert choose_by_activation(problem, ~np.eye(4, dtype=bool), patterns @ patterns.T).tolist() == [
        True,
        True,
        False,
        True,
    ]


def test_protocols_are_compared_on_held_out_subjects(hcp23):
    table = statistics.policies(hcp23, 2, minutes=30)
    scores = table.query("budget == 30").set_index("policy")["total_distance"]
    assert (table.attrs["halves"], set(scores.index)) == (
        "subjects",
        {"Optimum", "Greedy coverage", "Shortest tasks", "Random", "Activation patterns"},
    )
    shortest = allocate(
        hcp23, max_sources=2, minutes=30, require=["EMOTION", "RELATIONAL", "GAMBLING", "SOCIAL", "MOTOR"]
    )
    assert shortest.objective <= scores["Shortest tasks"] < 1.15 * shortest.objective
