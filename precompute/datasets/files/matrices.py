"""Matrices of numbers, as .npy or as text."""

import re
from io import BytesIO
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from precompute.datasets.dataset import Series
from taskonomy_core.errors import TaskonomyError
from taskonomy_core.tables.cells import find_separator
from taskonomy_core.tables.header import HEADER_SEARCH_ROWS, find_matrix_header, is_number
from taskonomy_core.text import MISSING_WORDS, normalize_heading, read_text, split_rows

MAX_TEXT_MEGABYTES = 500

_HASH_SUFFIX = re.compile(r"_hash-\S+$")  # XCP-D's multiverse layout appends it to every column name
_NO_DATA = re.compile(r'[ \t,;|"]*|#(?![A-Z/0]+[!?]?[\t,;]).*')  # empty, or a comment but not #N/A
_NOT_REGIONS = {"", "time", "time_s", "seconds", "frame", "volume", "index", "tr", "timepoint", "unnamed_0"}
_NULLS = [spelling for word in MISSING_WORDS for spelling in (word, word.upper(), word.title())]


def read_npy(file: Path) -> np.ndarray:
    try:
        with file.open("rb") as stream:
            matrix = np.lib.format.read_array(stream)
    except Exception as error:  # a damaged header reaches numpy's parser, which raises many exception types
        raise TaskonomyError(f"{file} is empty, cut short or damaged ({error}). Download it again.") from error
    if matrix.ndim != 2 or not matrix.size:
        raise TaskonomyError(f"{file} has the shape {matrix.shape} where a matrix belongs. Save frames and regions.")
    return matrix


def read_numeric_npy(file: Path) -> np.ndarray:
    matrix = read_npy(file)
    if matrix.dtype.kind not in "fiu":
        raise TaskonomyError(f"{file} holds {matrix.dtype} values, not numbers. Download it again or remove the run.")
    return matrix


def read_text_matrix(file: Path, rows_are_regions: bool = False) -> Series:
    """A row per frame, under the names of the columns if there are any, or its transpose. Missing values become NaN."""
    if file.stat().st_size > MAX_TEXT_MEGABYTES * 2**20:
        raise TaskonomyError(f"{file} is larger than {MAX_TEXT_MEGABYTES} MB, the limit for text. Save it as .npy.")
    lines = [line for line in read_text(file).splitlines() if not _NO_DATA.fullmatch(line)]
    head = "\n".join(lines[:HEADER_SEARCH_ROWS])
    separator = find_separator(head, str(file))
    if not lines or separator not in lines[len(lines) // 2]:  # columns lined up with spaces, as FSL and AFNI write
        lines, separator = ["\t".join(line.split()) for line in lines], "\t"
    numbered_rows = list(split_rows("\n".join(lines[:HEADER_SEARCH_ROWS]), separator, str(file)))
    if not (header_position := find_matrix_header(numbered_rows)):
        raise TaskonomyError(f"{file} is empty or holds no rows of numbers. Make it again, with a row per frame.")
    rows, first = [cells for _, cells in numbered_rows], header_position.first_data_index
    width = len(rows[first])
    header = (
        []
        if header_position.row_index is None
        else [_HASH_SUFFIX.sub("", cell) for cell in rows[header_position.row_index]]
    )
    if len(header) == width - 1 and rows[first][0] == "1":  # R writes no heading over its row numbers
        header = ["", *header]
    if header and len(header) != width:
        raise TaskonomyError(f"{file} has {len(header)} headings over {width} columns. Give each column one name.")
    decimal = (
        "," if separator != "," and any("," in line for line in lines[first : first + HEADER_SEARCH_ROWS]) else "."
    )
    body = "\n".join(lines[first:])
    if rows_are_regions:
        labels = tuple(cells[0] for _, cells in split_rows(body, separator, str(file)))
        labelled = header[:1] == [""] or _are_row_labels(labels)
        signal = _parse_numbers(file, body, separator, decimal, width, list(range(labelled, width)))
        return Series(signal.T, labels if labelled else None)
    kept = [column for column in range(width) if not header or normalize_heading(header[column]) not in _NOT_REGIONS]
    signal = _parse_numbers(file, body, separator, decimal, width, kept)
    return Series(signal, tuple(header[column] for column in kept) if header else None)


def _are_row_labels(cells: tuple[str, ...]) -> bool:
    """Names, or numbers counted from 0 or 1."""
    counted = any(cells == tuple(map(str, range(start, start + len(cells)))) for start in (0, 1))
    return counted or 2 * sum(is_number(cell) or cell.casefold() in MISSING_WORDS for cell in cells) < len(cells)


def _parse_numbers(file: Path, body: str, separator: str, decimal: str, width: int, kept: list[int]) -> np.ndarray:
    names = [str(column + 1) for column in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            BytesIO(body.encode()),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(body) * 4 + 1024),
            pyarrow.csv.ParseOptions(delimiter=separator),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.float64()),
                null_values=_NULLS,
                decimal_point=decimal,
                include_columns=[names[column] for column in kept],
            ),
        )
        return np.stack([column.to_numpy() for column in table.columns], axis=1)
    except ValueError as error:
        raise TaskonomyError(
            f"{file} is cut short or holds something other than numbers ({str(error)[:120]}). Copy or make it again."
        ) from error
