"""Event files: tables as in BIDS, and FSL's three columns with a file per trial type, as HCP ships them."""

import math
import re
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from precompute.datasets import hcp
from precompute.datasets.dataset import Event, Run, State
from precompute.datasets.exclusions import ExclusionLog
from precompute.datasets.files.records import Record, parse_records
from precompute.datasets.states import Trial
from taskonomy_core.errors import TaskonomyError, format_truncated_list
from taskonomy_core.tables.header import Headings, is_number
from taskonomy_core.text import MISSING_WORDS, normalize_heading, parse_numbers, read_text

UNTIMED = "Events without a usable onset or duration"
UNMATCHED = "Event files that match no series"
MAX_EVENT_SECONDS = 1e12
NO_CONDITION_COLUMN = "none"

_HEADINGS: Headings = {
    "onset": ("onset", "onset_s", "onset_seconds", "onsets"),
    "duration": ("duration", "duration_s", "duration_seconds", "durations"),
    "trial_type": ("trial_type", "trialtype", "condition", "state"),
}
_AFNI_ADVICE = "For AFNI timing files, with a line of onsets per run, add a column event_duration to the table of runs."
_NO_TRIAL_TYPE = ("", "n/a")  # a condition may well be called "none" or "null"
_CONDITION_HINT = re.compile("type|cond|stim|event|value|label|categor|code")


def read_any_events(
    path: Path, task: str, exclusions: ExclusionLog, condition_column: str | None = None
) -> list[Trial]:
    if path.is_file():
        return read_event_table(path, task, exclusions, condition_column)
    if condition_column and condition_column != NO_CONDITION_COLUMN:
        raise TaskonomyError(
            f"{path} holds a file per condition, where `condition_column` has no use. Leave it out.",
            [{"condition_column": None}],
        )
    timings = {file: parse_ev(read_text(file), str(file), exclusions) for file in sorted(path.glob("[!.]*.txt"))}
    for file in (file for file, rows in timings.items() if not rows):
        exclusions.add("Event files without an event", str(file))
    return [(*timing, file.stem) for file, rows in timings.items() for timing in rows]


def read_event_table(
    file: Path, task: str, exclusions: ExclusionLog, condition_column: str | None = None
) -> list[Trial]:
    with file.open("rb") as stream:
        return parse_event_table(stream, str(file), task, exclusions, condition_column)


def parse_event_table(
    stream: BinaryIO, file: str, task: str, exclusions: ExclusionLog, condition_column: str | None = None
) -> list[Trial]:
    """Where no row has a trial type, the task is the one state."""
    headings, required = dict(_HEADINGS), ["onset", "duration"]
    if condition_column:
        headings["trial_type"] = ()
    if condition_column and condition_column.casefold() != NO_CONDITION_COLUMN:
        headings[condition_column] = headings["trial_type"] = (normalize_heading(condition_column),)
        required.append(condition_column)
    records = parse_records(stream, file, headings, required)
    onsets, durations = (
        parse_numbers([(line, cells[column]) for line, cells, _ in records], file, f"the {column} in seconds")
        for column in ("onset", "duration")
    )
    has_trial_types = any(record.cells["trial_type"].casefold() not in _NO_TRIAL_TYPE for record in records)
    if not has_trial_types and not condition_column:
        _refuse_other_condition_columns(file, records)
    has_trial_types, trials = has_trial_types or not task, []
    for (line, cells, _), onset, duration in zip(records, onsets, durations, strict=True):
        if not _is_timed(onset, duration):
            exclusions.add(UNTIMED, f"{file}, line {line}")
        elif has_trial_types and cells["trial_type"].casefold() in _NO_TRIAL_TYPE:
            exclusions.add("Events without a trial type", f"{file}, line {line}")
        else:
            trials.append((onset, duration, normalize_code(cells["trial_type"]) if has_trial_types else ""))
    return trials


def normalize_code(text: str) -> str:
    """A column of integer codes is written as floats where one is missing, and 1.0 is still the code 1."""
    return match[1] if (match := re.fullmatch(r"(-?\d+)[.,]0+", text)) else text


