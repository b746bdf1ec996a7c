"""For anything else: a table with a row per run, giving its subject, series file, events file and TR."""

import math
import re
from collections import defaultdict
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from precompute.datasets.dataset import Dataset, Origin, Run, Series
from precompute.datasets.exclusions import ExclusionLog
from precompute.datasets.files.afni_timing import RunPosition, has_afni_timing, read_afni_timing
from precompute.datasets.files.events import UNMATCHED, read_any_events
from precompute.datasets.files.images import is_dense
from precompute.datasets.files.records import Record, read_records
from precompute.datasets.files.series import SeriesReader
from precompute.datasets.options import ReadOptions, get_session, normalize_subject, strip_session
from precompute.datasets.orientation import MIN_TIME_AXIS_SHARE
from precompute.datasets.states import StateRegistry, Trial
from taskonomy_core.errors import TaskonomyError
from taskonomy_core.text import MISSING_WORDS, parse_numbers

DESCRIPTION = "a table with the columns subject, series, events and tr"
OPTIONS: tuple[str, ...] = ("dummy_scans", "condition_column")

_HEADINGS = {
    "subject": ("subject", "subject_id", "sub", "participant", "participant_id"),
    "series": ("series", "series_file", "series_path", "timeseries", "time_series", "timeseries_file", "bold"),
    "events": ("events", "events_file", "events_path", "event_file"),
    "tr": ("tr", "tr_seconds", "tr_s", "repetition_time", "repetitiontime"),
    "task": ("task",),
    "rows": ("rows",),
    "session": ("session", "ses", "session_id"),
    "run": ("run",),
    "event_duration": ("event_duration", "stimulus_duration"),
}
_REQUIRED = ("subject", "series", "events")
_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet")
_MAX_CANDIDATE_BYTES = 2**24


class _Row(NamedTuple):
    record: Record
    tr_seconds: float
    """NaN where the table has none."""


def matches_layout(root: Path) -> bool:
    return bool(_find_tables(root))


def read(path: Path, options: ReadOptions) -> Dataset:
    table, *others = [path] if path.is_file() else _find_tables(path)
    if others:
        raise TaskonomyError(f"{table} and {others[0]} both list runs. Give the one to use in place of the directory.")
    exclusions, names, files = ExclusionLog(), StateRegistry(), SeriesReader(options)
    records = read_records(table, _HEADINGS, _REQUIRED)
    times = parse_numbers([(line, cells["tr"]) for line, cells, _ in records], str(table), "the TR in seconds")
    spellings: dict[str, str] = {}
    runs: dict[Path, tuple[Record, Run]] = {}
    unselected: list[Run] = []
    rows_by_events: dict[str, dict[str, _Row]] = defaultdict(dict)
    for record, time in zip(records, times, strict=True):
        rows_by_events[record.cells["events"]].setdefault(record.cells["series"], _Row(record, time))
    for record, time in zip(records, times, strict=True):
        line, cells, _ = record
        if not cells["subject"]:
            raise TaskonomyError(f"{table}, line {line}: the subject is empty. Fill it in or remove the row.")
        subject = spellings.setdefault(normalize_subject(cells["subject"]), strip_session(cells["subject"]))
        if not options.is_run_selected(subject, cells["task"]):
            unselected.append(
                Run(subject, cells["task"], f"{table}, line {line}", None, [], partial(files.read, table))
            )
            continue
        if strip_session(cells["subject"]) != cells["subject"]:
            exclusions.add("Session labels in subject names, since one person is one subject", cells["subject"])
        series = _resolve_file(table, record, "series")
        if series in runs:
            if (first_row := runs[series][0]).cells != cells:
                raise TaskonomyError(f"{table}, lines {first_row.line} and {line} both list {series}. Keep one.")
            exclusions.add("Rows that stand twice", f"{table}, line {line}")
            continue
        trials = _read_trials(table, record, list(rows_by_events[cells["events"]].values()), files, exclusions)
        events = names.create_events(cells["task"], trials)
        tr_seconds = None if math.isnan(time) else time
        event_seconds = max((onset + duration for onset, duration, _ in trials), default=0)
        read_series = partial(
            _read_series, files, series, _get_row_axis(table, record), event_seconds, options.tr_seconds or tr_seconds
        )
        session = cells["session"] or get_session(cells["subject"])
        runs[series] = record, Run(subject, cells["task"], str(series), tr_seconds, events, read_series, session)
    _report_unlisted_events(table, records, list(runs), exclusions)
    ordered = sorted((run for _, run in runs.values()), key=lambda run: (run.subject, run.task, run.location))
    return Dataset(
        "Table of runs", Origin("Task fMRI", "measured", "", ""), names.list_states(), ordered + unselected, exclusions
    )


def _read_trials(
    table: Path, record: Record, sharing: list[_Row], files: SeriesReader, exclusions: ExclusionLog
) -> list[Trial]:
    """`sharing` are the rows with the same events cell, in the table's order: an AFNI file's lines."""
    line, cells, _ = record
    if cells["events"].casefold() in MISSING_WORDS:
        return []
    path = _resolve_file(table, record, "events")
    if not (path.is_dir() and (cells["event_duration"] or has_afni_timing(path))):
        return read_any_events(path, cells["task"], exclusions, files.options.event_column)
    (duration,) = parse_numbers([(line, cells["event_duration"])], str(table), "the duration in seconds")
    measure_interval = cache(partial(_measure_interval, table, record, sharing, files))
    if (number := _get_run_number(record)) is not None:
        position = RunPosition(number, max(_get_run_number(row.record) or 0 for row in sharing), True, measure_interval)
    else:
        index = [row.record.cells["series"] for row in sharing].index(cells["series"])
        position = RunPosition(index + 1, len(sharing), False, measure_interval)
    return read_afni_timing(path, position, duration, exclusions)


