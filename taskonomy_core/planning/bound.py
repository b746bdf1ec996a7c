"""A proven upper bound on the objective of any protocol, where there are too many to enumerate.

Write the noise as D_N + S_N, with D_N block-diagonal by task and S_N positive semidefinite. No task has more than R
runs, so S_N averages down to no less than S_N / R. Split stable + S_N / R into D_U + S in the same way. The objective
is then at most tr(T' (S + P^-1)^-1 T), where task t's block of P is (D_U + D_N / runs)^-1. That is concave in P, so
interpolating each block between run counts gives a concave relaxation, whose tangent plane at any point is a bound.
Branching on run counts tightens it.
"""

import heapq
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy import linalg

from taskonomy_core.planning.search import ProtocolSearch
from taskonomy_core.planning.space import ProtocolSpace

TARGET_GAP = 0.009
MAX_SOLVES = 1000
MAX_WORK = 3e9  # solves times the cube of the feature count
MAX_NODE_SOLVES = 30
EXTRACTION_STEPS = 12


class Node(NamedTuple):
    """Run k + 1 of task t is scanned to the extent `weights[t, k]`, which lies within `lower` and `upper`."""

    lower: np.ndarray
    upper: np.ndarray
    weights: np.ndarray


class CovarianceSplit(NamedTuple):
    """The part of the relaxation that does not depend on the minutes."""

    shared: np.ndarray
    """S"""
    increments: np.ndarray
    """(runs, features, features): what each further run adds to P."""


def split_covariances(search: ProtocolSearch, run_count: int) -> CovarianceSplit:
    """For protocols with at most `run_count` runs of a task."""
    tasks, factor, noise = search.battery.feature_tasks, search.posterior.factor, search.posterior.covariances.noise
    same_task = tasks[:, None] == tasks
    own_noise = extract_block_diagonal(noise, same_task)
    shared = factor @ factor.T + (noise - own_noise) / run_count
    own_stable = extract_block_diagonal(shared, same_task)
    precisions = [np.linalg.inv(own_stable + own_noise / runs) for runs in range(1, run_count + 1)]
    return CovarianceSplit(shared - own_stable, np.diff(precisions, axis=0, prepend=0))


