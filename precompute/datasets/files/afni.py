"""AFNI's text formats: the series of 3dNetCorr and the tables of 3dROIstats."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from precompute.datasets.dataset import Series
from taskonomy_core.errors import TaskonomyError
from taskonomy_core.tables.cells import split_text_rows
from taskonomy_core.text import Row, normalize_heading, parse_numbers, read_text

HEADER_SEARCH_BYTES = 2**17  # a row of 5,000 regions

_MEAN_HEADING = re.compile(r"(nz)?mean_", re.IGNORECASE)
_ROI_STATS_HEADER = re.compile(rb"(sub.brick|^name|#)\W+(nz)?mean_|mean_\w+\W+sub.brick", re.IGNORECASE | re.MULTILINE)
# With -quiet there is no header, and a tab precedes each value. A label without voxels has a blank.
_QUIET_ROW = re.compile(rb"(?=[^\n]*\.)(\t(-?\d+\.\d{6}| |0))+\r?\n")


def read_netts(file: Path) -> Series:
    """A row per region, which starts with the region's integer label if 3dNetCorr had -ts_label."""
    rows = [line.split() for line in read_text(file).splitlines() if line.strip()]
    has_labels = bool(rows) and all(row[0].isdecimal() for row in rows)
    regions = tuple(f"label {row[0]}" for row in rows) if has_labels else None
    return Series(_convert_rows(file, [row[has_labels:] for row in rows]).T, regions)


def is_roi_stats(file: Path) -> bool:
    with file.open("rb") as stream:
        head = stream.read(HEADER_SEARCH_BYTES)
    return bool(_ROI_STATS_HEADER.search(head) or _QUIET_ROW.match(head))


def read_roi_stats(file: Path) -> Series:
    """A row per frame, beside columns of names. Only the means are used: of all voxels, or else of nonzero ones."""
    if _QUIET_ROW.match((text := read_text(file))[:HEADER_SEARCH_BYTES].encode()):
        lines = [line.split("\t") for line in text.splitlines() if line.strip()]
        if label := next((cells[0] for cells in lines if cells[0].strip()), ""):
            raise TaskonomyError(f"{file} has a row labelled {label[:40]!r}, which is no frame. Remove it.")
        return Series(_convert_rows(file, [[cell.strip() or "nan" for cell in cells[1:]] for cells in lines]))
    rows = split_text_rows(text, str(file))
    start = next((index for index, (_, cells) in enumerate(rows) if any(map(_MEAN_HEADING.match, cells))), 0)
    header = list(map(normalize_heading, rows[start][1]))
    body = _drop_row_names(file, rows[start + 1 :])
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


def _drop_row_names(file: Path, rows: list[Row]) -> list[Row]:
    """-1Dformat puts each row's name on a comment line above it."""
    is_name = [cells[0].startswith("#") for _, cells in rows]
    if not any(is_name):
        return rows
    for (line, cells), is_name_row, follows_name in zip(rows, is_name, [False, *is_name], strict=False):
        if not (is_name_row or follows_name):
            raise TaskonomyError(
                f"{file}, line {line}: found {' '.join(cells).strip()[:40]!r} without a sub-brick's name above it. "
                "Remove that line, or run 3dROIstats again."
            )
    return [row for row, is_name_row in zip(rows, is_name, strict=True) if not is_name_row]


def _convert_rows(file: Path, rows: list[list[str]]) -> np.ndarray:
    with suppress(ValueError):
        if (matrix := np.array(rows, dtype=float)).size:
            return matrix
    raise TaskonomyError(f"{file} is empty, cut short or holds something other than numbers. Make it again.")
