"""Finding the optimum with only the transfers that matter.

A target is nearly always reached by one of its few closest transfers, so the program first gets only those and a
lower bound for the rest. An optimum in which no target pays only that bound is the true optimum. Otherwise those
targets get more of their transfers, and the program is solved again.
"""

import math
from collections.abc import Iterable
from functools import reduce

import numpy as np

from taskonomy_core.allocation.branching import Relaxation
from taskonomy_core.allocation.heuristics import fill_budget, order_greedily
from taskonomy_core.allocation.integer import is_well_scaled, solve_integer_program
from taskonomy_core.allocation.limits import Limits
from taskonomy_core.allocation.problem import Problem
from taskonomy_core.allocation.program import Outcome, Program
from taskonomy_core.errors import SolverError

PROOF_TOLERANCE = 1e-7  # between the solver's proven bound and our own sum, as a share of the largest term
EXPECTED_HITS = 2.0  # supervised items among a target's first single sources, were they chosen at random
MIN_INTEGER_SOLVER_SECONDS = 3.0


class Search:
    """Solves problems that differ only in their distances and budgets, on one program."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        """`problems` are those that will be solved. Others give the same answers, but more slowly."""
        self._included = reduce(np.logical_or, map(_select_initial_transfers, problems))
        self._forbidden: list[np.ndarray] = []
        self._program: Program | None = None

    @property
    def transfer_count(self) -> int:
        """Of those in the program."""
        return int(self._included.sum())

    def forbid(self, choice: np.ndarray) -> None:
        self._forbidden.append(choice)
        self._program = None

    def solve(self, problem: Problem, limits: Limits) -> Outcome:
        """Raises `SolverTimeoutError` if it finds no solution within `limits`."""
        relevant = find_undominated(problem)
        candidates, lower_bound, may_branch = [], problem.compute_lower_bound(), is_well_scaled(problem)
        while True:
            if not self._program:
                self._program = Program(problem, self._included, self._forbidden)
                self._relaxation = Relaxation(self._program)
            excluded_edge_bounds = problem.minimize_by_target(
                np.where(relevant & ~self._included, problem.penalties, np.inf)
            )
            objective = self._program.create_objective(problem, excluded_edge_bounds)
            if may_branch:
                status, choice, bound = self._relaxation.solve(problem, objective, limits)
            else:
                status, choice, bound = solve_integer_program(self._program, objective, problem.scenario.budget, limits)
            if status == "infeasible":
                return Outcome(status, None, math.inf)
            candidates += [] if choice is None else [choice]
            lower_bound = max(lower_bound, bound)
            if status == "feasible" or choice is None:
                if not may_branch or limits.limits_work or limits.remaining_seconds < MIN_INTEGER_SOLVER_SECONDS:
                    return self._choose_unproven(problem, candidates, lower_bound, limits)
                may_branch = False
            elif not self._include_more(problem, choice, relevant, excluded_edge_bounds):
                gap = problem.compute_objective(choice) - bound
                if not abs(gap) <= PROOF_TOLERANCE * (np.abs(objective.costs).max(initial=0) or 1):
                    raise SolverError(
                        f"The solver's proof is {gap:g} away from its own answer, so both were discarded."
                    )
                return Outcome(status, choice, bound)

    def _include_more(
        self, problem: Problem, choice: np.ndarray, relevant: np.ndarray, excluded_edge_bounds: np.ndarray
    ) -> bool:
        """Whether any target pays more than its bound. Such a target gets at least twice as many transfers."""
        assigned_penalties = problem.get_assigned_penalties(choice, problem.assign(choice))
        underestimated = np.flatnonzero(~choice[problem.target_items] & (assigned_penalties > excluded_edge_bounds))
        self._included = self._included.copy() if len(underestimated) else self._included
        for target in underestimated:
            is_incoming = problem.edge_targets == target
            edges = np.flatnonzero(is_incoming & relevant & ~self._included)
            edges = edges[problem.penalties[edges].argsort(kind="stable")]
            count = max(
                self._included[is_incoming].sum(), (problem.penalties[edges] <= assigned_penalties[target]).sum()
            )
            self._included[edges[:count]] = True
            self._program = None
        return bool(len(underestimated))

    def _choose_unproven(
        self, problem: Problem, candidates: list[np.ndarray], lower_bound: float, limits: Limits
    ) -> Outcome:
        """The greedy choice serves where the solver found nothing valid."""
        forbidden = {choice.tobytes() for choice in self._forbidden}

        def is_valid(choice: np.ndarray) -> bool:
            is_new = problem.drop_idle_items(choice).tobytes() not in forbidden
            return is_new and problem.is_affordable(choice) and math.isfinite(problem.compute_objective(choice))

        valid = list(filter(is_valid, candidates)) or list(
            filter(is_valid, fill_budget(problem, order_greedily(problem)))
        )
        if not valid:
            advice = "work limit. Use fewer constraints" if limits.limits_work else "time limit. Give it more time"
            raise SolverTimeoutError(f"The solver found no solution within its {advice}.")
        return Outcome("feasible", min(valid, key=problem.compute_objective), lower_bound)


class SolverTimeoutError(SolverError):
    """A limit was reached before any solution was found."""


def find_undominated(problem: Problem) -> np.ndarray:
    """Without the transfers that are no closer than one that needs only one of their items."""
    closest = np.full((len(problem.targets), len(problem.costs)), np.inf)
    single = problem.is_single
    np.minimum.at(closest, (problem.edge_targets[single], problem.edge_items[single, 0]), problem.distances[single])
    bounds = closest[problem.edge_targets[:, None], problem.edge_items].min(axis=1)
    return (problem.distances < bounds) | (single & (problem.distances == bounds))


def _select_initial_transfers(problem: Problem) -> np.ndarray:
    relevant, budget = find_undominated(problem), problem.scenario.budget
    closest = np.full((len(problem.targets), len(problem.costs) + 1), np.inf)
    single = problem.is_single & relevant
    closest[problem.edge_targets[single], problem.edge_items[single, 0]] = problem.distances[single]
    depth = int(
        min(EXPECTED_HITS * problem.costs[problem.allowed].sum() / budget if budget else math.inf, len(problem.costs))
    )
    return relevant & (problem.distances <= np.partition(closest, depth, axis=1)[problem.edge_targets, depth])
