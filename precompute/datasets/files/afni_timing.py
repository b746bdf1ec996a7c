"""AFNI's stimulus timing files, one for each condition: a line for each run, or global times."""

import math
import re
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from precompute.datasets.exclusions import ExclusionLog
from precompute.datasets.states import Trial
from taskonomy_core.errors import TaskonomyError
from taskonomy_core.text import read_text

TIMING_SUFFIXES = (".1d", ".txt")

# An onset, any amplitude modulators, and an optional duration: 12.5*3,1:20
_TIMING = re.compile(r"(?P<onset>[^*:]+)(\*[^:]+)?(:(?P<duration>.+))?")

Timing = tuple[float, float]
"""Onset and duration in seconds."""


class RunPosition(NamedTuple):
    """Where a run stands among those that share the timing files."""

    line: int
    """Its line in files with one for each run, from 1."""
    line_count: int
    """How many lines the table of runs uses."""
    is_numbered: bool
    """Whether the table gives `line` itself, so that the files may have more lines."""
    measure_interval: Callable[[float], tuple[float, float, bool]]
    """From the last global time: the run's start and end in global time, and whether it is its subject's last."""


def has_afni_timing(directory: Path) -> bool:
    """Whether the files are AFNI's by their suffix or by their durations. FSL's three columns have neither."""
    return any(file.suffix.lower() == ".1d" or re.search(r"\d:\d", read_text(file)) for file in _list_files(directory))


def read_afni_timing(
    directory: Path, position: RunPosition, duration_seconds: float, exclusions: ExclusionLog
) -> list[Trial]:
    """`duration_seconds` serves the onsets that have no duration of their own, and is NaN if unknown."""
    contents = {file: _parse_lines(file, duration_seconds) for file in _list_files(directory)}
    onsets = [timing[0] for lines in contents.values() for line in lines for timing in line if timing]
    last_onset, trials = max(onsets, default=0), []
    for file, lines in contents.items():
        if global_timings := _find_global_timings(file, lines, position, last_onset):
            start, stop, is_last = position.measure_interval(last_onset)
            timings = [
                (onset_seconds - start, duration_seconds)
                for onset_seconds, duration_seconds in global_timings
                if (start <= onset_seconds or not start) and (onset_seconds < stop or is_last)
            ]
        elif 1 <= position.line <= len(lines) and (position.is_numbered or position.line_count == len(lines)):
            timings = list(filter(None, lines[position.line - 1]))
        else:
            raise TaskonomyError(
                f"{file} is read as AFNI timing with a line for each run, and has {len(lines)} line(s), but the table "
                f"of runs needs {position.line_count}. Give each run's line in a column named run."
            )
        exclusions.add(
            "Negative onsets in AFNI timing, which AFNI ignores",
            str(file),
            sum(onset_seconds < 0 for onset_seconds, _ in timings),
        )
        trials += [(onset, duration, file.stem) for onset, duration in timings if onset >= 0]
    return trials


def _find_global_timings(
    file: Path, lines: list[list[Timing | None]], position: RunPosition, last_onset: float
) -> list[Timing]:
    """Empty where the file has a line for each run. To AFNI, one onset on each line means global times."""
    timings = [line[0] for line in lines if len(line) == 1 and line[0]]
    if len(timings) < len(lines) or len(set(timings)) < len(timings):
        return []
    if len(lines) != position.line_count:
        return timings
    is_sequential = all(0 <= onset <= next_onset - duration for (onset, duration), (next_onset, _) in pairwise(timings))
    if len(lines) == 1 or not is_sequential:
        return []
    start, stop, _ = position.measure_interval(last_onset)
    if timings[-1][0] < stop - start:
        raise TaskonomyError(
            f"{file} has one onset on each of {len(lines)} lines, for as many runs. AFNI reads that as global times, "
            "from the start of the first run. If each line is a run, add * to the first line; otherwise convert the "
            "file with timing_tool.py -global_to_local."
        )
    return timings


def _parse_lines(file: Path, duration_seconds: float) -> list[list[Timing | None]]:
    """None stands for AFNI's placeholder, an asterisk."""
    lines = filter(None, (line.partition("#")[0].split() for line in read_text(file).splitlines()))
    return [[None if cell == "*" else _parse_cell(file, cell, duration_seconds) for cell in cells] for cells in lines]


def _parse_cell(file: Path, cell: str, duration_seconds: float) -> Timing:
    try:
        fields = match.groupdict() if (match := _TIMING.fullmatch(cell)) else {"onset": cell, "duration": None}
        onset, duration = float(fields["onset"] or ""), float(fields["duration"] or duration_seconds)
    except ValueError as error:
        raise TaskonomyError(f"{file}: found {cell[:40]!r} where AFNI's onset or onset:duration belongs.") from error
    if not (math.isfinite(onset) and (onset < 0 or 0 <= duration < math.inf)):
        raise TaskonomyError(
            f"{file} is AFNI timing, and {cell[:40]!r} has no usable onset or duration. Give the duration in seconds "
            "in a column event_duration of the table of runs."
        )
    return onset, duration


def _list_files(directory: Path) -> list[Path]:
    return [file for file in sorted(directory.glob("[!.]*")) if file.suffix.lower() in TIMING_SUFFIXES]
