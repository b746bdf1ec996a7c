"""Whether a study's answers hold in other subjects: the single sources of two disjoint halves, compared."""

from dataclasses import replace
from typing import Unpack

import numpy as np
import pandas as pd

from taskonomy_core.affinity import compute_affinities
from taskonomy_core.allocation import Scenario
from taskonomy_core.allocation.problem import build_problem
from taskonomy_core.allocation.scenario import AllocationOptions, create_scenario
from taskonomy_core.allocation.sweeps import create_allocations
from taskonomy_core.caching import cache_per_study
from taskonomy_core.loading import resolve_study_arguments
from taskonomy_core.noise.estimates import find_discoveries
from taskonomy_core.statistics.uncertainty import intervals
from taskonomy_core.study import Study
from taskonomy_core.study.schema import COLUMNS


def has_halves(study: Study) -> bool:
    return "replication" in study.extras


@cache_per_study
def get_halves(study: Study) -> tuple[Study, ...]:
    """Each half of the subjects as a study of its own, with gold models and single sources."""
    study.require_learned()
    return tuple(
        replace(
            study,
            distances=rows[list(COLUMNS["distances"])].reset_index(drop=True),
            extras={"subject_losses": rows[list(COLUMNS["subject_losses"])].reset_index(drop=True)},
        )
        for _, rows in study.get_table("replication").groupby("half")
    )


@resolve_study_arguments
@cache_per_study
def compare_halves(study: Study) -> pd.DataFrame:
    """Return each single source's affinity in two disjoint halves of the subjects.

    A transfer replicates when it differs from its target's mean in the same direction in both halves. p is the larger
    of the halves' p-values (an intersection-union test), and false discoveries are held to 5%.

    Parameters
    ----------
    study : Study

    Returns
    -------
    pandas.DataFrame
        A row per transfer: first, second, p and replicates. The last two are missing where the noise is unknown.
    """
    first, second = map(intervals, get_halves(study))
    joined = first.merge(second, on=["target", "sources"], suffixes=("", "_second"))
    same_sign = joined["affinity"] * joined["affinity_second"] > 0
    p = joined[["p", "p_second"]].max(axis=1, skipna=False)
    p = p.where(same_sign | p.isna(), 1.0)
    table = joined[["target", "sources"]].assign(first=joined["affinity"], second=joined["affinity_second"])
    return table.assign(p=p, replicates=find_discoveries(p))


def compute_split_half_correlation(study: Study) -> float:
    """Spearman's, between the halves' single-source affinities. NaN where either does not vary."""
    by_half = [compute_affinities(half).set_index(["target", "sources"])["affinity"] for half in get_halves(study)]
    return float(pd.concat(by_half, axis=1).corr("spearman").to_numpy()[0, 1])


@resolve_study_arguments
def compare_half_allocations(
    study: Study, budget: float | None = None, *, max_sources: int | None = None, **options: Unpack[AllocationOptions]
) -> pd.DataFrame:
    """Return the allocations of the study and of its halves, all with single sources.

    Parameters
    ----------
    study : Study
    budget, max_sources, **options
        As for `allocate`.

    Returns
    -------
    pandas.DataFrame
        A row per state: whether it is supervised in the study, the first and the second half, and whether it
        replicates.
    """
    return solve_in_halves(study, create_scenario(study, budget, max_sources, **options))


@cache_per_study
def solve_in_halves(study: Study, scenario: Scenario) -> pd.DataFrame:
    scenario = scenario.replace(max_sources=1, exact=False, alternatives=0)
    supervised = {
        name: np.isin(study.state_names, create_allocations([build_problem(part, scenario)])[0].supervised)
        for name, part in zip(("study", "first", "second"), (study, *get_halves(study)), strict=True)
    }
    table = pd.DataFrame({"state": study.state_names, **supervised})
    return table.assign(replicates=table["first"] & table["second"])


def describe_replication(study: Study) -> str:
    """Raises `UnavailableError` for a study without halves."""
    replicates, correlation = compare_halves(study)["replicates"].dropna(), compute_split_half_correlation(study)
    if np.isnan(correlation):
        return "No target has two sources that differ, so the two halves have no ranking to agree on."
    counts = f", and {replicates.sum():,} of {len(replicates):,} are significant in both" if len(replicates) else ""
    return (
        f"Trained separately on two disjoint halves of the {study.split_by}s, the single-source affinities agree at "
        f"Spearman {correlation:.2f}{counts}."
    )
