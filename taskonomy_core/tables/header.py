"""Finding the header of a table, below any titles. Every reader of tables uses this module."""

import re
from collections.abc import Mapping, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

from taskonomy_core.errors import TaskonomyError
from taskonomy_core.text import MISSING_WORDS, Row, normalize_heading

HEADER_SEARCH_ROWS = 50

Headings = Mapping[str, Sequence[str]]
"""By column, its spellings; an earlier one wins."""

_NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)? ?%?|[-+]?inf|#?n/?a|nan", re.IGNORECASE)


class NamedHeader(NamedTuple):
    row_index: int
    columns: dict[str, int]
    """The index of each column that was found."""


class MatrixHeader(NamedTuple):
    row_index: int | None
    """None where the columns have no names."""
    first_data_index: int


def find_named_header(rows: list[Row], headings: Headings, required: Sequence[str], name: str) -> NamedHeader | None:
    """The first row that holds all of the `required` columns."""
    for row_index, (line, cells) in enumerate(rows[:HEADER_SEARCH_ROWS]):
        keys = list(map(normalize_heading, cells))
        matched_headings = {
            column: next(filter(keys.__contains__, spellings), "") for column, spellings in headings.items()
        }
        if all(matched_headings[column] for column in required):
            if repeated := [key for key in matched_headings.values() if key and keys.count(key) > 1]:
                raise TaskonomyError(f"{name}, line {line}: two columns are named {repeated[0]}. Remove one.")
            return NamedHeader(row_index, {column: keys.index(key) for column, key in matched_headings.items() if key})
    return None


def find_matrix_header(rows: list[Row], has_row_names: bool = False) -> MatrixHeader | None:
    """The names above a block of numbers. None if there is no such block."""
    head = [cells for _, cells in rows[:HEADER_SEARCH_ROWS]]
    if has_row_names:
        last_rows = {name.casefold(): index for index, (_, cells) in enumerate(rows) for name in _list_labels(cells)}
        for index, cells in enumerate(head):
            if sum(last_rows.get(cell, 0) > index for cell in set(map(str.casefold, cells)) - {""}) >= 2:
                return MatrixHeader(index, index + 1)
    first = next((index for index, cells in enumerate(head) if _holds_numbers(cells, has_row_names)), None)
    if first is None:
        return None
    width = len(head[first])
    first += _is_numbered_header(head[first : first + 2])
    # Titles, units and networks may stand there too, but the names are the row that varies most.
    best = max(reversed(range(first)), key=lambda index: len(set(head[index]) - {""}), default=None)
    named = best is not None and sum(map(bool, head[best])) >= max(width / 2, 1)
    return MatrixHeader(best if named else None, first)


def get_first_filled(cells: list[str]) -> str:
    return next((cell for cell in cells if cell), "")


def _list_labels(cells: list[str]) -> list[str]:
    """A row's name may follow its number, its group or a caption."""
    nonempty_cells = list(islice(filter(None, cells), 2))
    return nonempty_cells[:1] + [cell for cell in nonempty_cells[1:] if is_text(cell)]


def is_text(cell: str) -> bool:
    return not is_number(cell) and cell.casefold() not in MISSING_WORDS


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def _holds_numbers(cells: list[str], has_row_name: bool) -> bool:
    """Without a name, most cells suffice: a first frame with one bad cell must be refused, not taken for a header."""
    nonempty_cells = [cell for cell in cells if cell]
    if has_row_name:
        values = nonempty_cells[len(_list_labels(cells)) :]
        return len(values) > 1 and not any(map(is_text, values))
    return 2 * sum(map(is_number, nonempty_cells)) > len(nonempty_cells)


def _is_numbered_header(rows: list[list[str]]) -> bool:
    """Label numbers, as pandas and nilearn write: rising whole numbers over a row that is not."""
    labels = [cell for cell in rows[0] if is_number(cell)]
    if len(rows) < 2 or len(labels) < 2 or not all(label.isascii() and label.isdigit() for label in labels):
        return False
    rising = all(float(a) < float(b) for a, b in pairwise(labels))
    return rising and not all(cell.isdigit() for cell in rows[1] if is_number(cell))
