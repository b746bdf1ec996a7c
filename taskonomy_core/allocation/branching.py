"""Branch and bound on a program's linear relaxation, warm-started from node to node and from problem to problem.

The relaxation is nearly integral, so a few nodes usually give the proof. HiGHS's own integer solver first spends a
tenth of a second on cuts, and cannot reuse a basis.
"""

import math

import numpy as np
lazy import highspy

from taskonomy_core.allocation.heuristics import fill_budget
from taskonomy_core.allocation.limits import Limits
from taskonomy_core.allocation.problem import Problem
from taskonomy_core.allocation.program import Objective, Outcome, Program, get_scale

MAX_NODES = 1000
RUN_OVERHEAD_ITERATIONS = 20  # the fixed cost of one run of the simplex solver
INTEGRALITY_TOLERANCE = 1e-9
OBJECTIVE_TOLERANCE = 1e-7  # at the scale of `MAX_COEFFICIENT`


def limit_solver_threads() -> None:
    """Make every later solve on the calling thread, which must have run none yet, use no other thread.

    HiGHS keeps a scheduler for each calling thread. The first run sets its size, and later runs must leave `threads`
    at its default or repeat that size.
    """
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("threads", 1)
    highs.run()


class Relaxation:
    def __init__(self, program: Program) -> None:
        self._program, matrix = program, program.matrix
        self._columns = np.arange(matrix.shape[1], dtype=np.int32)
        self._highs = highs = highspy.Highs()
        for name, value in (("output_flag", False), ("presolve", "off"), ("simplex_dual_edge_weight_strategy", 1)):
            highs.setOptionValue(name, value)
        highs.addVars(matrix.shape[1], program.lower_bounds, np.ones(matrix.shape[1]))
        highs.addRows(
            matrix.shape[0],
            program.row_lower,
            program.row_upper,
            matrix.nnz,
            matrix.indptr,
            matrix.indices,
            matrix.data,
        )

    def solve(self, problem: Problem, objective: Objective, limits: Limits) -> Outcome:
        """Depth first. Only the root may run past `limits.soft_work`.

        If it stops early, the choice is the better of the best one found and the rounded root.
        """
        highs, program, scale = self._highs, self._program, get_scale(objective.costs)
        count, size, statuses = program.item_count, sum(program.matrix.shape), highspy.HighsModelStatus
        highs.changeColsCost(len(self._columns), self._columns, scale * objective.costs)
        highs.changeColsBounds(len(self._columns), self._columns, program.lower_bounds, objective.upper_bounds)
        highs.changeRowBounds(program.BUDGET_ROW, -math.inf, problem.scenario.budget)
        highs.setOptionValue("time_limit", highs.getRunTime() + limits.remaining_seconds)
        best, best_value, root = None, math.inf, None
        nodes = [(-math.inf, program.lower_bounds[:count], objective.upper_bounds[:count])]
        for _ in range(MAX_NODES):
            nodes = [node for node in nodes if node[0] < best_value - OBJECTIVE_TOLERANCE]
            if not nodes:
                return Outcome("infeasible" if best is None else "optimal", best, best_value / scale)
            if root is not None and limits.spent_work > limits.soft_work:
                break
            _, lower, upper = nodes[-1]
            highs.changeColsBounds(count, self._columns[:count], lower, upper)
            highs.setOptionValue("simplex_iteration_limit", int(min(limits.remaining_work / size, highspy.kHighsIInf)))
            highs.run()
            limits.spent_work += (highs.getInfo().simplex_iteration_count + RUN_OVERHEAD_ITERATIONS) * size
            status = highs.getModelStatus()
            if not limits.remaining_seconds or status not in (statuses.kOptimal, statuses.kInfeasible):
                break
            nodes.pop()
            if (
                status == statuses.kInfeasible
                or (value := highs.getObjectiveValue()) >= best_value - OBJECTIVE_TOLERANCE
            ):
                continue
            values = np.array(highs.getSolution().col_value[:count])
            root = values if root is None else root
            choice, fractions = values > 0.5, np.abs(values - values.round())
            if fractions.max() <= INTEGRALITY_TOLERANCE and problem.is_affordable(choice):
                best, best_value = choice, value
            elif (is_free := lower < upper).any():
                item = np.arange(count) == np.where(is_free, fractions, -1).argmax()
                nodes += [(value, lower, np.where(item, 0, upper)), (value, np.where(item, 1, lower), upper)]
        candidates = [] if best is None else [best]
        candidates += [] if root is None else [fill_budget(problem, (-root).argsort(kind="stable")[None])[0]]
        bound = min([best_value, *(node[0] for node in nodes)]) / scale
        return Outcome("feasible", min(candidates, key=problem.compute_objective, default=None), bound)
