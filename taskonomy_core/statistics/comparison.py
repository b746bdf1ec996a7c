"""How far two studies agree, on the states that they have in common."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from taskonomy_core.affinity import compute_affinities
from taskonomy_core.allocation import Scenario
from taskonomy_core.allocation.sweeps import solve_grid
from taskonomy_core.errors import UnavailableError, format_truncated_list
from taskonomy_core.loading import resolve_study_arguments
from taskonomy_core.statistics.agreement import ALL_SETS, SINGLE_SOURCES, get_reliability
from taskonomy_core.study import Study

MIN_STATES = 3
MIN_SETS = 10  # two studies can share a few by chance, and a correlation of those says nothing
POOL_SIZE = 5
COLUMNS = ["what", "measure", "count", "agreement", "chance", "reliability_first", "reliability_second", "ceiling"]


@resolve_study_arguments
def compare(first: Study, second: Study) -> pd.DataFrame:
    """Return how far two studies agree, on the transfers that they share.

    Parameters
    ----------
    first, second : Study

    Returns
    -------
    pandas.DataFrame
        A row for affinities, pools and allocations: agreement, chance, each study's own reliability, and the ceiling,
        which is the correlation that those allow if the studies measure the same thing.
    """
    return compute_agreement(*restrict_to_common(first, second))


def compute_agreement(first: Study, second: Study) -> pd.DataFrame:
    """For studies with the same transfers."""
    joined = join_affinities(first, second)
    rows = []
    for name, cells in ((SINGLE_SOURCES, joined[joined["size"] == 1]), (ALL_SETS, joined[joined["size"] > 1])):
        if len(cells) > 2:
            own = [get_reliability(study, name) for study in (first, second)]
            correlation = cells[["first", "second"]].corr("spearman").iloc[0, 1]
            quantity = f"Affinities: {name.lower()}"
            rows.append(
                (quantity, "Spearman correlation", len(cells), correlation, 0.0, *own, math.sqrt(math.prod(own)))
            )
    for quantity, overlaps in (
        ("Pools", _compute_pool_overlaps(first, second)),
        ("Allocations", _compute_grid_overlaps(first, second)),
    ):
        if overlaps:
            rows.append((quantity, "Share in common", len(overlaps), *np.mean(overlaps, axis=0), *[math.nan] * 3))
    return pd.DataFrame(rows, columns=COLUMNS)


def restrict_to_common(first: Study, second: Study) -> tuple[Study, Study]:
    for study in (first, second):
        study.require_learned()
    keys = [set(zip(study.transfers["target"], study.transfers["sources"], strict=True)) for study in (first, second)]
    shared = keys[0] & keys[1]
    states = {state for target, sources in shared for state in (target, *sources)}
    if len(states) < MIN_STATES:
        raise UnavailableError(
            f"A comparison needs transfers among {MIN_STATES} states of the same names. One study has "
            f"{format_truncated_list(first.state_names, 3)}, and the other "
            f"{format_truncated_list(second.state_names, 3)}."
        )

    def restrict(study: Study) -> Study:
        rows = study.distances[study.distances["kind"] == "transfer"]
        is_shared = [
            (t, tuple(sorted(sources))) in shared for t, sources in zip(rows["target"], rows["sources"], strict=True)
        ]
        shared_states = first.states[first.states["state"].isin(states)].reset_index(drop=True)
        # Only the agreement between repeats is taken from it, which needs none of a trained study's other tables.
        manifest = study.manifest.model_copy(update={"training": None})
        return replace(study, manifest=manifest, states=shared_states, distances=rows[is_shared], extras={})

    return restrict(first), restrict(second)


def join_affinities(first: Study, second: Study) -> pd.DataFrame:
    """For studies with the same transfers: those that have others of their target and size to be compared with."""
    table = (
        compute_affinities(first)
        .rename(columns={"affinity": "first"})
        .assign(second=compute_affinities(second)["affinity"])
    )
    table = table.loc[
        table.duplicated(["target", "size"], keep=False), ["target", "sources", "size", "first", "second"]
    ]
    return table if (table["size"] > 1).sum() >= MIN_SETS else table[table["size"] == 1]


def _compute_overlap(first: set, second: set, candidates: int) -> tuple[float, float]:
    larger = max(len(first), len(second))
    return len(first & second) / larger, len(first) * len(second) / candidates / larger


def _compute_pool_overlaps(first: Study, second: Study) -> list[tuple[float, float]]:
    singles = first.transfers.assign(other=second.transfers["distance"]).query("size == 1")
    overlaps = []
    for _, rows in singles.groupby("target"):
        left, right = (set(rows.nsmallest(POOL_SIZE, column)["sources"]) for column in ("distance", "other"))
        overlaps += [_compute_overlap(left, right, len(rows))] if len(rows) > POOL_SIZE else []
    return overlaps


def _compute_grid_overlaps(first: Study, second: Study) -> list[tuple[float, float]]:
    solutions = zip(*(solve_grid(study, Scenario(budget=0)).values() for study in (first, second)), strict=True)
    return [
        _compute_overlap(set(left.supervised), set(right.supervised), len(first.state_names))
        for left, right in solutions
        if left.supervised and right.supervised
    ]
