"""Solving Eq. 8, and explaining when it has no solution."""

import math
import time
from dataclasses import replace
from itertools import compress
from typing import Unpack

import numpy as np

from taskonomy_core.allocation.chance import compare_with_random
from taskonomy_core.allocation.integer import solve_integer_program
from taskonomy_core.allocation.lagrangian import reduce_problem
from taskonomy_core.allocation.limits import Limits
from taskonomy_core.allocation.problem import Problem, build_problem
from taskonomy_core.allocation.program import Outcome, Program
from taskonomy_core.allocation.result import Allocation
from taskonomy_core.allocation.scenario import ScenarioOptions, create_scenario
from taskonomy_core.allocation.search import Search, SolverTimeoutError, find_undominated
from taskonomy_core.errors import SolverError, format_truncated_list
from taskonomy_core.loading import resolve_study_arguments
from taskonomy_core.study import Study

MIN_REDUCED_TRANSFERS = 2000  # in the first program; below it, the simplex solver is quicker than the reduction


@resolve_study_arguments
def allocate(
    study: Study,
    budget: float | None = None,
    max_sources: int | None = None,
    *,
    minutes: float | None = None,
    **options: Unpack[ScenarioOptions],
) -> Allocation:
    """Choose the training data of reconstruction models: the other states are reached at the least distance (Eq. 8).

    With `minutes`, `weights` or `costs`, the objective is the weighted total of each distance less that of the best
    model that the study has for the target at this set size, its own included. States and tasks go by name or label, in
    any letter case. For a scanning protocol for individual maps, use `plan_protocol`.

    Parameters
    ----------
    study : Study
    budget : float, optional
        How many states may be supervised or, with `costs`, their total cost.
    max_sources : int, optional
        The largest set of sources for one target. By default 1 or, with `minutes`, 2 where the study has sets.
    minutes : float, optional
        Minutes of training data per subject, in place of `budget`.
    **options
        Any of the following, by keyword.
    choose : {"tasks", "states"}, optional
        With `minutes`: whole tasks, the default where there are several, or single states, which share their task's
        minutes equally.
    task_minutes : dict of str to float, optional
        With `minutes`: overrides the scan times that the study records.
    exact : bool, default False
        Use sets of exactly `max_sources`.
    require, exclude : sequence of str, optional
        States or tasks that are always, or never, supervised.
    source_only : sequence of str, optional
        States or tasks that may be supervised, but need not be reached.
    weights : dict of str to float, optional
        Multiplies the excess distance of a state, or of a task's states.
    costs : dict of str to float, optional
        What a state takes from the budget, in place of 1 or of its share of its task's minutes.
    alternatives : int, default 0
        Also give this many next-best choices, up to 50.
    time_limit_seconds : float, default 30

    Returns
    -------
    Allocation
        That there is no solution is an answer too, with the status "infeasible".
    """
    return solve(build_problem(study, create_scenario(study, budget, max_sources, minutes, **options)))


def solve(problem: Problem) -> Allocation:
    limits, search = Limits(time.monotonic() + problem.scenario.time_limit_seconds), Search([problem])
    ranked: list[Allocation] = []
    while True:
        try:
            status, choice, _ = outcome = (
                search.solve(problem, limits) if ranked else _find_optimum(problem, search, limits)
            )
        except SolverTimeoutError:
            if not ranked:
                raise
            break
        if choice is None:
            break
        choice = choice if ranked else problem.break_ties(choice)
        ranked.append(_create_allocation(problem, outcome._replace(choice=choice)))
        if status != "optimal" or len(ranked) > problem.scenario.alternatives:
            break
        search.forbid(problem.drop_idle_items(choice))
    if not ranked:
        return _explain_infeasible(problem, limits)
    return replace(ranked[0], alternatives=ranked[1:], against_random=compare_with_random(problem))


def _find_optimum(problem: Problem, search: Search, limits: Limits) -> Outcome:
    """A large problem is reduced first, in at most half of the time. That can remove the next-best choices."""
    reduction_limits = Limits(limits.deadline - limits.remaining_seconds / 2)
    if search.transfer_count < MIN_REDUCED_TRANSFERS or not (reduction := reduce_problem(problem, reduction_limits)):
        return search.solve(problem, limits)
    try:
        status, choice, bound = outcome = Search([reduction.problem]).solve(reduction.problem, limits)
    except SolverTimeoutError:
        return Outcome("feasible", reduction.incumbent, reduction.lower_bound)
    if choice is None:
        raise SolverError("The solver found no solution to a problem that has one, so its answer was discarded.")
    if status == "optimal":
        return outcome
    best = min(reduction.incumbent, choice, key=problem.compute_objective)
    return Outcome(status, best, max(bound, reduction.lower_bound))


def to_allocation(problem: Problem, outcome: Outcome) -> Allocation:
    choice = None if outcome.choice is None else problem.break_ties(outcome.choice)
    return _create_allocation(problem, outcome._replace(choice=choice))


def _create_allocation(problem: Problem, outcome: Outcome) -> Allocation:
    status, choice, lower_bound = outcome
    if choice is None:
        return Allocation("infeasible")
    gap = 0.0 if status == "optimal" else max(problem.compute_objective(choice) - lower_bound, 0.0)
    return problem.create_allocation(choice, status, gap)


def _explain_infeasible(problem: Problem, limits: Limits) -> Allocation:
    scenario = problem.scenario
    sets, unit = (
        f"{'exactly' if scenario.exact else 'at most'} {scenario.max_sources} source(s)",
        " minutes" * scenario.in_minutes,
    )
    is_unreachable = ~problem.allowed[problem.target_items] & np.isinf(problem.minimize_by_target(problem.distances))
    if unreachable_targets := [problem.study.labels[target] for target in compress(problem.targets, is_unreachable)]:
        reason = (
            f"No budget works: {format_truncated_list(unreachable_targets)} may not be supervised, and no measured "
            f"transfer from {sets} that may be leads there. Exclude fewer states or allow other set sizes."
        )
        return Allocation("infeasible", reason=reason)
    if problem.is_affordable(problem.required):
        reason = f"A budget of {scenario.budget:g}{unit} cannot cover every state with measured transfers from {sets}."
    else:
        required_cost = problem.compute_cost(problem.required)
        reason = f"The required states alone take {required_cost:g} of a budget of {scenario.budget:g}{unit}."
    unweighted = replace(problem, distances=np.zeros_like(problem.distances))
    program = Program(unweighted, find_undominated(unweighted))
    objective = program.create_objective(unweighted, np.full(len(problem.targets), np.inf))
    objective.costs[:] = np.pad(problem.costs, (0, len(objective.costs) - len(problem.costs)))
    status, choice, _ = solve_integer_program(program, objective, math.inf, limits)
    if choice is None:
        return Allocation("infeasible", reason=reason)
    budget = problem.compute_cost(choice)
    if status == "optimal":
        return Allocation(
            "infeasible", reason=f"{reason} The smallest budget that works is {budget:g}{unit}.", smallest_budget=budget
        )
    return Allocation(
        "infeasible",
        reason=f"{reason} A budget of {budget:g}{unit} works; time ran out before a smaller one was ruled out.",
    )
