"""What each source adds: exact Shapley values and pair interactions within each target's pool."""

from itertools import combinations
from math import factorial

import numpy as np
import pandas as pd

from taskonomy_core.caching import cache_per_study
from taskonomy_core.errors import UnavailableError
from taskonomy_core.loading import resolve_study_arguments
from taskonomy_core.noise.estimates import Estimates, find_discoveries
from taskonomy_core.noise.measurements import get_transfer_estimates
from taskonomy_core.study import Study

MAX_POOL_SIZE = 10


@resolve_study_arguments
@cache_per_study
def contributions(study: Study) -> pd.DataFrame:
    """Return what each source adds within its target's pool.

    Values are distance saved, so higher is better. The empty set is worth the target's average single source.

    Parameters
    ----------
    study : Study

    Returns
    -------
    pandas.DataFrame
        A row per pool member (its Shapley value) and per pair (their Shapley interaction): target, sources, size,
        value, its 95% interval low and high, p and distinct.
    """
    estimates = get_transfer_estimates(study)
    tables = [
        table.assign(target=target)
        for target, rows in study.transfers.groupby("target", sort=False)
        if (table := _compute_for_target(rows["sources"].tolist(), estimates.take(rows.index.to_numpy()))) is not None
    ]
    if not tables:
        raise UnavailableError("No target has every subset of a pool of two or more sources measured.")
    table = pd.concat(tables, ignore_index=True)
    table["distinct"] = pd.concat([find_discoveries(family) for _, family in table.groupby("size")["p"]])
    return table[["target", "sources", "size", "value", "low", "high", "p", "distinct"]]


def _compute_for_target(sets: list[tuple[str, ...]], distances: Estimates) -> pd.DataFrame | None:
    pool = sorted({source for sources in sets if len(sources) > 1 for source in sources})
    inside = [set(sources) <= set(pool) for sources in sets]
    if not 2 <= len(pool) <= MAX_POOL_SIZE or sum(inside) < 2 ** len(pool) - 1:
        return None
    groups = [*combinations(pool, 1), *combinations(pool, 2)]
    single = np.array([len(sources) == 1 for sources in sets])
    weights = (
        np.array([[compute_shapley_weight(group, sources, len(pool)) for sources in sets] for group in groups]) * inside
    )
    weights += np.outer([compute_shapley_weight(group, (), len(pool)) for group in groups], single / single.sum())
    return distances.combine(-weights).to_frame().assign(sources=pd.Series(groups), size=list(map(len, groups)))


def compute_shapley_weight(group: tuple[str, ...], coalition: tuple[str, ...], players: int) -> float:
    """How much a coalition's worth counts in the interaction index of a group; for one player, its Shapley value."""
    present = len(set(group) & set(coalition))
    others, free = len(coalition) - present, players - len(group)
    if others > free:
        return 0.0
    return (-1) ** (len(group) - present) * factorial(others) * factorial(free - others) / factorial(free + 1)
