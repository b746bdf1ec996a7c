"""Series and events in memory. `Dataset.from_arrays` documents the parameters."""

import numbers
from collections.abc import Mapping, Sequence, Sized
from dataclasses import replace
from functools import partial
from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from precompute.datasets.dataset import Dataset, Origin, Run, Series
from precompute.datasets.exclusions import ExclusionLog
from precompute.datasets.files.events import parse_event_table
from precompute.datasets.files.families import match_families
from precompute.datasets.options import get_session, normalize_subject, strip_session
from precompute.datasets.states import StateRegistry, Trial
from taskonomy_core.errors import TaskonomyError


def read_arrays(
    time_series: Sequence[ArrayLike],
    events: Sequence[pd.DataFrame | None],
    subjects: Sequence[object],
    tr_seconds: float,
    tasks: Sequence[str] | None,
    sessions: Sequence[object] | None,
    regions: Sequence[str] | None,
    families: Mapping[Any, Any] | None,
) -> Dataset:
    count = len(time_series)
    by_run: dict[str, Any] = {"events": events, "subjects": subjects}
    by_run |= {
        name: [""] * count if values is None else values for name, values in (("tasks", tasks), ("sessions", sessions))
    }
    for name, values in by_run.items():
        if isinstance(values, str | pd.DataFrame) or not isinstance(values, Sized) or len(values) != count:
            raise TaskonomyError(f"`{name}` must be a sequence with one element for each of the {count} runs.")
    if not isinstance(tr_seconds, numbers.Real) or not tr_seconds > 0:
        raise TaskonomyError(f"`tr_seconds` must be a positive number; found {tr_seconds!r}.")
    registry, exclusions, runs = StateRegistry(), ExclusionLog(), []
    spellings: dict[str, str] = {}
    for index, (array, table, name, task, session) in enumerate(zip(time_series, *by_run.values(), strict=True)):
        if pd.isna(name) or not str(name).strip():
            raise TaskonomyError(f"`subjects` is empty for run {index}.")
        subject = spellings.setdefault(normalize_subject(str(name)), strip_session(str(name)))
        trials = [] if table is None else _read_trials(table, index, str(task), exclusions)
        read_series = partial(Series, *_convert_series(array, index, regions))
        run_events, location = registry.create_events(str(task), trials), f"time_series[{index}]"
        session = str(session) or get_session(str(name))
        runs.append(Run(subject, str(task), location, float(tr_seconds), run_events, read_series, session))
    by_subject = {
        normalize_subject(str(subject)): str(family) for subject, family in (families or {}).items() if pd.notna(family)
    }
    dataset = Dataset("Arrays", Origin("Task fMRI", "measured", "", ""), registry.list_states(), runs, exclusions)
    matched = match_families(by_subject, set(spellings.values()), "`families`", exclusions) if families else {}
    return replace(dataset, families=matched).select()


def _convert_series(
    array: ArrayLike, index: int, regions: Sequence[str] | None
) -> tuple[np.ndarray, tuple[str, ...] | None]:
    signal = np.asarray(array)
    if signal.ndim != 2 or not signal.size or signal.dtype.kind not in "fiu":
        raise TaskonomyError(
            f"`time_series` must hold a numeric (frames, regions) array for each run; run {index} has the shape "
            f"{signal.shape} and the type {signal.dtype}."
        )
    names = array.columns if regions is None and isinstance(array, pd.DataFrame) else regions
    if names is not None and len(names) != signal.shape[1]:
        raise TaskonomyError(f"`regions` has {len(names)} names, but run {index} has {signal.shape[1]} columns.")
    return signal, None if names is None else tuple(map(str, names))


def _read_trials(table: pd.DataFrame, index: int, task: str, exclusions: ExclusionLog) -> list[Trial]:
    """Through the reader of event files, so that both accept the same tables."""
    if not isinstance(table, pd.DataFrame):
        raise TaskonomyError(f"`events` must hold a DataFrame or None for each run; found {type(table).__name__}.")
    # Six decimals cannot be taken for a thousands separator.
    content = table.to_csv(sep="\t", index=False, float_format="%.6f").encode()
    return parse_event_table(BytesIO(content), f"events[{index}]", task, exclusions)
