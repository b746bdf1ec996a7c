"""A table of first-level estimates: a row per map, with its subject, run, task, state, file and run length."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from precompute.activation.estimates import WHOLE_RUN, ActivationEstimates
from precompute.activation.from_arrays import GIVEN_METHOD, GIVEN_ORIGIN, summarize_run_minutes
from precompute.activation.labels import LABEL_COLUMNS, define_states, normalize_labels
from precompute.activation.map_files import MapReader, list_map_files
from precompute.activation.map_store import MapStore
from precompute.datasets.exclusions import ExclusionLog
from precompute.datasets.files.archives import is_archive
from precompute.datasets.files.events import normalize_code
from precompute.datasets.files.families import read_families
from precompute.datasets.files.records import read_records
from precompute.datasets.options import ReadOptions, normalize_subject, normalize_task
from precompute.preprocessing.threads import map_in_threads
from taskonomy_core.errors import TaskonomyError, format_truncated_list
from taskonomy_core.text import MISSING_WORDS, normalize_name, parse_numbers

USED_OPTIONS = {"atlas", "tasks", "subjects", "states", "exclude_states", "families", "cache"}
_HEADINGS = {
    "subject": ("subject", "subject_id", "sub", "participant", "participant_id"),
    "run": ("run", "run_id"),
    "task": ("task",),
    "state": ("state", "condition", "trial_type"),
    "map": ("map", "map_file", "map_path"),
    "minutes": ("minutes", "run_minutes"),
    "session": ("session", "ses", "session_id"),
}
_REQUIRED = (*LABEL_COLUMNS, "map", "minutes")


def is_estimates_table(path: Path) -> bool:
    """By its column map, which no table of runs has."""
    if not path.is_file() or is_archive(path):
        return False
    status = path.stat()
    return _has_map_column(path.resolve(), (status.st_mtime_ns, status.st_size))


@lru_cache(maxsize=1)
def _has_map_column(table: Path, _version: tuple[int, int]) -> bool:
    """Cached, since a command asks once to choose what it makes, and again to read the estimates."""
    try:
        return read_records(table, _HEADINGS, ["map"], header_only=True) == []
    except TaskonomyError:
        return False


def read_estimates_table(table: Path, options: ReadOptions, show_progress: bool) -> ActivationEstimates:
    if unused := sorted(options.model_fields_set - USED_OPTIONS):
        raise TaskonomyError(f"{table} is a table of estimates, where `{unused[0]}` has no use. Leave it out.")
    exclusions = ExclusionLog()
    labels = _select_rows(_read_rows(table, options, exclusions), options, exclusions)
    if labels.empty:
        raise TaskonomyError(f"{table} lists no map that is selected. Give a row for each subject, run and state.")
    run_minutes = summarize_run_minutes(labels, labels["minutes"], f"The column minutes of {table}")
    store, files = MapStore(options.loaded_atlas), labels["map"].tolist()
    has_values = []
    maps = map_in_threads(MapReader().read, files, "reading maps" * show_progress)
    for file, loaded_map in zip(files, maps, strict=True):
        store.append(file, loaded_map)
        has_values.append(not np.isnan(loaded_map.values).all())
        exclusions.add("Maps without any value", str(file), not has_values[-1])
    labels = labels.reset_index(drop=True)[has_values]
    if labels.empty:
        raise TaskonomyError(f"Every map of {table} is empty or zero. Check the first-level analysis.")
    state_names, states = define_states(labels)
    return ActivationEstimates(
        labels=labels[LABEL_COLUMNS].assign(state=state_names, half=WHOLE_RUN),
        read_rows=store.read_rows,
        regions=tuple(store.regions),
        states=states,
        run_minutes=run_minutes,
        layout="Table of estimates",
        method=GIVEN_METHOD,
        origin=GIVEN_ORIGIN,
        exclusions=exclusions,
        families=read_families(options.families, set(labels["subject"]), exclusions) if options.families else {},
        template=store.get_template(),
    )


def _read_rows(table: Path, options: ReadOptions, exclusions: ExclusionLog) -> pd.DataFrame:
    """Indexed by line. The maps of rows that are not selected may be absent."""
    records = read_records(table, _HEADINGS, _REQUIRED)
    minutes = parse_numbers([(line, cells["minutes"]) for line, cells, _ in records], str(table), "a run's minutes")
    rows: dict[Path, dict] = {}
    for (line, cells, _), length in zip(records, minutes, strict=True):
        location, path_text = f"{table}, line {line}", cells["map"]
        if path_text.casefold() in MISSING_WORDS:
            exclusions.add("Rows without a map", location)
            continue
        file = table.parent / Path(path_text.replace("\\", "/").replace("\0", "")).expanduser()
        if options.is_run_selected(cells["subject"], cells["task"]) and not file.is_file():
            raise TaskonomyError(
                f"{location}: the map {path_text!r} does not exist. Give paths from the table's own directory, or "
                "absolute ones."
            )
        row = {column: normalize_code(cells[column]) for column in LABEL_COLUMNS}
        row["run"] = f"{cells['session']} {cells['run']}".strip()
        first, *_ = list_map_files(file)
        first_row = rows.setdefault(first.resolve(), row | {"map": first, "minutes": length, "line": line})
        if first_row["line"] != line and any(first_row[column] != row[column] for column in LABEL_COLUMNS):
            raise TaskonomyError(f"{table}, lines {first_row['line']} and {line} both list {path_text}. Keep one.")
        exclusions.add("Rows that stand twice, or list the other hemisphere", location, first_row["line"] != line)
    frame = pd.DataFrame(rows.values(), columns=[*LABEL_COLUMNS, "map", "minutes", "line"]).set_index("line")
    return normalize_labels(frame, f"{table}, line") if rows else frame


def _select_rows(labels: pd.DataFrame, options: ReadOptions, exclusions: ExclusionLog) -> pd.DataFrame:
    is_selected = pd.Series(True, labels.index)
    filters = (
        ("tasks", "task", normalize_task),
        ("subjects", "subject", normalize_subject),
        ("states", "state", normalize_name),
        ("exclude_states", "state", normalize_name),
    )
    for parameter, column, normalize in filters:
        keys = pd.Series([normalize(text) for text in labels[column]], labels.index)
        if unknown := [name for name in getattr(options, parameter) if normalize(name) not in set(keys)]:
            raise TaskonomyError(
                f"The table has no {column} {format_truncated_list(unknown)}. Choose `{parameter}` from "
                f"{format_truncated_list(labels[column].unique(), 30)}."
            )
        if requested := [normalize(name) for name in getattr(options, parameter)]:
            is_selected &= keys.isin(requested) != (parameter == "exclude_states")
    for file in labels.loc[~is_selected, "map"]:
        exclusions.add("Maps that were not selected", str(file))
    return labels[is_selected]
