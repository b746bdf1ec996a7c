import itertools
import math
import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import highspy
import numpy as np
import pandas as pd
import pulp
import pytest

from benchmarks.common import create_large_table
from taskonomy_core import SolverError, TaskonomyError, allocate, load_study
from taskonomy_core.allocation import Scenario, branching, heuristics, lagrangian, policies, search, solve, sweeps
from taskonomy_core.allocation.branching import Relaxation
from taskonomy_core.allocation.limits import Limits
from taskonomy_core.allocation.problem import build_problem
from taskonomy_core.allocation.program import Outcome
from tests.core.enumeration import create_study, draw_options, draw_table, enumerate_choices
from tests.support import create_table_study, get_shared_path

HAND = {("a", "b"): 1.5, ("a", "c"): 1.4, ("a", "bc"): 1.1, ("b", "a"): 1.2, ("b", "c"): 1.7, ("c", "a"): 1.3}


def test_hand_worked_case():
    one = allocate(create_table_study(HAND), budget=1, max_sources=2)
    assert (one.status, one.supervised, one.objective) == ("optimal", ["a"], pytest.approx(2.5))
    two = allocate(create_table_study(HAND), budget=2, max_sources=2)
    assert [(a.target, a.sources, a.distance) for a in two.assignments] == [("a", ["b", "c"], 1.1)]
    assert allocate(create_table_study(HAND), budget=2, max_sources=1).supervised == ["a", "c"]


@pytest.fixture(scope="module")
def random_cases():
    rng, cases = random.Random(0), []
    for index in range(250):
        distances = draw_table(rng)
        study = (create_study if index % 10 else create_table_study)(distances)
        budget, max_sources = rng.randint(0, len(study.state_names)), rng.randint(1, 3)
        options = draw_options(rng, study.state_names)
        choices = enumerate_choices(distances, budget, max_sources, **options)
        cases.append((distances, study, budget, max_sources, options, choices))
    return cases


@pytest.mark.parametrize("max_nodes", [1000, 0], ids=["branching", "integer solver"])
def test_agrees_with_enumeration(monkeypatch, random_cases, max_nodes):
    monkeypatch.setattr(branching, "MAX_NODES", max_nodes)
    statuses = []
    for distances, study, budget, max_sources, options, choices in random_cases:
        found = allocate(study, budget, max_sources, **options)
        statuses.append(found.status)
        if choices:
            assert found.status == "optimal"
            assert found.objective == pytest.approx(min(choices.values()), abs=1e-11)
            problem = build_problem(study, Scenario(budget=budget, max_sources=max_sources, **options))
            assert problem.compute_lower_bound() <= found.objective + 1e-11
            assert choices[frozenset(found.supervised)] == pytest.approx(found.objective, abs=1e-12)
            for assignment in found.assignments:
                assert distances[assignment.target, "".join(assignment.sources)] == assignment.distance
                assert set(assignment.sources) <= set(found.supervised)
        else:
            unlimited = enumerate_choices(distances, math.inf, max_sources, **options)
            spending = [sum(options.get("costs", {}).get(state, 1) for state in chosen) for chosen in unlimited]
            assert found.status == "infeasible"
            assert found.smallest_budget == (pytest.approx(min(spending)) if spending else None)
    assert 50 < statuses.count("infeasible") < 200


def test_the_lagrangian_bound_holds_and_its_reduction_keeps_every_optimum(random_cases, monkeypatch):
    monkeypatch.setattr(lagrangian, "MAX_ITERATIONS", 40)
    reduced_count = tight_count = 0
    for _, study, budget, max_sources, options, choices in random_cases:
        problem = build_problem(study, Scenario(budget=budget, max_sources=max_sources, **options))
        if not (reduction := lagrangian.reduce_problem(problem, Limits())):
            continue
        names, optimum = np.sort(study.state_names), min(choices.values())
        assert frozenset(names[reduction.incumbent]) in choices
        assert reduction.lower_bound <= optimum + 1e-11
        for chosen in (chosen for chosen, objective in choices.items() if objective == optimum):
            choice = np.isin(names, list(chosen))
            assert (reduction.problem.required <= choice).all() and (choice <= reduction.problem.allowed).all()
            assert reduction.problem.compute_objective(choice) == pytest.approx(optimum, abs=1e-11)
        reduced_count += len(reduction.problem.rows) < len(problem.rows)
        tight_count += reduction.lower_bound > problem.compute_lower_bound() + 1e-6
    assert reduced_count > 50 and tight_count > 10


