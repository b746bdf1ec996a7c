"""Series and events in memory. `Dataset.from_arrays` documents the parameters."""

import numbers
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import replace
from functools import partial
from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from precompute.datasets.dataset import Dataset, Origin, Run, Series
from precompute.datasets.exclusions import ExclusionLog
from precompute.datasets.files.events import normalize_code, parse_event_table
from precompute.datasets.files.families import match_families
from precompute.datasets.options import get_session, normalize_subject, strip_session
from precompute.datasets.orientation import refuse_transposed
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
    families: object,
) -> Dataset:
    _require_sequence("time_series", time_series, "a (frames, regions) array for each run")
    count = len(time_series)
    by_run: dict[str, Any] = {"events": events, "subjects": subjects}
    by_run |= {
        name: [""] * count if values is None else values for name, values in (("tasks", tasks), ("sessions", sessions))
    }
    for name, values in by_run.items():
        _require_sequence(name, values, f"one element for each of the {count} runs", count)
    if regions is not None:
        _require_sequence("regions", regions, "a name for each column")
    if not isinstance(tr_seconds, numbers.Real) or not tr_seconds > 0:
        raise TaskonomyError(f"`tr_seconds` must be a positive number; found {tr_seconds!r}.")
    labels = {name: format_labels(name, by_run[name]) for name in ("subjects", "tasks", "sessions")}
    for name in ("subjects", "tasks"):
        if "" in labels[name] and (name == "subjects" or (any(map(pd.isna, by_run[name])) and any(labels[name]))):
            raise TaskonomyError(f"`{name}` is empty for run {labels[name].index('')}.")
    registry, exclusions, runs = StateRegistry(), ExclusionLog(), []
    spellings: dict[str, str] = {}
    for index, (array, table, name, task, session) in enumerate(
        zip(time_series, events, *labels.values(), strict=True)
    ):
        subject = spellings.setdefault(normalize_subject(name), strip_session(name))
        trials = [] if table is None else _read_trials(table, index, task, exclusions)
        read_series = partial(Series, *_convert_series(array, index, regions))
        run_events, location = registry.create_events(task, trials), f"time_series[{index}]"
        session = session or get_session(name)
        runs.append(Run(subject, task, location, float(tr_seconds), run_events, read_series, session))
    refuse_transposed(runs)
    dataset = Dataset("Arrays", Origin("Task fMRI", "measured", "", ""), registry.list_states(), runs, exclusions)
    by_subject = {} if families is None else convert_families(families, subjects)
    matched = match_families(by_subject, set(spellings.values()), "`families`", exclusions) if by_subject else {}
    return replace(dataset, families=matched).select()


def _require_sequence(name: str, values: object, content: str, count: int | None = None) -> None:
    """A dict would be read by its keys, and a set in any order."""
    if isinstance(values, str | pd.DataFrame | Mapping | set | frozenset) or not isinstance(values, Sized):
        raise TaskonomyError(f"`{name}` must be a sequence with {content}; found {type(values).__name__}.")
    if count not in (None, len(values)):
        raise TaskonomyError(f"`{name}` must be a sequence with {content}; it has {len(values)}.")


def format_labels(name: str, values: Iterable[Any]) -> list[str]:
    """Empty for a missing value."""
    if nested := [value for value in values if isinstance(value, list | dict | set | np.ndarray | pd.Series)]:
        raise TaskonomyError(f"`{name}` must hold names or numbers; found {type(nested[0]).__name__}.")
    return ["" if pd.isna(value) else normalize_code(str(value).strip()) for value in values]


def convert_families(families: Any, subjects: Sequence[object]) -> dict[str, str]:
    """By normalized subject, from a mapping by subject or a sequence by run."""

    def pair_up(keys: Iterable[object], values: Iterable[object]) -> set[tuple[str, str]]:
        pairs = zip(format_labels("families", keys), format_labels("families", values), strict=True)
        return {(normalize_subject(subject), family) for subject, family in pairs if family}

    if isinstance(families, Mapping):
        pairs = pair_up(families.keys(), families.values())
    elif isinstance(families, pd.Series):
        pairs = pair_up(families.index, families)
        if len(families) == len(subjects) and (by_run := pair_up(subjects, families)) != pairs:
            pairs = pairs if _is_indexed_by_subject(families, subjects) else by_run
    else:
        content = f"one element for each of the {len(subjects)} runs, or a dict by subject"
        _require_sequence("families", families, content, len(subjects))
        pairs = pair_up(subjects, families)
    if repeated := [subject for subject, count in Counter(subject for subject, _ in pairs).items() if count > 1]:
        raise TaskonomyError(f"`families` puts the subject {min(repeated)} in two families. Keep one.")
    return dict(pairs)


def _is_indexed_by_subject(families: pd.Series, subjects: Sequence[object]) -> bool:
    """`families` has as many elements as there are runs."""
    keys, names = (
        {*map(normalize_subject, format_labels("families", labels))} for labels in (families.index, subjects)
    )
    if str(families.index.name).casefold().startswith(("sub", "participant")):
        return True
    if isinstance(subjects, pd.Series) and subjects.index.equals(families.index):
        return False  # two columns of one table
    if not pd.api.types.is_integer_dtype(families.index):
        return not names.isdisjoint(keys)
    if names <= keys:
        raise TaskonomyError(
            "`families` is a Series whose index could be the subjects or the runs' positions. Give "
            "families.to_dict() for the first, or families.tolist() for the second."
        )
    return False


def _convert_series(
    array: ArrayLike, index: int, regions: Sequence[str] | None
) -> tuple[np.ndarray, tuple[str, ...] | None]:
    try:
        signal = np.asarray(array)
    except ValueError as error:
        raise TaskonomyError(f"`time_series` has rows of different lengths in run {index}.") from error
    if signal.ndim != 2 or not signal.size or signal.dtype.kind not in "fiu":
        raise TaskonomyError(
            f"`time_series` must hold a numeric (frames, regions) array for each run; run {index} has the shape "
            f"{signal.shape} and the type {signal.dtype}."
        )
    names = array.columns if regions is None and isinstance(array, pd.DataFrame) else regions
    if names is not None and len(names) != signal.shape[1]:
        advice = " It has as many rows, so it seems transposed; give array.T." * (len(names) == len(signal))
        raise TaskonomyError(
            f"`regions` has {len(names)} names, but run {index} has {signal.shape[1]} columns.{advice}"
        )
    return signal, None if names is None else tuple(map(str, names))


def _read_trials(table: pd.DataFrame, index: int, task: str, exclusions: ExclusionLog) -> list[Trial]:
    """Through the reader of event files, so that both accept the same tables."""
    if not isinstance(table, pd.DataFrame):
        raise TaskonomyError(f"`events` must hold a DataFrame or None for each run; found {type(table).__name__}.")
    content = table.astype(object).map(_format_cell).to_csv(sep="\t", index=False).encode()
    return parse_event_table(BytesIO(content), f"events[{index}]", task, exclusions)


def _format_cell(value: object) -> object:
    """One spelling for a float in a column of any type, and never three decimals, which could be thousands."""
    if not isinstance(value, float | np.floating) or not np.isfinite(value):
        return value
    text = np.format_float_positional(float(value), precision=6, trim="-")
    return f"{text}0" if len(text.partition(".")[2]) == 3 else text
