"""A map as text: one row or one column of numbers, with or without the names of the regions beside it."""

import re
from pathlib import Path

import numpy as np

from taskonomy_core.errors import TaskonomyError
from taskonomy_core.tables.cells import split_text_rows
from taskonomy_core.tables.header import is_number
from taskonomy_core.tables.margins import MARGIN_NAME
from taskonomy_core.text import MISSING_WORDS, Row, normalize_heading, parse_numbers, read_text

# A damaged first value, such as #DIV/0! or "about 1.5", must be refused and not taken for a heading.
_DAMAGED_VALUE = re.compile(r"#.*|.*\d[.,]\d.*")
# A missing value in a CSV file of one column, unless a heading follows.
_QUOTED_EMPTY_LINE = re.compile(r'^""(?=\r?$)(?![\s"]*[^\W\d])', re.MULTILINE)
_UNITLESS_CELLS = {"", "-", "–"}
_SHAPE_ADVICE = (
    "A map is one row or one column of numbers with a decimal point, with or without the names of its regions, and "
    "has no further columns."
)


def read_text_map(file: Path) -> tuple[tuple[str, ...], list[float]]:
    """The names, if the file has any, and the values."""
    rows = _read_rows(file)
    first = next((index for index, (_, cells) in enumerate(rows) if _is_data_row(cells)), len(rows))
    if first == len(rows):
        raise TaskonomyError(f"{file} has no row that ends in a number. {_SHAPE_ADVICE}")
    if first and set(rows[first][1]) <= _UNITLESS_CELLS:
        raise TaskonomyError(
            f"{file}, line {rows[first][0]}: a dash under the heading could be a unit or a missing value. Remove the "
            "line, or write n/a."
        )
    heading, body = rows[max(first - 1, 0) : first], rows[first:]
    widths = {len(cells) for _, cells in body}
    if len(body) == 2 and len(widths) == 1 and min(widths) > 2 and _is_counter(body[0][1]):
        heading, body = body[:1], body[1:]
    if len(body) == 1:
        line, cells = body[0]
        names = heading[0][1] if heading and len(heading[0][1]) == len(cells) else []
        start = bool(names) and not names[0]  # the index of a table with one row
        names, values = names[start:], [(line, cell) for cell in cells[start:]]
    elif widths in ({1}, {2}):
        is_data = [len(cells) in widths and _is_damaged(cells) for _, cells in heading]
        body = rows[first - sum(is_data) :]
        names, values = [cells[0] for _, cells in body if len(cells) == 2], [(line, cells[-1]) for line, cells in body]
    else:
        raise _create_shape_error(file, body)
    if names and all(map(is_number, names)):
        if not _is_counter(names):
            raise _create_shape_error(file, body)
        is_consecutive = int(names[-1]) - int(names[0]) == len(names) - 1 and int(names[0]) <= 1
        names = [] if is_consecutive else [f"label {name}" for name in names]
    if names and MARGIN_NAME.fullmatch(normalize_heading(names[-1])):
        raise TaskonomyError(f"{file} ends with {names[-1]!r}, which is no region. Remove it.")
    return tuple(names), parse_numbers(values, str(file), "an estimate")


def _read_rows(file: Path) -> list[Row]:
    """Without comments, and with any names before their values."""
    text = _QUOTED_EMPTY_LINE.sub("n/a", read_text(file))
    rows = [row for row in split_text_rows(text, str(file)) if not re.match(r"#(\s|#|$)", row[1][0])]
    if all(len(cells) == 1 for _, cells in rows):
        rows = [(line, cells[0].split()) for line, cells in rows]
    width = max((index + 1 for _, cells in rows for index, cell in enumerate(cells) if cell), default=0)
    rows = [(line, cells[:width]) for line, cells in rows]  # without trailing separators
    pairs = [cells for _, cells in rows if len(cells) == 2]
    has_names_last = 2 * sum(is_number(a) and bool(b) and not _is_value(b) for a, b in pairs) > len(pairs)
    return [(line, cells[::-1]) for line, cells in rows] if has_names_last else rows


def _is_data_row(cells: list[str]) -> bool:
    return _is_value(cells[-1]) or (not cells[-1] and sum(map(is_number, cells)) > 1)


def _is_value(cell: str) -> bool:
    return is_number(cell) or (bool(cell) and cell.casefold() in MISSING_WORDS)


def _is_damaged(cells: list[str]) -> bool:
    return not cells[-1] or bool(_DAMAGED_VALUE.fullmatch(cells[-1].replace("\N{FULLWIDTH FULL STOP}", ".")))


def _is_counter(cells: list[str]) -> bool:
    return all(map(str.isdecimal, cells)) and bool((np.diff(list(map(int, cells))) > 0).all())


def _create_shape_error(file: Path, body: list[Row]) -> TaskonomyError:
    width = max(len(cells) for _, cells in body)
    return TaskonomyError(f"{file} has {len(body):,} rows of up to {width:,} numbers. {_SHAPE_ADVICE}")