@pytest.mark.parametrize("seed", range(4))
def test_a_reduced_table_has_the_same_optimum_and_alternatives(monkeypatch, seed):
    study = load_study(create_large_table(40, random_seed=seed))
    options = {"weights": {"state003": 3}, "costs": {"state005": 0.5}, "require": ["state007"]} if seed % 2 else {}
    expected = allocate(study, 3, 3, alternatives=1, **options)
    monkeypatch.setattr(solve, "MIN_REDUCED_TRANSFERS", 0)
    assert allocate(study, 3, 3, alternatives=1, **options) == expected
    monkeypatch.setattr(Relaxation, "solve", lambda *_: Outcome("feasible", None, -math.inf))
    monkeypatch.setattr(search, "MIN_INTEGER_SOLVER_SECONDS", math.inf)
    unproven = allocate(study, 3, 3, **options)
    assert unproven.objective - unproven.gap <= expected.objective + 1e-11 <= unproven.objective + 2e-11
    assert options or unproven.gap < 0.05  # with a fractional cost, the relaxation spends the remainder of the budget


def test_swaps_leave_the_greedy_choice_for_the_best_pair():
    problem = build_problem(create_study(HAND), Scenario(budget=2, max_sources=2))
    greedy = heuristics.fill_budget(problem, heuristics.order_greedily(problem))[0]
    assert (greedy.tolist(), heuristics.improve_by_swaps(problem, greedy, Limits()).tolist()) == ([1, 0, 1], [0, 1, 1])


def test_the_solvers_of_parallel_sweeps_have_one_thread():
    def run_with_two_threads():
        """HiGHS refuses a thread count other than that of the calling thread's scheduler."""
        highs = highspy.Highs()
        highs.setOptionValue("output_flag", False)
        highs.setOptionValue("threads", 2)
        return highs.run()

    with ThreadPoolExecutor(1) as executor:
        assert executor.submit(run_with_two_threads).result() == highspy.HighsStatus.kOk
    assert sweeps.map_sweeps(lambda _: run_with_two_threads(), [0]) == [highspy.HighsStatus.kError]


def test_next_best_solutions_agree_with_enumeration():
    rng, compared = random.Random(1), 0
    for _ in range(60):
        distances = draw_table(rng)
        study = create_study(distances)
        if study.targets == study.state_names:
            expected = sorted(enumerate_choices(distances, 3, 2).values())[1:4]
            found = allocate(study, 3, 2, alternatives=3).alternatives
            assert [other.objective for other in found] == pytest.approx(expected, abs=1e-11)
            compared += len(expected)
    assert compared > 60


def test_an_idle_source_is_neither_scanned_nor_an_alternative():
    study = create_table_study({("a", "b"): 1.0, ("b", "a"): 2.0, ("a", "x"): 5.0})
    found = allocate(study, 3, alternatives=9)
    assert [choice.supervised for choice in (found, *found.alternatives)] == [["a", "b"], ["b"], ["a"]]


def test_stanford_optima():
    study = load_study(get_shared_path("data/stanford/distances.csv"))
    optima = pd.read_csv(get_shared_path("data/stanford/optima.csv"))
    assert len(optima) == 15
    for row in optima.itertuples():
        found = allocate(study, row.budget, row.max_sources, alternatives=1)
        assert (found.status, "+".join(sorted(found.supervised))) == ("optimal", row.supervised)
        assert found.objective == pytest.approx(row.objective, abs=1e-8)
        assert found.alternatives[0].objective == pytest.approx(row.runner_up_objective, abs=1e-8)


