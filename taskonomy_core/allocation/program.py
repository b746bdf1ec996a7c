"""A tight equivalent of Eq. 8 as a sparse matrix, over some of a problem's transfers.

The columns are the items, the included transfers, and for each target a slack for all of its excluded transfers. The
slack needs no source and costs as little as the closest of them, so the program is a relaxation. One linking row
serves all of a target's transfers that need an item. With integer items the best assignment is integer too, so its
variables stay continuous.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
lazy from scipy import sparse

from taskonomy_core.allocation.problem import Problem
from taskonomy_core.allocation.result import Status

# HiGHS's tolerances are absolute, near 1e-7. At this scale they lie far below any difference between solutions.
MAX_COEFFICIENT = 1e5


class Outcome(NamedTuple):
    status: Status
    """With `feasible`, the search stopped early, and `choice` is None if it had found nothing."""
    choice: np.ndarray | None
    lower_bound: float


class Objective(NamedTuple):
    """What changes between problems that share a program. Both are by column."""

    costs: np.ndarray
    upper_bounds: np.ndarray


class Program:
    BUDGET_ROW = 0

    def __init__(self, problem: Problem, included: np.ndarray, forbidden: Sequence[np.ndarray] = ()) -> None:
        """`included` is a mask over the transfers. No choice in `forbidden` is feasible, even with idle items added."""
        self.included, self.item_count = included, len(problem.costs)
        edges, target_count = np.flatnonzero(included), len(problem.targets)
        edge_targets, targets = problem.edge_targets[edges], np.arange(target_count)
        pairs = np.unique(np.arange(len(edges))[:, None] * self.item_count + problem.edge_items[edges])
        pair_edges, pair_items = np.divmod(pairs, self.item_count)
        links, pair_links = np.unique(edge_targets[pair_edges] * self.item_count + pair_items, return_inverse=True)
        first_link, first_slack = 1 + target_count, self.item_count + len(edges)
        first_cut, items = first_link + len(links), np.arange(self.item_count)
        holds_target = np.isin(items, problem.target_items)
        entries: list[tuple[Any, Any, Any]] = [
            (self.BUDGET_ROW, items, problem.costs),
            (1 + targets, problem.target_items, 1),
            (1 + edge_targets, self.item_count + np.arange(len(edges)), 1),
            (1 + targets, first_slack + targets, 1),
            (first_link + pair_links, self.item_count + pair_edges, 1),
            (first_link + np.arange(len(links)), links % self.item_count, -1),
            *(
                (first_cut + index, items, np.where(choice, 1, -1 * holds_target))
                for index, choice in enumerate(forbidden)
            ),
        ]
        rows, columns, values = map(
            np.concatenate, zip(*(np.broadcast_arrays(*entry) for entry in entries), strict=True)
        )
        self.matrix = sparse.csr_array(
            (values, (rows, columns)), (first_cut + len(forbidden), first_slack + target_count)
        )
        self.matrix.eliminate_zeros()
        self.row_upper = np.r_[math.inf, np.ones(target_count), np.zeros(len(links)), [c.sum() - 1 for c in forbidden]]
        self.row_lower = np.r_[-math.inf, np.ones(target_count), np.full(len(links) + len(forbidden), -math.inf)]
        self.lower_bounds = np.r_[problem.required, np.zeros(len(edges) + target_count)]

    def create_objective(self, problem: Problem, excluded_edge_bounds: np.ndarray) -> Objective:
        """`excluded_edge_bounds` is by target, and infinite where no transfer is excluded."""
        has_slack, penalties = np.isfinite(excluded_edge_bounds), problem.penalties[self.included]
        costs = np.r_[np.zeros(self.item_count), penalties, np.where(has_slack, excluded_edge_bounds, 0)]
        return Objective(costs, np.r_[problem.allowed, np.ones(len(penalties)), has_slack])


def get_scale(costs: np.ndarray) -> float:
    return MAX_COEFFICIENT / (float(np.abs(costs).max(initial=0)) or 1.0)
