"""Intervals for distances and affinities, and what can be told from noise."""

import numpy as np
import pandas as pd

from taskonomy_core.affinity import compute_affinities
from taskonomy_core.caching import cache_per_study
from taskonomy_core.loading import resolve_study_arguments
from taskonomy_core.noise.estimates import Estimates, find_discoveries
from taskonomy_core.noise.measurements import get_transfer_estimates
from taskonomy_core.study import Study


@cache_per_study
def compute_affinity_estimates(study: Study) -> Estimates:
    """Eq. 6, row for row with `Study.transfers`. Its divisor is taken as fixed, which keeps it linear."""
    table = compute_affinities(study)
    groups = table.groupby(["target", "size"])
    spread = groups["distance"].transform("std", ddof=0).to_numpy()
    varies = groups["affinity"].transform(lambda affinity: affinity.any()).to_numpy(bool)
    scale = np.divide(-1, spread, out=np.zeros(len(table)), where=varies)
    return get_transfer_estimates(study).center(groups.ngroup().to_numpy()).map(lambda values: values * scale)


@resolve_study_arguments
@cache_per_study
def intervals(study: Study) -> pd.DataFrame:
    """Return each transfer's distance and affinity with 95% intervals.

    Parameters
    ----------
    study : Study

    Returns
    -------
    pandas.DataFrame
        A row per transfer. distinct says whether it differs from the other sets of its target and size, with false
        discoveries held to 5% among single sources and among sets. Intervals and distinct are missing where the noise
        is unknown.
    """
    table = compute_affinities(study)
    distance, affinity = get_transfer_estimates(study).to_frame(), compute_affinity_estimates(study).to_frame()
    p = affinity["p"].where(table.duplicated(["target", "size"], keep=False))
    return table.assign(
        distance_low=distance["low"],
        distance_high=distance["high"],
        affinity_low=affinity["low"],
        affinity_high=affinity["high"],
        p=p,
        distinct=pd.concat([find_discoveries(family) for _, family in p.groupby(table["size"] > 1)]),
    )


def list_single_source_pairs(study: Study) -> pd.DataFrame:
    """target and source, indexed by row of `Study.transfers`."""
    singles = study.transfers.query("size == 1")
    return pd.DataFrame({"target": singles["target"], "source": singles["sources"].str[0]})


def find_reverse_rows(pairs: pd.DataFrame) -> np.ndarray:
    """For each pair, the position of its reverse, or -1."""
    forward = pd.MultiIndex.from_frame(pairs[["target", "source"]])
    return forward.get_indexer(pd.MultiIndex.from_frame(pairs[["source", "target"]]))


@cache_per_study
def compute_asymmetries(study: Study) -> pd.DataFrame:
    """Affinity minus that of the reverse, for the pairs measured in both directions."""
    pairs = list_single_source_pairs(study)
    reverse = find_reverse_rows(pairs)
    rows, reverse_of = pairs.index.to_numpy()[reverse >= 0], pairs.index.to_numpy()[reverse[reverse >= 0]]
    tested = compute_affinity_estimates(study).map(lambda values: values[:, rows] - values[:, reverse_of]).test()
    return pd.concat([pairs.loc[rows].reset_index(drop=True), tested], axis=1)


@cache_per_study
def compute_source_strengths(study: Study) -> pd.DataFrame:
    """Eq. 10 by source, strongest first, with `behind_best`: whether it can be told from the strongest."""
    pairs = list_single_source_pairs(study)
    if pairs.empty:
        return pd.DataFrame(columns=["value", "low", "high", "p", "distinct", "behind_best"])
    sources, groups = np.unique(pairs["source"], return_inverse=True)
    singles = compute_affinity_estimates(study).take(pairs.index.to_numpy())
    means = singles.average(groups)
    table = means.test().assign(behind_best=compare_with_best(means, int(means.values.argmax())))
    return table.set_axis(pd.Index(sources, name="source")).sort_values("value", ascending=False)


def compare_with_best(estimates: Estimates, best: int) -> pd.Series:
    """Which estimates can be told from one of them. That one was picked as the best, so it has selection bias."""
    p = estimates.map(lambda values: values - values[:, [best]]).to_frame()["p"]
    is_significant = find_discoveries(p.drop(best)).reindex(p.index)
    is_significant[best] = False if estimates.noise else pd.NA
    return is_significant