def test_ties_do_not_depend_on_the_order_of_rows():
    pairs = list(itertools.permutations("abcdef", 2))
    answers = set()
    for seed in range(8):
        random.Random(seed).shuffle(pairs)
        found = allocate(create_table_study(dict.fromkeys(pairs, 1.0)), 3)
        answers.add((frozenset(found.supervised), frozenset((a.target, *a.sources) for a in found.assignments)))
    assert len(answers) == 1


def test_fractional_costs_fit_their_sum():
    found = allocate(create_table_study(HAND), 0.3, 2, costs={"b": 0.1, "c": 0.2})
    assert found.supervised == ["b", "c"]


def test_a_cost_within_the_solvers_tolerance_still_breaks_the_budget():
    found = allocate(create_table_study(HAND), 0.3, 2, costs={"b": 0.1, "c": 0.2 + 5e-10}, require=["b", "c"])
    assert found.status == "infeasible"


@pytest.mark.parametrize(
    ("choice", "bound", "message"),
    [([1, 1, 0], 1.3, "the budget"), ([0, 1, 0], 1.5, "proof"), ([0, 0, 1], 2.5, "proof")],
)
def test_a_wrong_answer_from_the_solver_is_a_failure(monkeypatch, choice, bound, message):
    monkeypatch.setattr(Relaxation, "solve", lambda *_: Outcome("optimal", np.array(choice, bool), bound))
    with pytest.raises(SolverError, match=message):
        allocate(create_table_study(HAND), 1)


def test_an_early_stop_is_not_called_optimal(monkeypatch):
    solve = pulp.LpProblem.solve

    def stop_early(model, solver):
        return replace(solve(model, solver), status=pulp.LpSolveStatus.TimeLimit)

    monkeypatch.setattr(branching, "MAX_NODES", 0)
    monkeypatch.setattr(pulp.LpProblem, "solve", stop_early)
    assert allocate(create_table_study(HAND), 1).status == "feasible"


