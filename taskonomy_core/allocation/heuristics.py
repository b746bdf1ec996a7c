"""Good choices without a solver: filling the budget in some order, the greedy order, and local search."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from taskonomy_core.allocation.limits import Limits
from taskonomy_core.allocation.problem import BUDGET_TOLERANCE, Problem


def fill_budget(problem: Problem, orders: np.ndarray) -> np.ndarray:
    """(orders, items): the required items, then each item of an order in turn if it still fits."""
    optional_costs = np.where(problem.allowed & ~problem.required, problem.costs, np.inf)
    remaining = np.full(len(orders), problem.capacity - problem.compute_cost(problem.required))
    chosen, rows = np.tile(problem.required, (len(orders), 1)), np.arange(len(orders))
    min_cost = optional_costs.min()
    for items in orders.T:
        if remaining.max() < min_cost:
            break
        fits = optional_costs[items] <= remaining
        chosen[rows, items] |= fits
        remaining -= fits * problem.costs[items]
    return chosen


class GreedyState:
    """What each item would save when added to a growing choice, for problems that differ only in their distances.

    The problems are stacked as independent blocks of items and of targets, so one step serves them all.
    """

    def __init__(self, problems: Sequence[Problem]) -> None:
        first, blocks = problems[0], np.arange(len(problems))[:, None]
        item_count, target_count = len(first.costs), len(first.targets)
        targets, items = first.cover_targets, first.cover_items
        self._shape, self._costs = (len(problems), item_count, target_count), first.costs.clip(BUDGET_TOLERANCE)
        self._targets = (targets + blocks * target_count).ravel()
        self._items = (items[:, None] + blocks * item_count).reshape(len(items), -1)
        penalties = np.array([problem.cover_penalties for problem in problems])
        self._penalties = penalties.ravel()
        # An uncovered target costs more than any other saving, so covering comes first.
        self._assigned_penalties = (item_count * np.abs(penalties).max(axis=1, initial=0) + 1).repeat(target_count)

    def compute_rates(self, chosen: np.ndarray) -> np.ndarray:
        """(problems, items): the saving per unit of cost. `chosen` has that shape, and grows from call to call."""
        is_missing = ~chosen.ravel()[self._items]
        is_available = ~is_missing.any(axis=0)
        np.minimum.at(self._assigned_penalties, self._targets[is_available], self._penalties[is_available])
        kept = np.flatnonzero(self._penalties < self._assigned_penalties[self._targets])
        self._targets, self._penalties = self._targets[kept], self._penalties[kept]
        self._items, is_missing = self._items.take(kept, axis=1), is_missing.take(kept, axis=1)
        last_missing = (is_missing * self._items).max(axis=0)
        lacks_one = (~is_missing | (self._items == last_missing)).all(axis=0)
        targets, savings, target_count = self._targets[lacks_one], np.zeros(self._shape), self._shape[2]
        np.maximum.at(
            savings.ravel(),
            last_missing[lacks_one] * target_count + targets % target_count,
            self._assigned_penalties[targets] - self._penalties[lacks_one],
        )
        return savings.sum(axis=2) / self._costs


def order_greedily(*problems: Problem) -> np.ndarray:
    """(problems, items). Next is always the item that lowers the objective most for its cost."""
    state, first, rows = GreedyState(problems), problems[0], np.arange(len(problems))
    priorities = np.select([first.required, ~first.allowed], [np.inf, -1e300])
    chosen, orders = np.zeros((len(problems), len(first.costs)), bool), []
    for _ in first.costs:
        orders.append(np.where(chosen, -np.inf, state.compute_rates(chosen) + priorities).argmax(axis=1))
        chosen[rows, orders[-1]] = True
    return np.transpose(orders)


def improve_by_swaps(problem: Problem, choice: np.ndarray, limits: Limits) -> np.ndarray:
    """Replace one item at a time by the best that then fit, until no swap helps or the deadline passes."""
    objective, items = problem.compute_objective(choice), np.arange(len(choice))
    while limits.remaining_seconds and len(removable := np.flatnonzero(choice & ~problem.required)):
        # A transfer matters only if it beats what its target would pay after some removal.
        removals = choice & (items != removable[:, None])
        max_penalties = problem.get_assigned_penalties(removals, problem.assign(removals)).max(axis=0)
        pruned = problem.select_transfers(problem.penalties <= max_penalties[problem.edge_targets])
        previous_objective = objective
        for item in removable:
            if not limits.remaining_seconds:
                break
            reduced = choice & (items != item)
            orders = (-GreedyState([pruned]).compute_rates(reduced[None])).argsort(kind="stable")
            candidate = fill_budget(replace(pruned, required=reduced), orders)[0]
            if (candidate_objective := pruned.compute_objective(candidate)) < objective:
                choice, objective = candidate, candidate_objective
        if objective == previous_objective:
            break
        objective = problem.compute_objective(choice)
    return choice
