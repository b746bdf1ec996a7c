"""The cells of a table file as text, whatever its format."""

import json
import re
import zipfile
from collections.abc import Iterable, Iterator
from io import BytesIO
from itertools import islice
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
lazy import openpyxl

from taskonomy_core.errors import TaskonomyError
from taskonomy_core.tables.header import HEADER_SEARCH_ROWS
from taskonomy_core.text import SEPARATORS, THOUSANDS_OR_DECIMALS, Row, decode, split_rows

MAX_MEGABYTES = 100
MAX_ROWS = 1_000_000
MAX_UNPACKED_MEGABYTES = 500
MAX_CELLS = 6_000_000
MAX_DECODED_MEGABYTES = 200

_MERGED_RANGE = re.compile(rb"mergeCell\s+ref=.([A-Z]{1,3})(\d+):[A-Z]{1,3}(\d+)")


def read_sheets(stream: BinaryIO, name: str) -> dict[str, list[Row]]:
    """Rows by sheet. Files other than workbooks have one."""
    content = stream.read(MAX_MEGABYTES * 2**20 + 1)
    if len(content) > MAX_MEGABYTES * 2**20:
        raise TaskonomyError(f"{name} is larger than {MAX_MEGABYTES} MB, the limit for a table. Keep fewer sets.")
    if content.startswith(b"PAR1"):
        return {"": _collect_rows(_read_parquet_rows(content, name), name)}
    if content.startswith(b"PK\x03\x04"):
        return _read_workbook(content, name)
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise TaskonomyError(f"{name} is an old .xls workbook, or has a password. Save it as .xlsx or CSV.")
    return {"": split_text_rows(decode(content, name), name)}


def split_text_rows(text: str, name: str) -> list[Row]:
    separator = find_separator(text, name)
    rows = _collect_rows(split_rows(text, separator, name), name)
    if separator != ";":
        return rows
    # Semicolons go with decimal commas. A fourth decimal tells `parse_numbers` so, and leaves the value as it is.
    return [
        (line, [f"{cell}0" if "," in cell and THOUSANDS_OR_DECIMALS.fullmatch(cell) else cell for cell in cells])
        for line, cells in rows
    ]


def find_separator(text: str, name: str) -> str:
    """The one that gives the most first rows one width. A header settles a tie with decimal commas."""

    head = text[: 2**22]

    def score_separator(separator: str) -> tuple[int, int]:
        widths = [len(cells) for _, cells in islice(split_rows(head, separator, name), HEADER_SEARCH_ROWS)]
        return max(((widths.count(width), width) for width in widths if width > 1), default=(0, 0))

    return max(SEPARATORS, key=score_separator)


def _check_size(row_count: int, cell_count: int, name: str) -> None:
    for count, limit, unit in ((row_count, MAX_ROWS, "rows"), (cell_count, MAX_CELLS, "cells")):
        if count > limit:
            raise TaskonomyError(
                f"{name} has more than {limit:,} {unit}, the limit for a table. Keep fewer tasks, sets or columns."
            )


def _collect_rows(rows: Iterable[Row], name: str) -> list[Row]:
    collected_rows, cell_count = [], 0
    for row in rows:
        collected_rows.append(row)
        cell_count += len(row[1])
        _check_size(len(collected_rows), cell_count, name)
    return collected_rows


def _format_cell(value: object) -> str:
    if isinstance(value, list):
        return json.dumps(list(map(_format_cell, value)), ensure_ascii=False)
    return "" if value is None else str(value).strip()


def _read_parquet_rows(content: bytes, name: str) -> Iterator[Row]:
    try:
        _check_parquet_size(content, name)
        file = pq.ParquetFile(BytesIO(content))
        # pandas stores a matrix's row names last; they belong first.
        index = [c for c in (file.schema_arrow.pandas_metadata or {}).get("index_columns", []) if isinstance(c, str)]
        columns = index + [column for column in file.schema_arrow.names if column not in index]
        yield 1, ["" if column.startswith("__index_level_") else column.strip() for column in columns]
        records = (record for batch in file.iter_batches(4096) for record in batch.to_pylist())
        for line, record in enumerate(records, start=2):
            yield line, [_format_cell(record[column]) for column in columns]
    except (pa.ArrowException, OSError, ValueError, KeyError) as error:
        raise TaskonomyError(f"{name} is a damaged Parquet file ({error}). Save it again.") from error


