"""Affinities beside two simple similarities between states."""

import numpy as np
import pandas as pd

from taskonomy_core.affinity import compute_affinities
from taskonomy_core.caching import cache_per_study
from taskonomy_core.loading import resolve_study_arguments
from taskonomy_core.statistics.uncertainty import list_single_source_pairs
from taskonomy_core.study import Study

SIMILARITIES = {"activation": "mean activation", "connectivity": "connectivity"}


@resolve_study_arguments
@cache_per_study
def compare_with_similarity(study: Study) -> pd.DataFrame:
    """Return each single source's affinity beside its similarity to the target.

    Parameters
    ----------
    study : Study

    Returns
    -------
    pandas.DataFrame
        A row per transfer: target, sources, affinity, and the Pearson correlations between the two states' mean
        activation and between their connectivity, each less the mean over states.
    """
    patterns = study.get_table("activations").pivot(index="region", columns="state", values="activation")
    connectivity = study.get_table("connectivity_similarity").pivot(
        index="target", columns="source", values="similarity"
    )
    table = compute_affinities(study).query("size == 1")[["target", "sources", "affinity"]]
    pairs = pd.MultiIndex.from_frame(list_single_source_pairs(study))
    matrices = {"activation": patterns.sub(patterns.mean(axis=1), axis=0).corr(), "connectivity": connectivity}
    return table.assign(**{name: matrix.stack().reindex(pairs).to_numpy(float) for name, matrix in matrices.items()})


def compute_explained_share(table: pd.DataFrame) -> float:
    """R² of the affinities on both similarities, within targets."""
    table = table.dropna()
    columns = table[["affinity", *SIMILARITIES]]
    centred = (columns - columns.groupby(table["target"]).transform("mean")).to_numpy()
    residuals = centred[:, 0] - centred[:, 1:] @ np.linalg.lstsq(centred[:, 1:], centred[:, 0])[0]
    return float(1 - residuals @ residuals / (centred[:, 0] @ centred[:, 0]))
