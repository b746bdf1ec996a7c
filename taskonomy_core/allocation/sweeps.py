"""Many allocations at once: the budgets to sweep, the grid of Fig. 4A, and Eq. 11."""

import math
import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

import numpy as np
import pandas as pd

from taskonomy_core.allocation.branching import limit_solver_threads
from taskonomy_core.allocation.chance import compare_with_random
from taskonomy_core.allocation.limits import Limits
from taskonomy_core.allocation.problem import Problem, build_problem
from taskonomy_core.allocation.program import Outcome
from taskonomy_core.allocation.result import Allocation, Verdict
from taskonomy_core.allocation.scenario import Scenario, get_default_set_size
from taskonomy_core.allocation.search import Search
from taskonomy_core.allocation.solve import solve, to_allocation
from taskonomy_core.caching import cache_per_study
from taskonomy_core.errors import UnavailableError
from taskonomy_core.study import Study

GRID_BUDGETS = 4
GRID_SET_SIZES = 5
MAX_CURVE_BUDGETS = 40
SWEEP_WORK = 4e8
"""Shared among the solves of one sweep, in the unit of `Limits`."""
MAX_SOLVE_SHARE = 0.2
"""Of that work, the most that one solve may spend on finishing its first relaxation."""


@cache_per_study
def solve_cached(study: Study, scenario: Scenario) -> Allocation:
    return solve(build_problem(study, scenario))


def require_allocation(study: Study, scenario: Scenario) -> Allocation:
    """The solution, or an `UnavailableError` that says why there is none."""
    allocation = solve_cached(study, scenario)
    if allocation.status == "infeasible":
        raise UnavailableError(allocation.reason)
    return allocation


def compute_total_cost(study: Study, scenario: Scenario) -> float:
    return math.fsum(scenario.get_costs(study).values())


def list_grid_budgets(study: Study, scenario: Scenario) -> list[float]:
    """Steps of a sixth of the whole cost, which for the paper's states are its 4, 8, 12 and 16."""
    total = compute_total_cost(study, scenario)
    step = float(f"{total / 6:.2g}") if scenario.costs or scenario.in_minutes else max(round(total / 6), 1)
    return sorted({round(step * n, 9) for n in range(1, GRID_BUDGETS + 1) if n == 1 or step * n < total})


def list_grid_set_sizes(study: Study) -> range:
    return range(1, min(study.largest_set, GRID_SET_SIZES) + 1)


def list_curve_budgets(study: Study, scenario: Scenario) -> list[float]:
    """Every whole budget, or an even spread where there would be too many or costs are fractional."""
    budgets = np.linspace(0, compute_total_cost(study, scenario), MAX_CURVE_BUDGETS + 1)
    if all(cost.is_integer() for cost in scenario.get_costs(study).values()):
        budgets = budgets.round()
    return [budget for budget in np.unique(budgets).tolist() if budget > 0] or [0.0]


def solve_all(problems: Sequence[Problem], sweep_share: float = 1.0) -> list[Outcome]:
    """For problems that differ only in distances and budgets, within `sweep_share` of a sweep's work."""
    remaining_work, max_work = sweep_share * SWEEP_WORK, MAX_SOLVE_SHARE * SWEEP_WORK
    outcomes: list[Outcome] = []
    # A small budget needs far more transfers than a large one, so only budgets within a factor of two share a program.
    for _, group in groupby(problems, key=lambda problem: math.frexp(problem.scenario.budget)[1]):
        search = Search(similar := list(group))
        for problem in similar:
            limits = Limits(soft_work=remaining_work / (len(problems) - len(outcomes)), max_work=max_work)
            outcomes.append(search.solve(problem, limits))
            remaining_work -= limits.spent_work
    return outcomes


def list_choices(problems: Sequence[Problem], sweep_share: float = 1.0) -> np.ndarray:
    """(problems, items); nothing is chosen where there is no solution."""
    outcomes = zip(problems, solve_all(problems, sweep_share), strict=True)
    return np.array(
        [
            np.zeros_like(problem.required) if choice is None else problem.drop_idle_items(problem.break_ties(choice))
            for problem, (_, choice, _) in outcomes
        ]
    )


