"""Affinities and what is derived from them: Eq. 6, 9 and 10."""

import numpy as np
import pandas as pd

from taskonomy_core.caching import cache_per_study
from taskonomy_core.study import Study

# Distances that differ by less than this share of their size differ by rounding alone.
ROUNDING = 1e-12


@cache_per_study
def compute_affinities(study: Study) -> pd.DataFrame:
    study.require_learned()
    return study.transfers.assign(affinity=standardize_distances(study.transfers))


def standardize_distances(transfers: pd.DataFrame) -> pd.Series:
    """Eq. 6: each distance standardised within its target and set size, higher being better.

    Where those distances do not vary, as with a single set, every affinity is 0.
    """
    groups = transfers.groupby(["target", "size"])["distance"]
    mean, spread = groups.transform("mean"), groups.transform("std", ddof=0)
    return ((mean - transfers["distance"]) / spread).where(spread > ROUNDING * mean.abs(), 0.0)


@cache_per_study
def compute_single_source_matrix(study: Study, column: str = "affinity") -> pd.DataFrame:
    """Rows are targets and columns are sources, over all states; NaN where nothing was measured."""
    singles = compute_affinities(study).query("size == 1")
    singles = singles.assign(source=[sources[0] for sources in singles["sources"]])
    matrix = singles.pivot(index="target", columns="source", values=column)
    return matrix.reindex(index=study.state_names, columns=study.state_names).astype(float)


def compute_outgoing_affinity(study: Study) -> pd.Series:
    """Eq. 10: each source's mean affinity over the targets it was tried on."""
    return compute_single_source_matrix(study).mean(axis=0)


def compute_incoming_distance(study: Study) -> pd.Series:
    """How hard each target is to reach. Eq. 10 turned round would say nothing: a row of affinities averages 0."""
    return compute_single_source_matrix(study, "distance").mean(axis=1)


@cache_per_study
def compute_pairwise_predictions(study: Study) -> pd.DataFrame:
    """`affinities` with Eq. 9, the mean of the members' own distances; NaN if a member was never tried alone."""
    table = compute_affinities(study)
    pairs = list(zip(table["target"], table["sources"], strict=True))
    measured = dict(zip(pairs, table["distance"], strict=True))
    predicted = [sum(measured.get((t, (source,)), np.nan) for source in sources) / len(sources) for t, sources in pairs]
    return table.assign(predicted=predicted)