def _get_run_number(record: Record) -> int | None:
    return int(match[1]) if (match := re.fullmatch(r"\D*(\d{1,6})(\.0)?", record.cells["run"])) else None


def _measure_interval(
    table: Path, record: Record, sharing: list[_Row], files: SeriesReader, last_onset: float
) -> tuple[float, float, bool]:
    """See `RunPosition`. Global times run through one subject's runs, in the order of their numbers or their rows."""
    cells = record.cells
    matching_rows = [
        row for row in sharing if normalize_subject(row.record.cells["subject"]) == normalize_subject(cells["subject"])
    ]
    if _get_run_number(record) is None:
        number = [row.record.cells["series"] for row in matching_rows].index(cells["series"]) + 1
        rows: dict[int | None, _Row] = dict(enumerate(matching_rows, start=1))
    else:
        # Where numbers repeat, the rows of the same session and task win.
        matching_rows.sort(
            key=lambda row: [row.record.cells[key] == cells[key] for key in ("subject", "session", "task", "series")]
        )
        number, rows = _get_run_number(record) or 0, {_get_run_number(row.record): row for row in matching_rows}
    if not number or not all(lower_number in rows for lower_number in range(1, number)):
        raise TaskonomyError(
            f"{table}, line {record.line}: {cells['events']} has one onset on each line, which to AFNI means global "
            f"times. They need the lengths of all runs before run {number}. List those, numbered from 1; or, if each "
            "line is a run, add * to each file's first line."
        )
    lengths = [_measure_run(table, rows[index + 1], files, last_onset / len(rows)) for index in range(number)]
    return sum(lengths[:-1]), sum(lengths), number + 1 not in rows


def _measure_run(table: Path, row: _Row, files: SeriesReader, event_seconds: float) -> float:
    """In seconds, with any dummy scans that the events count."""
    file = _resolve_file(table, row.record, "series")
    tr_seconds = files.options.tr_seconds or (None if math.isnan(row.tr_seconds) else row.tr_seconds)
    series = _read_series(files, file, _get_row_axis(table, row.record), event_seconds, tr_seconds)
    if not (tr_seconds := tr_seconds or series.step_seconds):
        raise TaskonomyError(f"{table}, line {row.record.line}: AFNI's global times need a TR. Fill in the column tr.")
    return float(series.frame_numbers[-1] + 1) * tr_seconds


def _report_unlisted_events(table: Path, records: list[Record], series: list[Path], exclusions: ExclusionLog) -> None:
    """Event tables beside the selected `series` or their events, which no row lists."""
    listed_paths = {_join_path(table, cells[column]) for _, cells, _ in records for column in ("series", "events")}
    selected = set(series)
    events = [_join_path(table, c["events"]) for _, c, _ in records if _join_path(table, c["series"]) in selected]
    directories = {file.parent for file in (*series, *filter(Path.is_file, events))}
    for file in sorted(
        {file for directory in directories for file in directory.glob("[!.]*")} - listed_paths - {table}
    ):
        if "events" in file.stem.casefold() and file.suffix.lower() in _SUFFIXES:
            exclusions.add(UNMATCHED, str(file))


def _find_tables(root: Path) -> list[Path]:
    tables = []
    for file in sorted(root.iterdir()):
        if file.suffix.lower() in _SUFFIXES and file.is_file() and file.stat().st_size < _MAX_CANDIDATE_BYTES:
            with suppress(TaskonomyError):
                read_records(file, _HEADINGS, _REQUIRED, header_only=True)
                tables.append(file)
    return tables


def _join_path(table: Path, path_text: str) -> Path:
    return table.parent / Path(path_text.replace("\\", "/")).expanduser()


def _resolve_file(table: Path, record: Record, column: str) -> Path:
    path_text = record.cells[column]
    file = _join_path(table, path_text)
    if not path_text or "\0" in path_text or not file.exists():
        raise TaskonomyError(
            f"{table}, line {record.line}: the {column} file {path_text!r} does not exist. "
            "Give paths from the table's own directory, or absolute ones."
        )
    return file


def _get_row_axis(table: Path, record: Record) -> str:
    rows = record.cells["rows"].casefold()
    if rows not in ("", "frames", "regions"):
        raise TaskonomyError(f"{table}, line {record.line}: found {rows!r} under rows. Write frames or regions.")
    return rows


def _read_series(files: SeriesReader, file: Path, rows: str, event_seconds: float, tr_seconds: float | None) -> Series:
    series = files.read(file, rows_are_regions=rows == "regions")
    is_bare = not (rows or series.regions or file.suffix.lower() == ".netts")
    if is_bare and tr_seconds and _infer_rows(file, series, event_seconds / tr_seconds) == "regions":
        series = files.read(file, rows_are_regions=True)
    if files.atlas and not is_dense(file.name):
        if series.regions or len(files.atlas.names) != series.signal.shape[1]:
            series = series._replace(
                notes=("Runs for which the atlas was not used: they are named, or differ in size",)
            )
        else:
            series = series._replace(regions=files.atlas.names)
    return series._replace(frames=series.frame_numbers + (files.options.dummy_scans or 0))


def _infer_rows(file: Path, series: Series, event_frames: float) -> str:
    """A bare matrix does not say which axis is time. The events do, if one axis is far too short for them."""
    shape = series.signal.shape
    if min(shape) >= MIN_TIME_AXIS_SHARE * event_frames or shape[0] == shape[1]:
        raise TaskonomyError(
            f"{file} is {shape[0]} by {shape[1]}, and either could be time. "
            "Add a column named rows to the table of runs, holding frames or regions."
        )
    return "frames" if shape[0] > shape[1] else "regions"
