"""Small tables with named columns, as people save them."""

from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from taskonomy_core.errors import TaskonomyError, format_truncated_list
from taskonomy_core.tables.cells import read_sheets
from taskonomy_core.tables.header import Headings, find_named_header


class Record(NamedTuple):
    line: int
    cells: dict[str, str]
    """By column; empty where the table lacks the column."""
    other_cells: dict[str, str]
    """By heading, those of the columns that were not asked for."""


def read_records(file: Path, headings: Headings, required: Sequence[str], header_only: bool = False) -> list[Record]:
    with file.open("rb") as stream:
        return parse_records(stream, str(file), headings, required, header_only)


def parse_records(
    stream: BinaryIO, file: str, headings: Headings, required: Sequence[str], header_only: bool = False
) -> list[Record]:
    sheets = read_sheets(stream, file)
    for rows in sheets.values():
        if named := find_named_header(rows, headings, required, file):
            _, header = rows[named.row_index]
            body = [] if header_only else [row for row in rows[named.row_index + 1 :] if row[1] != header]
            columns = dict.fromkeys(headings) | named.columns
            return [_create_record(file, line, cells, header, columns) for line, cells in body]
    first = next((cells for rows in sheets.values() for _, cells in rows), None)
    description = f"starts with {format_truncated_list(first)[:80]!r}" if first else "is empty"
    raise TaskonomyError(f"{file} {description}. It needs a header with the columns {', '.join(required)}.")


def _create_record(file: str, line: int, cells: list[str], header: list[str], columns: dict[str, int | None]) -> Record:
    if any(cells[len(header) :]):
        raise TaskonomyError(
            f"{file}, line {line}: found {len(cells)} cells under {len(header)} headings. "
            "Write numbers with a decimal point, and quote text that holds the separator."
        )
    cells = cells + [""] * (len(header) - len(cells))
    others = {
        heading: cells[index] for index, heading in enumerate(header) if heading and index not in columns.values()
    }
    return Record(line, {name: "" if index is None else cells[index] for name, index in columns.items()}, others)