def map_sweeps[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """HiGHS releases the interpreter lock, so independent sweeps run in parallel, on one thread each."""
    with ThreadPoolExecutor(os.process_cpu_count(), initializer=limit_solver_threads) as executor:
        return list(executor.map(function, items))


def create_allocations(problems: Sequence[Problem], sweep_share: float = 1.0) -> list[Allocation]:
    """Those without a solution give no reason."""
    return [to_allocation(*pair) for pair in zip(problems, solve_all(problems, sweep_share), strict=True)]


def solve_grid(study: Study, scenario: Scenario, as_sources: bool = False) -> dict[tuple[float, int], Allocation]:
    """By budget and set size. With `as_sources`, only being a good source can get a state chosen."""
    return _solve_grid(study, _get_grid_scenario(scenario), as_sources)


def _get_grid_scenario(scenario: Scenario) -> Scenario:
    """With the fields that the grid ignores set to constants, as a cache key."""
    return scenario.replace(budget=0, max_sources=1, alternatives=0, time_limit_seconds=1)


@cache_per_study
def _solve_grid(study: Study, scenario: Scenario, as_sources: bool) -> dict[tuple[float, int], Allocation]:
    distances, sizes = study.transfers["distance"].to_numpy(), list_grid_set_sizes(study)
    distances = equalize_difficulty(study, distances) if as_sources else distances
    budgets = list_grid_budgets(study, scenario)

    def solve_column(size: int) -> list[Allocation]:
        problem = build_problem(study, scenario.replace(max_sources=size)).with_distances(distances)
        return create_allocations(list(map(problem.with_budget, budgets)), 0.5 / len(sizes))

    columns = zip(sizes, map_sweeps(solve_column, sizes), strict=True)
    return {(budget, size): cell for size, column in columns for budget, cell in zip(budgets, column, strict=True)}


def describe_grid_caveat(study: Study, scenario: Scenario) -> str:
    """What precedes an answer about the grid, with a trailing space; empty where its choices beat random ones."""
    verdicts = _compare_grid_with_random(study, _get_grid_scenario(scenario))
    if "not tested" in verdicts.values():
        return "This study cannot tell these choices from random ones: its noise is unknown. "
    unit = " minutes" * scenario.in_minutes
    budgets = [f"{budget:g}{unit}" for budget, verdict in verdicts.items() if verdict == "cannot tell"]
    if not budgets:
        return ""
    size = get_default_set_size(study)
    return f"This study cannot tell its choice from a random one at a budget of {' or '.join(budgets)} (K = {size}). "


@cache_per_study
def _compare_grid_with_random(study: Study, scenario: Scenario) -> dict[float, Verdict | None]:
    size, solutions = get_default_set_size(study), solve_grid(study, scenario)
    base = build_problem(study, scenario.replace(max_sources=size))
    budgets = [
        budget for budget in list_grid_budgets(study, scenario) if solutions[budget, size].status != "infeasible"
    ]
    return {budget: compare_with_random(base.with_budget(budget)) for budget in budgets}


def count_allocations(study: Study, allocations: Iterable[Allocation]) -> pd.Series:
    """Eq. 11: in how many of the solutions each state is supervised."""
    counts = Counter(state for allocation in allocations for state in allocation.supervised)
    return pd.Series({state: counts[state] for state in study.state_names})


def equalize_difficulty(study: Study, distances: np.ndarray) -> np.ndarray:
    """Shift each target's `distances`, which are (..., transfers), so that all targets have the same mean.

    Supervising a state removes its own distance from Eq. 8, so the program favours states that are hard to reach.
    """
    counts = study.transfers.groupby("target").size().to_numpy()  # its rows are sorted by target
    means = np.add.reduceat(distances, counts.cumsum() - counts, axis=-1) / counts
    return distances - means.repeat(counts, axis=-1) + distances.mean(axis=-1, keepdims=True)