class Relaxation:
    def __init__(self, search: ProtocolSearch, space: ProtocolSpace, split: CovarianceSplit) -> None:
        self._tasks, self._targets = search.battery.feature_tasks, search.posterior.factor @ search.loadings.T
        self._shared, self._increments = split.shared, split.increments
        self._costs = space.run_minutes.repeat(len(split.increments))
        self._minutes = float(space.compute_remaining(0 * space.lower))
        self.solve_count = 0

    def evaluate(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        """The value and its gradient."""
        self.solve_count += 1
        precision = np.einsum("fk,kfg->fg", weights[self._tasks], self._increments)
        solved = np.linalg.solve(np.eye(len(precision)) + self._shared @ precision, self._targets)
        by_feature = np.einsum("kfg,fg->kf", self._increments, solved @ solved.T)
        gradient = np.transpose([np.bincount(self._tasks, row, len(weights)) for row in by_feature])
        return float(np.vdot(self._targets, precision @ solved)), gradient

    def maximize(self, node: Node, cutoff: float) -> tuple[float, np.ndarray]:
        """A bound and the last weights, by spectral projected gradients. It stops once the bound is below `cutoff`."""
        weights, bound, step = self._project(node.weights, node), np.inf, 0.0
        value, gradient = self.evaluate(weights)
        for _ in range(MAX_NODE_SOLVES):
            bound = min(bound, value + self._maximize_linear(gradient, node) - float(np.vdot(gradient, weights)))
            if bound <= cutoff or bound - value <= max(value - cutoff, 1e-4 * value) / 4:
                break
            moved = self._project(weights + (step or 0.3 / np.abs(gradient).max()) * gradient, node)
            value, new_gradient = self.evaluate(moved)
            curvature = float(np.vdot(moved - weights, gradient - new_gradient))
            step = float(np.square(moved - weights).sum()) / curvature if curvature > 0 else 0.0
            weights, gradient = moved, new_gradient
        return bound, weights

    def _maximize_linear(self, gradient: np.ndarray, node: Node) -> float:
        """A fractional knapsack."""
        free, gains = (node.upper - node.lower).ravel(), gradient.ravel().clip(0)
        order = (-gains / self._costs).argsort()
        spent, gained = (np.append(0, (free * part)[order].cumsum()) for part in (self._costs, gains))
        return float(
            np.vdot(gradient, node.lower) + np.interp(self._minutes - self._costs @ node.lower.ravel(), spent, gained)
        )

    def _project(self, weights: np.ndarray, node: Node) -> np.ndarray:
        """The nearest point within the node's limits that spends the minutes. They are piecewise linear in a shift."""
        values, lower, upper = weights.ravel(), node.lower.ravel(), node.upper.ravel()
        shifts = np.sort(np.concatenate([(limit - values) / self._costs for limit in (lower, upper)]))
        spent = np.minimum(np.maximum(values + shifts[:, None] * self._costs, lower), upper) @ self._costs
        shift = np.interp(self._minutes, spent, shifts)
        return (values + shift * self._costs).clip(lower, upper).reshape(weights.shape)


def compute_upper_bound(
    search: ProtocolSearch, space: ProtocolSpace, split: CovarianceSplit, protocol: np.ndarray
) -> float:
    """Best-first branching, until the bound is within `TARGET_GAP` of `protocol` or the work limit is reached."""
    relaxation, runs = Relaxation(search, space, split), np.arange(space.upper.max())
    cutoff = (1 + TARGET_GAP) * search.evaluate(protocol)
    max_solves = min(MAX_SOLVES, MAX_WORK / len(search.posterior.factor) ** 3)
    queue: list[tuple[float, int, Node]] = []
    serial_numbers = count()

    def add_node(node: Node, parent_bound: float) -> None:
        required = node.lower.sum(axis=1).astype(int)
        if space.compute_remaining(required) < 0:
            return
        if space.find_additions(required)[node.upper.sum(axis=1) > required].any():
            bound, weights = relaxation.maximize(node, cutoff)
        else:
            bound, weights, node = search.evaluate(required), node.lower, node._replace(upper=node.lower)
        heapq.heappush(queue, (-min(bound, parent_bound), next(serial_numbers), node._replace(weights=weights)))

    add_node(Node(*((runs < counts[:, None]).astype(float) for counts in (space.lower, space.upper, protocol))), np.inf)
    while -queue[0][0] > cutoff and relaxation.solve_count < max_solves:
        negative_bound, _, node = queue[0]
        if not (is_free := node.upper > node.lower).any():
            break
        heapq.heappop(queue)
        fractions = np.where(is_free, node.weights * (1 - node.weights) / (1 + runs), -1)
        task, run = np.unravel_index(fractions.argmax(), fractions.shape)
        lower, upper = node.lower.copy(), node.upper.copy()
        lower[task, : run + 1], upper[task, run:] = 1, 0
        add_node(node._replace(lower=lower), -negative_bound)
        add_node(node._replace(upper=upper), -negative_bound)
    return -queue[0][0]


def extract_block_diagonal(matrix: np.ndarray, same_block: np.ndarray) -> np.ndarray:
    """A large block-diagonal D that leaves `matrix` - D positive definite.

    Each step takes most of what can be taken of the blocks' conditional covariances in the remainder.
    """
    extracted = np.zeros_like(matrix)
    for _ in range(EXTRACTION_STEPS):
        precision = np.linalg.inv(matrix - extracted)
        precision = (precision + precision.T) / 2
        largest = linalg.eigh(precision, precision * same_block, eigvals_only=True)[-1]
        extracted += 0.5 / largest * np.linalg.inv(precision * same_block)
    return (extracted + extracted.T) / 2