def _refuse_other_condition_columns(file: str, records: list[Record]) -> None:
    """Without this, conditions under another heading would be merged into one state."""
    for heading in records[0].other_cells if records else ():
        values = {record.other_cells[heading] for record in records} - MISSING_WORDS
        if _CONDITION_HINT.search(heading.casefold()):
            could_be_conditions = len(values) < max(len(records), 3)
        else:
            could_be_conditions = len(values) <= max(len(records) / 2, 2) and not all(map(is_number, values))
        if len(values) > 1 and could_be_conditions:
            raise TaskonomyError(
                f"{file} has no trial_type, but its column {heading} holds {format_truncated_list(sorted(values), 3)}. "
                f"If those are the conditions, give `condition_column={heading}`; to make each task one state, give "
                "`state_level=task`.",
                [{"condition_column": heading}, {"state_level": "task"}],
            )


def read_ev_directory(directory: Path, states: list[State], exclusions: ExclusionLog) -> list[Event]:
    """The events of `states`, all of one task. Other files in the directory are trials and cues, not states."""
    stems = {file.stem.lower(): file for file in sorted(directory.glob("*.txt"), key=str)}
    files = {hcp.EVENT_FILE_ALIASES.get(stem, stem): file for stem, file in stems.items()}
    events = []
    for state in states:
        if file := files.get(state.trial_type.lower()):
            events += [Event(*timing, state.name) for timing in parse_ev(read_text(file), str(file), exclusions)]
        else:
            exclusions.add("Event files that are missing", str(directory / f"{state.trial_type}.txt"))
    return events


def add_ev_events(run: Run, directory: Path, states: list[State], exclusions: ExclusionLog) -> Run:
    """`run` with the events of `states`, and with those of its task's cues that have a file."""
    cues = [state for state in hcp.NUISANCE_STATES if state.task == run.task.upper()]
    cues = [state for state in cues if (directory / f"{state.trial_type}.txt").exists()]
    return replace(
        run,
        events=read_ev_directory(directory, states, exclusions),
        nuisance_events=read_ev_directory(directory, cues, exclusions) if cues else (),
    )


def parse_ev(text: str, location: str, exclusions: ExclusionLog) -> list[tuple[float, float]]:
    """Onsets and durations in seconds."""
    timings, could_be_onsets = [], []
    for line_number, line in enumerate(text.splitlines(), start=1):
        cells = line.split()
        if len(cells) < 2 or ";" in line:
            cells = re.findall(r"[^;]+" if ";" in line else r"[^,]+", line.strip())
        if not cells:
            continue
        try:
            cleaned = [cell.strip(' ,"').replace(",", ".") for cell in cells]
            numbers = [math.nan if cell.casefold() in MISSING_WORDS else float(cell) for cell in cleaned]
            onset, duration, amplitude = numbers if len(numbers) != 2 else [*numbers, 1.0]
        except ValueError as error:
            raise TaskonomyError(
                f"{location}, line {line_number}: found {line.strip()[:60]!r} where onset, duration and amplitude "
                f"belong. Give three numbers a line and no header. {_AFNI_ADVICE}"
            ) from error
        could_be_onsets.append(onset < duration and (len(numbers) == 2 or amplitude > max(duration, 1)))
        if not _is_timed(onset, duration):
            exclusions.add(UNTIMED, f"{location}, line {line_number}")
        elif amplitude != 0:  # FSL writes `0 0 0` for "no events"
            timings.append((onset, duration))
    if could_be_onsets and all(could_be_onsets):
        raise TaskonomyError(
            f"{location}: the numbers of every line rise, so they look like onsets alone. Give onset, duration and an "
            f"amplitude of 1 on each line. {_AFNI_ADVICE}"
        )
    return timings


def _is_timed(onset: float, duration: float) -> bool:
    return abs(onset) < MAX_EVENT_SECONDS and 0 <= duration < MAX_EVENT_SECONDS
