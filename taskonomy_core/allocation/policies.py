"""Simpler ways to choose, to compare the optimum with. Each gives orders in which it would take the items."""

import numpy as np

from taskonomy_core.affinity import standardize_distances
from taskonomy_core.allocation.heuristics import order_greedily
from taskonomy_core.allocation.problem import Problem

RANDOM = "Random"
RANDOM_DRAWS = 200


def draw_random_orders(problem: Problem) -> np.ndarray:
    return np.random.default_rng(0).random((RANDOM_DRAWS, len(problem.costs))).argsort(axis=1)


def list_orders(problem: Problem) -> dict[str, np.ndarray]:
    """By policy: (orders, items)."""
    orders = {"Greedy coverage": order_greedily(problem)}
    if problem.scenario.in_minutes:
        name = "Shortest tasks" if problem.scenario.chooses_tasks(problem.study) else "Shortest states"
        orders[name] = problem.costs.argsort(kind="stable")[None]
    else:
        strongest, paradigms = _order_by_outgoing_affinity(problem), problem.study.states["paradigm"]
        orders["Best single sources"] = strongest[None]
        if paradigms.nunique() > 1:
            ranked = paradigms.iloc[problem.state_items.argsort()[strongest]]
            rank_in_paradigm = ranked.groupby(ranked).cumcount().to_numpy()
            orders["One per paradigm"] = strongest[None, rank_in_paradigm.argsort(kind="stable")]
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
