"""Simpler ways to choose, to compare the optimum with. Each gives orders in which it would take the items."""

from itertools import pairwise

import numpy as np

from taskonomy_core.affinity import standardize_distances
from taskonomy_core.allocation.problem import BUDGET_TOLERANCE, Problem

RANDOM = "Random"
RANDOM_DRAWS = 200
CHUNK_TRANSFERS = 16


def fill_budget(problem: Problem, orders: np.ndarray) -> np.ndarray:
    """(orders, items): the required items, then each item of an order in turn if it still fits."""
    chosen = np.tile(problem.required, (len(orders), 1))
    remaining = problem.scenario.budget * (1 + BUDGET_TOLERANCE) - chosen @ problem.costs
    rows = np.arange(len(orders))
    for items in orders.T:
        fits = problem.allowed[items] & ~chosen[rows, items] & (problem.costs[items] <= remaining)
        chosen[rows, items] |= fits
        remaining -= fits * problem.costs[items]
    return chosen


def assign_choices(problem: Problem, choices: np.ndarray) -> np.ndarray:
    """(choices, targets): `Problem.assign` for each row of `choices`. Transfers are tried until all rows are served."""
    by_item, assigned = np.ascontiguousarray(choices.T), np.full((len(problem.targets), len(choices)), -1)
    order = np.lexsort([problem.distances, problem.edge_targets])
    bounds = np.searchsorted(problem.edge_targets, range(len(problem.targets) + 1))
    for row, item, (start, stop) in zip(assigned, problem.target_items, pairwise(bounds), strict=True):
        waiting = np.flatnonzero(~by_item[item])
        while start < stop and len(waiting):
            edges = order[start : min(start + CHUNK_TRANSFERS, stop)]
            available = by_item[problem.edge_items[edges]].take(waiting, axis=2).all(axis=1)
            served = available.any(axis=0)
            row[waiting[served]] = edges[available.argmax(axis=0)[served]]
            waiting, start = waiting[~served], start + CHUNK_TRANSFERS
    return assigned.T


def compute_objectives(problem: Problem, choices: np.ndarray, scored_by: Problem) -> np.ndarray:
    """`Problem.compute_objective` for each row of `choices`."""
    return sum_penalties(scored_by, choices, assign_choices(problem, choices))


def sum_penalties(problem: Problem, choices: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """By row of `choices`, for the `edges` of `assign_choices`. Infinite where a target is left uncovered."""
    return np.where(choices[:, problem.target_items], 0, np.append(problem.penalties, np.inf)[edges]).sum(axis=1)


def draw_random_orders(problem: Problem) -> np.ndarray:
    return np.random.default_rng(0).random((RANDOM_DRAWS, len(problem.costs))).argsort(axis=1)


def list_orders(problem: Problem) -> dict[str, np.ndarray]:
    """By policy: (orders, items)."""
    orders = {"Greedy coverage": order_greedily(problem)[None]}
    if problem.scenario.in_minutes:
        name = "Shortest tasks" if problem.scenario.chooses_tasks(problem.study) else "Shortest states"
        orders[name] = problem.costs.argsort(kind="stable")[None]
    else:
        strongest, paradigms = _order_by_outgoing_affinity(problem), problem.study.states["paradigm"]
        orders["Best single sources"] = strongest[None]
        if paradigms.nunique() > 1:
            ranked = paradigms.iloc[problem.state_items.argsort()[strongest]]
            orders["One per paradigm"] = strongest[ranked.groupby(ranked).cumcount().to_numpy().argsort(kind="stable")][
                None
            ]
    return orders | {RANDOM: draw_random_orders(problem)}


def _order_by_outgoing_affinity(problem: Problem) -> np.ndarray:
    """Eq. 10. Where only larger sets may be used, a state's mean over the smallest sets that hold it."""
    table = problem.study.transfers.iloc[problem.rows].assign(distance=problem.distances)
    table = table[table["size"] == table["size"].min()]
    strength = (
        table.assign(affinity=standardize_distances(table)).explode("sources").groupby("sources")["affinity"].mean()
    )
    by_state = (-strength.reindex(problem.study.state_names).fillna(-np.inf).to_numpy()).argsort(kind="stable")
    return problem.state_items[by_state]


def order_greedily(problem: Problem) -> np.ndarray:
    """Next is always the item that lowers the total most for its cost. Covering a target comes before all else."""
    item_count, target_count = len(problem.costs), len(problem.targets)
    # Supervising a target is one more way to cover it, at no distance.
    targets = np.r_[np.arange(target_count), problem.edge_targets]
    penalties = np.r_[np.zeros(target_count), problem.penalties]
    members = np.vstack([problem.target_items[:, None].repeat(problem.edge_items.shape[1], axis=1), problem.edge_items])
    priority = np.select([problem.required, ~problem.allowed], [np.inf, -1e300])
    paid = np.full(target_count, item_count * np.abs(penalties).max(initial=0) + 1)
    chosen, order = np.zeros(item_count, bool), []
    for _ in range(item_count):
        missing = ~chosen[members]
        is_complete = ~missing.any(axis=1)
        np.minimum.at(paid, targets[is_complete], penalties[is_complete])
        useful = penalties < paid[targets]
        targets, penalties, members, missing = targets[useful], penalties[useful], members[useful], missing[useful]
        last = np.where(missing, members, -1).max(axis=1)
        completes = (~missing | (members == last[:, None])).all(axis=1)
        savings = np.zeros((item_count, target_count))
        np.maximum.at(savings, (last[completes], targets[completes]), (paid[targets] - penalties)[completes])
        order.append(
            np.where(chosen, -np.inf, savings.sum(axis=1) / problem.costs.clip(BUDGET_TOLERANCE) + priority).argmax()
        )
        chosen[order[-1]] = True
    return np.array(order)
