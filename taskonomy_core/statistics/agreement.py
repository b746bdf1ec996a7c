"""Agreement between repeats. They share training subjects, so it is no measure of replication."""

import math

import numpy as np
import pandas as pd

from taskonomy_core.affinity import standardize_distances
from taskonomy_core.caching import cache_per_study
from taskonomy_core.loading import resolve_study_arguments
from taskonomy_core.noise.measurements import (
    compute_measurements,
    describe_unknown_noise,
    is_noise_known,
    require_noise,
)
from taskonomy_core.statistics.uncertainty import intervals
from taskonomy_core.study import Study

TARGET_RELIABILITY = 0.9
MAX_SUGGESTED_SEEDS = 200
SINGLE_SOURCES, ALL_SETS = "Single sources", "All sets"
COLUMNS = ["transfers", "cells", "per_seed", "reliability", "more_seeds", "true_spread", "seed_noise", "distinct_share"]


@resolve_study_arguments
@cache_per_study
def reliability(study: Study) -> pd.DataFrame:
    """Return the agreement between repeats.

    Parameters
    ----------
    study : Study

    Returns
    -------
    pandas.DataFrame
        A row for single sources, for each set size and for all sets. per_seed is the mean Spearman correlation between
        two repeats' affinities, reliability its Spearman-Brown value for the mean of all repeats, and more_seeds how
        many more would reach 0.9. In units of distance, true_spread is the part of the differences within a target that
        repeats share, and seed_noise the rest.
    """
    require_noise(study)
    transfers = study.transfers
    by_seed = compute_measurements(study).by_seed[:, : len(transfers)]
    affinity = pd.DataFrame(
        {seed: standardize_distances(transfers.assign(distance=row)) for seed, row in enumerate(by_seed)}
    )
    distances = pd.DataFrame(by_seed.T)
    centred = distances - distances.groupby([transfers["target"], transfers["size"]]).transform("mean")
    sizes = transfers["size"].where(transfers.duplicated(["target", "size"], keep=False))
    families = {SINGLE_SOURCES: sizes == 1}
    families |= {f"Sets of {size:.0f}": sizes == size for size in sorted(sizes[sizes > 1].unique())}
    families[ALL_SETS] = sizes > 1
    distinct = intervals(study)["distinct"]
    rows = [
        (
            name,
            cells.sum(),
            *_compute_agreement(affinity[cells]),
            *_compute_spreads(centred[cells]),
            distinct[cells].mean(),
        )
        for name, cells in families.items()
        if cells.any()
    ]
    return pd.DataFrame(rows, columns=COLUMNS)


def _average_off_diagonal(matrix: pd.DataFrame) -> float:
    return float(np.nan_to_num(matrix.to_numpy()[np.triu_indices(len(matrix), 1)]).mean())


def _compute_agreement(affinity: pd.DataFrame) -> tuple[float, float, float]:
    per_seed, seeds = _average_off_diagonal(affinity.corr("spearman")), affinity.shape[1]
    if per_seed <= 0:
        return per_seed, 0.0, math.nan
    needed = math.ceil(TARGET_RELIABILITY * (1 - per_seed) / ((1 - TARGET_RELIABILITY) * per_seed) - 1e-9)
    return per_seed, seeds * per_seed / (1 + (seeds - 1) * per_seed), max(needed - seeds, 0)


def _compute_spreads(centred: pd.DataFrame) -> tuple[float, float]:
    shared = _average_off_diagonal(centred.T @ centred / len(centred))
    return math.sqrt(max(shared, 0)), math.sqrt(centred.var(axis=1).mean())


def get_reliability(study: Study, transfers: str) -> float:
    """NaN where unknown."""
    if not is_noise_known(study):
        return math.nan
    return reliability(study).set_index("transfers")["reliability"].get(transfers, math.nan)


def describe_reliability(study: Study) -> str:
    study.require_learned()
    if not is_noise_known(study):
        return describe_unknown_noise(study)
    rows = reliability(study).set_index("transfers").to_dict("index")
    parts = [
        f"{row['reliability']:.2f} for {text}{_describe_more_seeds(row['more_seeds'])}"
        for name, text in ((SINGLE_SOURCES, "single sources"), (ALL_SETS, "sets"))
        if (row := rows.get(name))
    ]
    if not parts:
        return "No target has two transfers of one size to compare, so there is no agreement to estimate."
    seeds = len(compute_measurements(study).by_seed)
    caveat = f" Repeats share {study.split_by}s, so this is not replication." if study.manifest.training else ""
    return f"Over {seeds} repeats, the agreement between repeats is {' and '.join(parts)}.{caveat}"


def _describe_more_seeds(seed_count: float) -> str:
    if not seed_count <= MAX_SUGGESTED_SEEDS:
        return " (the repeats barely agree, and no practical number would)"
    return f" ({seed_count:.0f} more repeat(s) would reach {TARGET_RELIABILITY})" if seed_count else ""
