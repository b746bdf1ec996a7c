"""AFNI's text formats: stimulus timing files, the series of 3dNetCorr and the tables of 3dROIstats."""

import math
import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from precompute.datasets.dataset import Series
from precompute.datasets.states import Trial
from taskonomy_core.errors import TaskonomyError
from taskonomy_core.tables.cells import split_text_rows
from taskonomy_core.text import normalize_heading, parse_numbers, read_text

TIMING_SUFFIXES = (".1d", ".txt")
HEADER_SEARCH_BYTES = 2**14

# An onset, any amplitude modulators, and an optional duration: 12.5*3,1:20
_TIMING = re.compile(r"(?P<onset>[^*:]+)(\*[^:]+)?(:(?P<duration>.+))?")
_MEAN_HEADING = re.compile(r"(nz)?mean_", re.IGNORECASE)
_ROI_STATS_HEADER = re.compile(rb"(sub.brick|^name)\W+(nz)?mean_|mean_\w+\W+sub.brick", re.IGNORECASE | re.MULTILINE)


def has_afni_timing(directory: Path) -> bool:
    """Whether the files are AFNI's by their suffix or by their durations. FSL's three columns have neither."""
    return any(file.suffix.lower() == ".1d" or re.search(r"\d:\d", read_text(file)) for file in _list_files(directory))


def read_afni_timing(directory: Path, run_number: int, run_count: int | None, duration_seconds: float) -> list[Trial]:
    """Line `run_number`, from 1, of a file for each condition. With `run_count`, each must have that many lines.

    `duration_seconds` serves the onsets that have no duration of their own, and is NaN if unknown.
    """
    trials = []
    for file in _list_files(directory):
        lines = [line for line in map(str.strip, read_text(file).splitlines()) if line and not line.startswith("#")]
        if not 1 <= run_number <= len(lines) or run_count not in (None, len(lines)):
            raise TaskonomyError(
                f"{file} is read as AFNI timing with a line for each run, and has {len(lines)} line(s), but the table "
                f"of runs needs {run_count or run_number}. Give each run's line in a column named run."
            )
        for cell in (cell for cell in lines[run_number - 1].split() if cell != "*"):
            try:
                fields = match.groupdict() if (match := _TIMING.fullmatch(cell)) else {"onset": cell, "duration": None}
                onset, duration = float(fields["onset"] or ""), float(fields["duration"] or duration_seconds)
            except ValueError as error:
                raise TaskonomyError(
                    f"{file}: found {cell[:40]!r} where AFNI's onset or onset:duration belongs."
                ) from error
            if not (math.isfinite(onset) and 0 <= duration < math.inf):
                raise TaskonomyError(
                    f"{file} is AFNI timing, and {cell[:40]!r} has no usable onset or duration. Give the duration in "
                    "seconds in a column event_duration of the table of runs."
                )
            trials.append((onset, duration, file.stem))
    return trials


def read_netts(file: Path) -> Series:
    """A row per region, which starts with the region's integer label if 3dNetCorr had -ts_label."""
    rows = [line.split() for line in read_text(file).splitlines() if line.strip()]
    has_labels = bool(rows) and all(row[0].isdecimal() for row in rows)
    regions = tuple(f"label {row[0]}" for row in rows) if has_labels else None
    return Series(_convert_rows(file, [row[has_labels:] for row in rows]).T, regions)


def is_roi_stats(file: Path) -> bool:
    with file.open("rb") as stream:
        return bool(_ROI_STATS_HEADER.search(stream.read(HEADER_SEARCH_BYTES)))


def read_roi_stats(file: Path) -> Series:
    """A row per frame, beside columns of names. Only the means are used: of all voxels, or else of nonzero ones."""
    rows = split_text_rows(read_text(file), str(file))
    start = next((index for index, (_, cells) in enumerate(rows) if any(map(_MEAN_HEADING.match, cells))), 0)
    header, body = list(map(normalize_heading, rows[start][1])), rows[start + 1 :]
    prefix = "mean_" if any(cell.startswith("mean_") for cell in header) else "nzmean_"
    columns = [index for index, cell in enumerate(header) if cell.startswith(prefix)]
    if not columns or not body:
        raise TaskonomyError(f"{file} has no columns Mean_LABEL, or no rows below them. Run 3dROIstats again.")
    for line, cells in body:
        if len(cells) <= columns[-1] or ("sub_brick" in header and not cells[header.index("sub_brick")][:1].isdigit()):
            raise TaskonomyError(
                f"{file}, line {line}: found {' '.join(cells)[:40]!r}, which is not a numbered sub-brick with all "
                "its means. Remove that line, or run 3dROIstats again."
            )
    values = parse_numbers([(line, cells[column]) for line, cells in body for column in columns], str(file), "a mean")
    regions = tuple(f"label {header[column].removeprefix(prefix)}" for column in columns)
    return Series(np.reshape(values, (len(body), len(columns))), regions)


def _list_files(directory: Path) -> list[Path]:
    return [file for file in sorted(directory.glob("[!.]*")) if file.suffix.lower() in TIMING_SUFFIXES]


def _convert_rows(file: Path, rows: list[list[str]]) -> np.ndarray:
    with suppress(ValueError):
        if (matrix := np.array(rows, dtype=float)).size:
            return matrix
    raise TaskonomyError(f"{file} is empty, cut short or holds something other than numbers. Make it again.")