def _check_parquet_size(content: bytes, name: str) -> None:
    """Run lengths and dictionaries let a few kilobytes stand for gigabytes, so count before decoding."""
    metadata = pq.read_metadata(BytesIO(content))
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
    _check_size(metadata.num_rows, sum(chunk.num_values for chunk in chunks), name)
    limit, byte_count = MAX_DECODED_MEGABYTES * 2**20, sum(chunk.total_uncompressed_size for chunk in chunks)
    if byte_count <= limit:
        table = pq.ParquetFile(BytesIO(content), read_dictionary=[chunk.path_in_schema for chunk in chunks]).read()
        for values in (chunk for column in table.columns for chunk in column.chunks):
            values = pc.list_flatten(values, recursive=True) if hasattr(values.type, "value_field") else values
            if pa.types.is_dictionary(values.type) and not pa.types.is_primitive(values.type.value_type):
                byte_count += pc.sum(pc.binary_length(values.dictionary).take(values.indices)).as_py() or 0
    if byte_count > limit:
        raise TaskonomyError(f"{name} unpacks to more than {MAX_DECODED_MEGABYTES} MB. Keep fewer sets or columns.")


def _check_workbook_size(content: bytes, name: str) -> None:
    """Counts closing tags, so that an oversized sheet is refused before its cells are parsed."""
    with zipfile.ZipFile(BytesIO(content)) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_MEGABYTES * 2**20:
            raise TaskonomyError(f"{name} unpacks to more than {MAX_UNPACKED_MEGABYTES} MB. Save the table as CSV.")
        cell_count = 0
        for sheet in (entry for entry in archive.namelist() if "/worksheets/" in entry):
            row_count = 0
            with archive.open(sheet) as stream:
                while chunk := stream.read(2**24):
                    row_count, cell_count = row_count + chunk.count(b"</row>"), cell_count + chunk.count(b"</c>")
                    _check_size(row_count, cell_count, name)


def _fill_merged_cells(rows: list[Row], sheet: Any) -> list[Row]:
    """A cell that is merged over several rows gives each its value. Merged over columns, it is a caption."""
    with sheet._get_source() as source:  # openpyxl's read-only mode does not list merged ranges
        last_lines = {
            (int(first), openpyxl.utils.column_index_from_string(column_letters.decode()) - 1): int(last)
            for column_letters, first, last in _MERGED_RANGE.findall(source.read())
        }
    merged: dict[int, tuple[int, str]] = {}
    for line, cells in rows if last_lines else ():
        for column, cell in enumerate(cells):
            if (line, column) in last_lines:
                merged[column] = last_lines[line, column], cell
            elif column in merged and line <= merged[column][0]:
                cells[column] = merged[column][1]
    return rows


def _read_workbook(content: bytes, name: str) -> dict[str, list[Row]]:
    try:
        _check_workbook_size(content, name)
        sheets = {}
        for sheet in openpyxl.load_workbook(BytesIO(content), read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # some writers state a wrong size, and read-only mode would trust it
            rows = ((line, list(map(_format_cell, values))) for line, values in enumerate(sheet.values, start=1))
            nonempty_rows = _collect_rows((row for row in rows if any(row[1])), name)
            # A workbook stores no empty cell at a row's end.
            width = max((len(cells) for _, cells in nonempty_rows), default=0)
            padded = ((line, cells + [""] * (width - len(cells))) for line, cells in nonempty_rows)
            sheets[sheet.title] = _fill_merged_cells(_collect_rows(padded, name), sheet)
        return sheets
    except TaskonomyError:
        raise
    except Exception as error:  # openpyxl lets zip, XML and lookup errors through
        raise TaskonomyError(f"{name} is not a readable .xlsx workbook ({error}). Save it again, or as CSV.") from error