def test_a_missing_solver_is_not_called_infeasible(monkeypatch):
    def fail(*_):
        raise pulp.PulpError("no solver")

    monkeypatch.setattr(branching, "MAX_NODES", 0)
    monkeypatch.setattr(pulp.LpProblem, "solve", fail)
    with pytest.raises(SolverError, match="no solver"):
        allocate(create_table_study(HAND), 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": -1}, "budget"),
        ({"budget": math.nan}, "budget"),
        ({"budget": 1, "max_sources": 0}, "max_sources"),
        ({"budget": 1, "require": ["q"]}, "no state 'q'"),
        ({"budget": 1, "require": ["a"], "exclude": ["A"]}, "both required and excluded"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(TaskonomyError, match=message):
        allocate(create_table_study(HAND), **options)


def test_frequency_counts_the_solutions_of_the_grid():
    study = create_table_study(HAND)
    grid = sweeps.solve_grid(study, Scenario(budget=1))
    assert list(grid) == [(1, 1), (2, 1), (1, 2), (2, 2)]
    assert sweeps.count_allocations(study, grid.values()).to_dict() == {"a": 3, "b": 1, "c": 2}


def test_the_grid_of_the_hcp_states_has_the_papers_budgets(hcp23):
    assert sweeps.list_grid_budgets(hcp23, Scenario(budget=1)) == [4, 8, 12, 16]


def test_equal_hardness_leaves_only_the_good_source():
    distances = {(t, s): (9.0 if t == "c" else 1.0) - 0.1 * (s == "a") for t, s in itertools.permutations("abc", 2)}
    study = create_table_study(distances)
    assert sweeps.solve_grid(study, Scenario(budget=1))[1, 1].supervised == ["c"]
    assert sweeps.solve_grid(study, Scenario(budget=1), as_sources=True)[1, 1].supervised == ["a"]


def test_random_choices_keep_the_rules_and_are_scored_as_enumeration_scores_them():
    distances = draw_table(random.Random(5))
    study = create_table_study(distances)
    rules = {"require": ["a"], "exclude": ["b"], "costs": {"c": 2}, "weights": {"d": 2}}
    problem = build_problem(study, Scenario(budget=3, max_sources=2, **rules))
    choices = heuristics.fill_budget(problem, policies.list_orders(problem)[policies.RANDOM])
    valid = enumerate_choices(distances, 3, 2, **rules)
    expected = [valid[frozenset(np.sort(study.state_names)[row])] for row in choices]
    assert len(set(expected)) > 1
    assert problem.get_assigned_penalties(choices, problem.assign(choices)).sum(axis=1) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(10))
def test_greedy_coverage_takes_the_best_next_state(seed):
    rng = random.Random(seed)
    distances = {
        (t, "".join(s)): rng.random()
        for t in "abcde"
        for k in (1, 2)
        for s in itertools.combinations("abcde", k)
        if t not in s
    }
    study, chosen = create_table_study(distances), frozenset()
    objectives = enumerate_choices(distances, 5, 2)
    for budget in range(1, 5):
        chosen = min((chosen | {state} for state in set("abcde") - chosen), key=objectives.__getitem__)
        order = heuristics.order_greedily(build_problem(study, Scenario(budget=budget, max_sources=2)))[0]
        assert {"abcde"[item] for item in order[:budget]} == chosen


def test_out_of_time_gives_the_best_found_with_a_true_gap():
    rng = random.Random(0)
    names = [f"t{number}" for number in range(40)]
    study = create_table_study({(t, (s,)): 1 + rng.random() for t, s in itertools.permutations(names, 2)})
    timed_out, exact = allocate(study, 3, time_limit_seconds=1e-6), allocate(study, 3)
    assert (timed_out.status, exact.status, len(timed_out.supervised)) == ("feasible", "optimal", 3)
    assert timed_out.objective - timed_out.gap <= exact.objective <= timed_out.objective


@pytest.mark.parametrize("seed", range(6))
def test_leaving_out_far_transfers_never_changes_the_optimum(seed):
    rng = random.Random(seed)
    names = "abcdefghijkl"
    distances = {
        (t, "".join(s)): rng.random()
        for t in names
        for k in (1, 2)
        for s in itertools.combinations(names, k)
        if t not in s and rng.random() < 0.8 / k**2
    }
    study, choices = create_study(distances), enumerate_choices(distances, 8, 2)
    for budget in (3, 5, 8):
        found = allocate(study, budget, 2, alternatives=2)
        expected = sorted(value for chosen, value in choices.items() if len(chosen) <= budget)[:3]
        assert [choice.objective for choice in (found, *found.alternatives)] == pytest.approx(expected)


def test_a_sweep_on_one_program_agrees_with_enumeration():
    rng = np.random.default_rng(0)
    keys = [
        (t, "".join(s)) for t in "abcdefgh" for k in (1, 2) for s in itertools.combinations("abcdefgh", k) if t not in s
    ]
    study = create_table_study(dict.fromkeys(keys, 1.0))
    keys = [(target, "".join(sources)) for target, sources in study.transfers[["target", "sources"]].to_numpy()]
    cases = [(rng.random(len(keys)), budget) for budget in (2, 3, 0, 5) for _ in range(6)]
    base = build_problem(study, Scenario(budget=0, max_sources=2))
    found = sweeps.create_allocations([base.with_distances(values).with_budget(budget) for values, budget in cases])
    expected = [
        min(enumerate_choices(dict(zip(keys, v, strict=True)), budget, 2).values(), default=None) for v, budget in cases
    ]
    assert [allocation.objective for allocation in found] == pytest.approx(expected, abs=1e-11)
