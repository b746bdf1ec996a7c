"""The model that a target's excess distance and extra error are measured against.

A set of sources can beat the target's own model by having seen more data. Measured against the own model, leaving that
target out would count as a gain, so the reference is the best model that the study has at the set size.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from taskonomy_core.caching import cache_per_study
from taskonomy_core.study import Study


class References(NamedTuple):
    """Both are by target."""

    rows: np.ndarray
    """The row in `Study.transfers`, or -1 for the target's own model."""
    distances: np.ndarray


def find_references(
    study: Study, targets: Sequence[str], distances: np.ndarray, max_sources: int, exact: bool
) -> References:
    """`distances` is row for row with `Study.transfers`. An own model that the study lacks has a distance of 0."""
    candidates = _list_candidate_rows(study, max_sources, exact)
    rows, best = np.full(len(targets), -1), np.array([study.own_distances.get(target, 0.0) for target in targets])
    for index, target in enumerate(targets):
        if (own_rows := candidates.get(target)) is not None:
            row = own_rows[distances[own_rows].argmin()]
            if distances[row] < best[index]:
                rows[index], best[index] = row, distances[row]
    return References(rows, best)


@cache_per_study
def _list_candidate_rows(study: Study, max_sources: int, exact: bool) -> dict[str, np.ndarray]:
    sizes = study.transfers["size"]
    candidates = study.transfers[sizes == max_sources if exact else sizes <= max_sources]
    return {str(target): rows.index.to_numpy() for target, rows in candidates.groupby("target")}
