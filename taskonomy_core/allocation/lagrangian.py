"""A Lagrangian bound on Eq. 8, and the items and transfers that it rules out, for tables whose program is large.

Dualize "each target t is covered once" with a multiplier m[t]. A cover (a transfer, or the target's supervision) with
k items and penalty c then gains m[t] - c, which is shared equally among its items. With

    prices[t, i] = max(0, the largest (m[t] - c) / k among the covers of t that need item i),

each cover has c >= m[t] - the sum of its items' prices. So no choice has an objective below sum(m) less the best
knapsack of the items' total prices. That holds for any m, and subgradient ascent only tightens it.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from taskonomy_core.allocation.heuristics import fill_budget, improve_by_swaps, order_greedily
from taskonomy_core.allocation.limits import Limits
from taskonomy_core.allocation.problem import Problem

MAX_ITERATIONS = 1000
STALL_ITERATIONS = 20  # without a better bound, after which the step is halved
MIN_STEP_FACTOR = 1e-3
DIRECTION_WEIGHT = 0.2  # of the newest subgradient in the running mean, which damps zigzags
ROUNDING_TOLERANCE = 1e-9  # as a share of the sum of the multipliers' magnitudes


class Reduction(NamedTuple):
    problem: Problem
    """With fewer allowed items and transfers. It keeps every optimal choice with its assignments, and `incumbent`."""
    incumbent: np.ndarray
    lower_bound: float


class DualSolution(NamedTuple):
    bound: float
    multipliers: np.ndarray
    """By target."""
    prices: np.ndarray
    """(targets, items)"""
    subgradient: np.ndarray
    """By target."""
    item_shares: np.ndarray
    reduced_costs: np.ndarray
    """These two are by item. A positive reduced cost adds to `bound` if its item is chosen; a negative one, if not."""


class LagrangianDual:
    def __init__(self, problem: Problem) -> None:
        self._problem, items = problem, np.sort(problem.cover_items, axis=0)
        is_distinct = np.diff(items, axis=0, prepend=-1) > 0
        # One entry for each distinct item of each cover.
        self._items, self._covers = items[is_distinct], is_distinct.nonzero()[1]
        self._targets, self._penalties = problem.cover_targets[self._covers], problem.cover_penalties[self._covers]
        self._shares = 1 / is_distinct.sum(axis=0)[self._covers]

    def evaluate(self, multipliers: np.ndarray) -> DualSolution:
        problem = self._problem
        entries = np.flatnonzero(multipliers[self._targets] > self._penalties)
        targets, shares = self._targets[entries], self._shares[entries]
        cells = targets * len(problem.costs) + self._items[entries]
        gains = (multipliers[targets] - self._penalties[entries]) * shares
        prices, slopes = np.zeros((2, len(multipliers), len(problem.costs)))
        np.maximum.at(prices.ravel(), cells, gains)
        is_binding = gains == prices.ravel()[cells]
        slopes.ravel()[cells[is_binding]] = shares[is_binding]
        savings = prices.sum(axis=0)
        item_shares, marginal_rate = problem.solve_knapsack(savings)
        bound = math.fsum(multipliers) - float(savings @ item_shares)
        reduced_costs = marginal_rate * problem.costs - savings
        return DualSolution(bound, multipliers, prices, 1 - slopes @ item_shares, item_shares, reduced_costs)

    def maximize(self, multipliers: np.ndarray, upper_bound: float, limits: Limits) -> tuple[DualSolution, np.ndarray]:
        """The best solution, and a running mean of the item shares. Polyak's steps aim at `upper_bound`."""
        best = solution = self.evaluate(multipliers)
        direction, mean_shares, step_factor, stall_count = best.subgradient, best.item_shares, 1.0, 0
        for _ in range(MAX_ITERATIONS):
            squared_norm, gap = float(direction @ direction), upper_bound - best.bound
            if gap <= 0 or not squared_norm or step_factor < MIN_STEP_FACTOR or not limits.remaining_seconds:
                break
            solution = self.evaluate(solution.multipliers + step_factor * gap / max(squared_norm, 1) * direction)
            direction = direction + DIRECTION_WEIGHT * (solution.subgradient - direction)
            mean_shares = mean_shares + (solution.item_shares - mean_shares) / STALL_ITERATIONS
            best, stall_count = (solution, 0) if solution.bound > best.bound else (best, stall_count + 1)
            if stall_count == STALL_ITERATIONS:
                solution, step_factor, stall_count = best, step_factor / 2, 0
        return best, mean_shares

    def restrict(self, solution: DualSolution, upper_bound: float) -> Problem:
        """Reduced-cost fixing: without the items and transfers whose use would lift the bound above `upper_bound`."""
        problem = self._problem
        slack = upper_bound - solution.bound + ROUNDING_TOLERANCE * float(np.abs(solution.multipliers).sum())
        item_costs = np.where(problem.required, 0, solution.reduced_costs.clip(0))
        member_costs = solution.prices[self._targets, self._items] + item_costs[self._items]
        cover_costs = problem.cover_penalties - solution.multipliers[problem.cover_targets]
        cover_costs += np.bincount(self._covers, member_costs)
        allowed = problem.allowed & (item_costs <= slack)
        is_kept = (cover_costs[: len(problem.rows)] <= slack) & allowed[problem.edge_items].all(axis=1)
        required = problem.required | (allowed & (-solution.reduced_costs > slack))
        return replace(problem.select_transfers(is_kept), allowed=allowed, required=required)


def reduce_problem(problem: Problem, limits: Limits) -> Reduction | None:
    """None where local search finds no feasible choice, since the bound then rules nothing out."""
    incumbent = improve_by_swaps(problem, fill_budget(problem, order_greedily(problem))[0], limits)
    if not problem.is_affordable(incumbent) or not math.isfinite(objective := problem.compute_objective(incumbent)):
        return None
    dual = LagrangianDual(problem)
    multipliers = np.nan_to_num(problem.minimize_by_target(problem.penalties), posinf=0)
    solution, mean_shares = dual.maximize(multipliers, objective, limits)
    rounded = improve_by_swaps(problem, fill_budget(problem, (-mean_shares).argsort(kind="stable")[None])[0], limits)
    incumbent = min(incumbent, rounded, key=problem.compute_objective)
    return Reduction(dual.restrict(solution, problem.compute_objective(incumbent)), incumbent, solution.bound)
