"""Estimates in memory. `ActivationEstimates.from_arrays` documents the parameters."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from precompute.activation.estimates import WHOLE_RUN, ActivationEstimates
from precompute.activation.labels import LABEL_COLUMNS, define_states, normalize_labels
from precompute.datasets.dataset import Origin
from precompute.datasets.exclusions import ExclusionLog
from precompute.datasets.files.families import match_families
from precompute.datasets.options import normalize_task
from precompute.datasets.readers.arrays import convert_families, format_labels
from precompute.preprocessing.regions import create_numbered_names
from taskonomy_core.errors import TaskonomyError, format_truncated_list
from taskonomy_core.text import normalize_heading, normalize_name

GIVEN_ORIGIN = Origin("Activation estimates", "measured", "", "")
GIVEN_METHOD = "The first-level estimates were computed elsewhere."
PLAUSIBLE_RUN_MINUTES = (0.01, 120)


def read_estimate_arrays(
    values: ArrayLike,
    labels: pd.DataFrame,
    run_minutes: float | Mapping[str, float] | None,
    regions: Sequence[str] | None,
    families: Mapping[Any, object] | None,
) -> ActivationEstimates:
    if not isinstance(labels, pd.DataFrame):
        raise TaskonomyError(f"`labels` must be a DataFrame; found {type(labels).__name__}.")
    labels = labels.reset_index(drop=not any(labels.index.names)).rename(
        columns=lambda name: normalize_heading(str(name))
    )
    if missing := [column for column in LABEL_COLUMNS if column not in labels]:
        raise TaskonomyError(f"`labels` lacks the column {format_truncated_list(missing)}.")
    try:
        matrix = np.asarray(values)
    except ValueError as error:
        raise TaskonomyError("`values` must be a (maps, regions) array, but its rows differ in length.") from error
    if matrix.ndim != 2 or matrix.dtype.kind not in "fiu" or len(matrix) != len(labels) or not matrix.size:
        raise TaskonomyError(
            f"`values` must be a numeric (maps, regions) array with a row for each of the {len(labels):,} rows of "
            f"`labels`; it has the shape {matrix.shape} and the type {matrix.dtype}."
        )
    given = values.columns if regions is None and isinstance(values, pd.DataFrame) else regions
    names = create_numbered_names(matrix.shape[1]) if given is None else tuple(map(str, given))
    if len(set(map(normalize_name, names))) != matrix.shape[1]:
        raise TaskonomyError(f"`regions` must have a different name for each of the {matrix.shape[1]:,} columns.")
    texts = normalize_labels(
        pd.DataFrame({name: format_labels("labels", labels[name]) for name in LABEL_COLUMNS}), "`labels`, row"
    )
    state_names, states = define_states(texts)
    exclusions = ExclusionLog()
    by_subject = {} if families is None else convert_families(families, labels["subject"].tolist())
    return ActivationEstimates(
        labels=texts.assign(state=state_names, half=WHOLE_RUN),
        read_rows=lambda rows: matrix[rows].astype(np.float32, copy=False),
        regions=names,
        states=states,
        run_minutes=summarize_run_minutes(texts, _get_row_minutes(labels, texts, run_minutes), "`run_minutes`"),
        layout="Arrays of estimates",
        method=GIVEN_METHOD,
        origin=GIVEN_ORIGIN,
        exclusions=exclusions,
        families=match_families(by_subject, set(texts["subject"]), "`families`", exclusions) if by_subject else {},
    )


def summarize_run_minutes(labels: pd.DataFrame, minutes: pd.Series, source: str) -> dict[str, float]:
    """By task, the median of the rows that have a value."""
    medians = minutes.groupby(labels["task"], sort=False).median()
    if len(invalid := medians[~medians.between(*PLAUSIBLE_RUN_MINUTES)]):
        value_text = "none" if np.isnan(invalid.iloc[0]) else f"{invalid.iloc[0]:g}"
        raise TaskonomyError(
            f"{source} must give the length of one run of {invalid.index[0]}, from {PLAUSIBLE_RUN_MINUTES[0]:g} to "
            f"{PLAUSIBLE_RUN_MINUTES[1]:g} minutes (not seconds); found {value_text}."
        )
    return {str(task): float(value) for task, value in medians.items()}


def _get_row_minutes(labels: pd.DataFrame, texts: pd.DataFrame, run_minutes: object) -> pd.Series:
    minutes: Any = labels.get("minutes", np.nan)
    if isinstance(run_minutes, Mapping | pd.Series):
        by_task = {normalize_task(str(task)): value for task, value in run_minutes.items()}
        minutes = texts["task"].map(lambda task: by_task.get(normalize_task(task)))
    elif isinstance(run_minutes, Real):
        minutes = run_minutes
    elif run_minutes is not None:
        raise TaskonomyError(f"`run_minutes` must be a number or a dict by task; found {run_minutes!r}.")
    return pd.to_numeric(pd.Series(minutes, texts.index), errors="coerce")
