"""For anything else: a table with a row per run, giving its subject, series file, events file and TR."""

import math
import re
from collections import defaultdict
from contextlib import suppress
from functools import partial
from pathlib import Path

from precompute.datasets.dataset import Dataset, Event, Origin, Run, Series
from precompute.datasets.exclusions import ExclusionLog
from precompute.datasets.files.afni import has_afni_timing, read_afni_timing
from precompute.datasets.files.events import read_any_events
from precompute.datasets.files.images import is_dense
from precompute.datasets.files.records import Record, read_records
from precompute.datasets.files.series import SeriesReader
from precompute.datasets.options import ReadOptions, get_session, normalize_subject, strip_session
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
_MIN_TIME_AXIS_SHARE = 0.6  # of the time that the events take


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
    rows_by_events: dict[str, list[str]] = defaultdict(list)
    for _, cells, _ in records:
        rows_by_events[cells["events"]].append(cells["series"])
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
            if (earlier := runs[series][0]).cells != cells:
                raise TaskonomyError(f"{table}, lines {earlier.line} and {line} both list {series}. Keep one.")
            exclusions.add("Rows that stand twice", f"{table}, line {line}")
            continue
        trials = _read_trials(table, record, rows_by_events[cells["events"]], options, exclusions)
        events = names.create_events(cells["task"], trials)
        tr_seconds = None if math.isnan(time) else time
        read_series = partial(
            _read_series, files, series, _get_row_axis(table, record), events, options.tr_seconds or tr_seconds
        )
        session = cells["session"] or get_session(cells["subject"])
        runs[series] = record, Run(subject, cells["task"], str(series), tr_seconds, events, read_series, session)
    ordered = sorted((run for _, run in runs.values()), key=lambda run: (run.subject, run.task, run.location))
    return Dataset(
        "Table of runs", Origin("Task fMRI", "measured", "", ""), names.list_states(), ordered + unselected, exclusions
    )


def _read_trials(
    table: Path, record: Record, sharing_series: list[str], options: ReadOptions, exclusions: ExclusionLog
) -> list[Trial]:
    """`sharing_series` are those with the same events cell, in the table's order: an AFNI file's lines."""
    line, cells, _ = record
    if cells["events"].casefold() in MISSING_WORDS:
        return []
    path = _resolve_file(table, record, "events")
    if not (path.is_dir() and (cells["event_duration"] or has_afni_timing(path))):
        return read_any_events(path, cells["task"], exclusions, options.event_column)
    (duration,) = parse_numbers([(line, cells["event_duration"])], str(table), "the duration in seconds")
    if number := re.fullmatch(r"\D*(\d{1,6})(\.0)?", cells["run"]):
        return read_afni_timing(path, int(number[1]), None, duration)
    return read_afni_timing(path, sharing_series.index(cells["series"]) + 1, len(sharing_series), duration)


def _find_tables(root: Path) -> list[Path]:
    tables = []
    for file in sorted(root.iterdir()):
        if file.suffix.lower() in _SUFFIXES and file.is_file() and file.stat().st_size < _MAX_CANDIDATE_BYTES:
            with suppress(TaskonomyError):
                read_records(file, _HEADINGS, _REQUIRED, header_only=True)
                tables.append(file)
    return tables


def _resolve_file(table: Path, record: Record, column: str) -> Path:
    written = record.cells[column]
    file = table.parent / Path(written.replace("\\", "/")).expanduser()
    if not written or "\0" in written or not file.exists():
        raise TaskonomyError(
            f"{table}, line {record.line}: the {column} file {written!r} does not exist. "
            "Give paths from the table's own directory, or absolute ones."
        )
    return file


def _get_row_axis(table: Path, record: Record) -> str:
    rows = record.cells["rows"].casefold()
    if rows not in ("", "frames", "regions"):
        raise TaskonomyError(f"{table}, line {record.line}: found {rows!r} under rows. Write frames or regions.")
    return rows


def _read_series(files: SeriesReader, file: Path, rows: str, events: list[Event], tr_seconds: float | None) -> Series:
    series = files.read(file, rows_are_regions=rows == "regions")
    is_bare = not (rows or series.regions or file.suffix.lower() == ".netts")
    if is_bare and tr_seconds and _infer_rows(file, series, events, tr_seconds) == "regions":
        series = files.read(file, rows_are_regions=True)
    if files.atlas and not is_dense(file.name):
        if series.regions or len(files.atlas.names) != series.signal.shape[1]:
            series = series._replace(
                notes=("Runs for which the atlas was not used: they are named, or differ in size",)
            )
        else:
            series = series._replace(regions=files.atlas.names)
    return series._replace(frames=series.frame_numbers + (files.options.dummy_scans or 0))


def _infer_rows(file: Path, series: Series, events: list[Event], tr_seconds: float) -> str:
    """A bare matrix does not say which axis is time. The events do, if one axis is far too short for them."""
    needed = max((event.onset_seconds + event.duration_seconds for event in events), default=0) / tr_seconds
    shape = series.signal.shape
    if min(shape) >= _MIN_TIME_AXIS_SHARE * needed or shape[0] == shape[1]:
        raise TaskonomyError(
            f"{file} is {shape[0]} by {shape[1]}, and either could be time. "
            "Add a column named rows to the table of runs, holding frames or regions."
        )
    return "frames" if shape[0] > shape[1] else "regions"
