"""A program through PuLP on HiGHS's integer solver, for those that plain branching does not settle."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
lazy import pulp  # it loads every solver interface that it has

from taskonomy_core.allocation.limits import Limits
from taskonomy_core.allocation.problem import BUDGET_TOLERANCE, Problem
from taskonomy_core.allocation.program import Objective, Outcome, Program, get_scale
from taskonomy_core.errors import SolverError

# Terms below this share of the largest, as beside a 1e12 for "impossible", are minimized again on a scale of their own.
MIN_RESOLVED_SHARE = 1e-5

MAX_SWEEP_NODES = 100  # the integer solver has no iteration limit

# Second-best solutions are often within 1e-4 of the best, so the default gap would give wrong answers.
EXACT: dict[str, Any] = {"gapRel": 0, "gapAbs": 0, "mip_feasibility_tolerance": BUDGET_TOLERANCE}

# The relaxation is nearly integral, and plain branching ends before these would have paid.
PLAIN_BRANCHING: dict[str, Any] = {
    "mip_heuristic_effort": 0.0,
    "mip_heuristic_run_feasibility_jump": False,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_root_reduced_cost": False,
    "mip_allow_restart": False,
    "mip_pscost_minreliable": 0,
    "mip_detect_symmetry": False,
    "presolve": "off",
}


def is_well_scaled(problem: Problem) -> bool:
    magnitudes = np.abs(problem.weights[problem.edge_targets] * problem.distances)
    return not ((magnitudes > 0) & (magnitudes < MIN_RESOLVED_SHARE * magnitudes.max(initial=0))).any()


def solve_integer_program(program: Program, objective: Objective, budget: float, limits: Limits) -> Outcome:
    """Minimize all terms; then, with the total of the large ones held, the terms that were too small to count."""
    model = pulp.LpProblem("allocation", pulp.LpMinimize)
    variables = [
        model.add_variable(f"x{column:08d}", lower, upper, "Integer" if column < program.item_count else "Continuous")
        for column, (lower, upper) in enumerate(zip(program.lower_bounds, objective.upper_bounds, strict=True))
    ]

    def combine(columns: np.ndarray, values: np.ndarray) -> pulp.LpAffineExpression:
        return pulp.LpAffineExpression.from_list(
            [(variables[c], v) for c, v in zip(columns, values.tolist(), strict=True)]
        )

    def minimize(costs: np.ndarray) -> Outcome:
        scale = get_scale(costs)
        model.setObjective(combine(np.arange(len(costs)), scale * costs))
        return _run_solver(model, variables[: program.item_count], scale, limits)

    matrix, costs, fixed_total = program.matrix, objective.costs, 0.0
    for row, (start, stop) in enumerate(pairwise(matrix.indptr)):
        terms = combine(matrix.indices[start:stop], matrix.data[start:stop])
        if math.isfinite(upper := budget if row == program.BUDGET_ROW else program.row_upper[row]) and stop > start:
            model.addConstraint(terms == upper if program.row_lower[row] == upper else terms <= upper)
    outcome = minimize(costs)
    while outcome.status == "optimal":
        largest = np.abs(costs).max(initial=0)
        large = np.flatnonzero(np.abs(costs) >= MIN_RESOLVED_SHARE * largest)
        if not np.delete(costs, large).any():
            break
        total = math.fsum(costs[column] * round(variables[column].valueOrDefault(), 8) for column in large)
        model.addConstraint(combine(large, costs[large] / largest) <= total / largest + 1e-8)
        fixed_total, costs = fixed_total + total, np.where(np.abs(costs) < MIN_RESOLVED_SHARE * largest, costs, 0)
        if (refined := minimize(costs)).status != "optimal":
            return outcome._replace(status="feasible")
        outcome = refined._replace(lower_bound=fixed_total + refined.lower_bound)
    return outcome


def _run_solver(model: pulp.LpProblem, items: list[pulp.LpVariable], scale: float, limits: Limits) -> Outcome:
    stop: dict[str, Any] = (
        {"mip_max_nodes": MAX_SWEEP_NODES} if limits.limits_work else {"timeLimit": limits.remaining_seconds}
    )
    try:
        solved = model.solve(pulp.HiGHS(msg=False, **stop, **EXACT, **PLAIN_BRANCHING))
    except pulp.PulpError as error:
        raise SolverError(f"The solver failed ({error!r}).") from error
    if solved.status == pulp.LpSolveStatus.Infeasible:
        return Outcome("infeasible", None, math.inf)
    if not solved.has_solution and solved.status not in (
        pulp.LpSolveStatus.TimeLimit,
        pulp.LpSolveStatus.SolutionLimit,
    ):
        raise SolverError(f"The solver stopped without an answer ({solved.status.name}).")
    return Outcome(
        "optimal" if solved.status == pulp.LpSolveStatus.Optimal else "feasible",
        np.array([item.valueOrDefault() > 0.5 for item in items]) if solved.has_solution else None,
        -math.inf if solved.best_bound is None else solved.best_bound / scale,
    )
