"""The two forms of a transfer table: long (a row per transfer) and matrix."""

from itertools import pairwise
from typing import Literal, NamedTuple

from taskonomy_core.errors import TaskonomyError, format_truncated_list
from taskonomy_core.tables.header import NamedHeader, get_first_filled, is_number, is_text
from taskonomy_core.text import Row, normalize_heading, normalize_name, parse_numbers

Values = Literal["distance", "affinity"]
Rows = Literal["targets", "sources"]

MAX_TASKS = 1000
MAX_MATRIX_CELLS = (MAX_TASKS + 10) ** 2  # with room for names and totals

HEADINGS = {
    "target": ("target", "targets", "target_task"),
    "sources": ("sources", "source", "source_task", "source_tasks"),
    "distance": ("distance", "distances"),
    "affinity": ("affinity", "affinities", "similarity"),
    "seed": ("seed",),
    "kind": ("kind",),
}
_AXES: dict[str, Rows] = {"target": "targets", "targets": "targets", "source": "sources", "sources": "sources"}
_OPPOSITE: dict[Rows | None, Rows] = {"targets": "sources", "sources": "targets"}


class AmbiguousTableError(TaskonomyError):
    """The table could be read in two ways, and only the user knows which."""

    def __init__(self, message: str, option: Literal["values", "rows"]) -> None:
        super().__init__(message)
        self.option = option


class Entry(NamedTuple):
    line: int
    target: str
    sources: str
    value: float
    seed: str = ""
    kind: str = "transfer"


class ParsedTable(NamedTuple):
    entries: list[Entry]
    values: Values
    rows: Rows | None
    """None for the long form."""
    description: str


def check_task_count(count: int, name: str) -> None:
    if count > MAX_TASKS:
        raise TaskonomyError(f"{name} has {count:,} tasks, and the limit is {MAX_TASKS:,}. Keep fewer.")


def is_caption_row(rows: list[Row], header_match: NamedHeader) -> bool:
    """Whether `Target` and `Source` stand alone above a matrix's column names, and so are no long table's header."""
    captions, *following = ([cell for cell in cells if cell] for _, cells in rows[header_match.row_index :][:3])
    return (
        len(captions) == len(following) == 2 and all(map(is_text, following[0])) and any(map(is_number, following[1]))
    )


def read_long(rows: list[Row], header_match: NamedHeader, name: str, values: Values | None) -> ParsedTable:
    (header_line, header), columns = rows[header_match.row_index], header_match.columns
    for column_role, spellings in HEADINGS.items():
        if sum(normalize_heading(cell) in spellings for cell in header) > 1:
            raise TaskonomyError(f"{name}, line {header_line}: two columns could be the {column_role}. Remove one.")
    value_column, values = _find_value_column(header, columns, name, values)
    body = [(line, cells) for line, cells in rows[header_match.row_index + 1 :] if cells != header]
    _require_width(body, len(header), name)

    def get_column(index: int | None) -> list[str]:
        return [cells[index] if index is not None and index < len(cells) else "" for _, cells in body]

    targets, sources = get_column(columns["target"]), get_column(columns["sources"])
    check_task_count(len(set(map(normalize_heading, set(targets))) - {""}), name)
    last_used = max(value_column, *columns.values())
    for line, cells in body:
        if 1 < len(cells) <= last_used:  # a single cell is a footnote
            raise _create_short_row_error(name, line, cells, len(header))
    lines = [line for line, _ in body]
    numbers = parse_numbers(list(zip(lines, get_column(value_column), strict=True)), name, f"the {values}")
    kinds = [kind.casefold() for kind in get_column(columns.get("kind"))]
    # A column named kind has the study format's meaning only if it holds one of its values.
    kinds = kinds if "transfer" in kinds else ["transfer"] * len(body)
    seeds = list(map(normalize_name, get_column(columns.get("seed"))))
    entries = list(map(Entry, lines, targets, sources, numbers, seeds, kinds, strict=True))
    description = (
        f"a row per transfer under the header on line {header_line}, with {header[value_column]!r} as {values}"
    )
    return ParsedTable(entries, values, None, description)


def _find_value_column(
    header: list[str], columns: dict[str, int], name: str, values: Values | None
) -> tuple[int, Values]:
    """`values` wins over the column's heading."""
    value_kinds: list[Values] = ["affinity", "distance"] if values == "affinity" else ["distance", "affinity"]
    for value_kind in value_kinds:
        if value_kind in columns:
            return columns[value_kind], values or value_kind
    others = [index for index, cell in enumerate(header) if cell and index not in columns.values()]
    if len(others) != 1:
        raise TaskonomyError(
            f"{name} has the columns {format_truncated_list(filter(None, header), 8)}. Name one of them distance or "
            "affinity."
        )
    return others[0], values or _raise_ambiguous_values(name, f"the column {header[others[0]]!r}")


def _raise_ambiguous_values(name: str, location: str) -> Values:
    raise AmbiguousTableError(
        f"{name} does not say whether {location} holds distances (lower is better) or affinities (higher is better). "
        "Give `values=distance` or `values=affinity`.",
        "values",
    )


def _require_width(body: list[Row], width: int, name: str) -> None:
    for line, cells in body:
        if any(cells[width:]):
            raise TaskonomyError(
                f"{name}, line {line}: found {len(cells)} cells under {width} headings. "
                "Join sources with +, and write numbers with a decimal point."
            )


def _create_short_row_error(name: str, line: int, cells: list[str], width: int) -> TaskonomyError:
    return TaskonomyError(
        f"{name}, line {line}: found {len(cells)} cells under {width} headings, so the row is cut short. "
        "Complete it, or write n/a for what was not measured."
    )


def read_matrix(
    rows: list[Row], header_index: int, name: str, values: Values | None, direction: Rows | None
) -> ParsedTable:
    """A caption, or a corner cell such as `target` or `source \\ target`, says what the rows are."""
    (header_line, header), body = rows[header_index], rows[header_index + 1 :]
    if len(body) * len(header) > MAX_MATRIX_CELLS:
        raise TaskonomyError(
            f"{name} is a matrix of {len(body):,} rows by {len(header):,} columns, and the limit is {MAX_TASKS:,} "
            "tasks. Keep fewer."
        )
    first_column = min(cells.index(get_first_filled(cells)) for _, cells in body if any(cells))
    margin = first_column + _has_column_before_names(header, body, first_column)
    body = [(line, cells) for line, cells in body if any(cells[margin:])]
    row_names = {cells[margin].casefold() for _, cells in body} - {""}
    if header[margin].casefold() in row_names or all(len(cells) == len(header) + 1 and cells[-1] for _, cells in body):
        header = [*header[:margin], "", *header[margin:]]  # R writes no corner cell
    column_names = header[margin + 1 :]
    row_axis, label = _get_axis(header[margin]), body[0][1][margin:]
    if not any(label[1:]) and label[0].casefold() not in map(str.casefold, column_names):
        # A pandas pivot: this row names the rows' axis, and the corner cell names the columns'.
        row_axis, body = _get_axis(label[0]) or _OPPOSITE.get(row_axis), body[1:]
    left_captions = [cell for _, cells in body for cell in cells[:margin]]
    top_captions = rows[header_index - 1][1][margin + 1 :] if header_index else []
    row_axis = (
        _get_caption_axis(left_captions)
        or row_axis
        or _get_caption_axis(header[:margin])
        or _OPPOSITE.get(_get_caption_axis(top_captions))
    )
    _require_width(body, len(header), name)
    _require_whole_rows(body, header, margin, name)
    located_cells = [
        (line, cells[margin] or _get_left_name(cells[first_column]), column, cell)
        for line, cells in body
        for column, cell in zip(column_names, cells[margin + 1 :], strict=False)
        if column or cell
    ]
    numbers = parse_numbers([(line, cell) for line, _, _, cell in located_cells], name, "a number")
    entries = [
        Entry(line, row, column, number) for (line, row, column, _), number in zip(located_cells, numbers, strict=True)
    ]

    values = values or _raise_ambiguous_values(name, "its matrix")
    by_pair = {(entry.target, entry.sources): entry.value for entry in entries if entry.target != entry.sources}
    symmetric = all(by_pair.get((source, target)) == value for (target, source), value in by_pair.items())
    if not (direction or row_axis or symmetric):
        raise AmbiguousTableError(
            f"{name} does not say whether its rows are targets or sources. Give `rows=targets` or `rows=sources`, "
            "or write `target` or `source` in its corner cell.",
            "rows",
        )
    direction = direction or row_axis or "targets"
    if direction == "sources":
        entries = [entry._replace(target=entry.sources, sources=entry.target) for entry in entries]
    description = f"a matrix of {values} values under the header on line {header_line}, with {direction} as rows"
    description += f", named in column {margin + 1}" if margin > first_column else ""
    return ParsedTable(entries, values, direction, description)


def _has_column_before_names(header: list[str], body: list[Row], column: int) -> bool:
    """Whether `column` holds row numbers, a caption or groups, and the next one the rows' names."""
    pairs = [cells[column : column + 2] for _, cells in body if any(cells[column + 1 :])]
    if 2 * sum(is_text(second) for _, second in pairs) <= len(pairs):
        return False
    first, second, names = (
        set(map(str.casefold, cells)) - {""} for cells in (*zip(*pairs, strict=True), header[column + 1 :])
    )
    return len(first) == 1 < len(pairs) or all(map(str.isdigit, first)) or len(second & names) > len(first & names)


def _get_left_name(cell: str) -> str:
    """A row of totals may be named under the row numbers or the caption."""
    return cell if is_text(cell) and not _get_axis(cell) else ""


def _get_caption_axis(cells: list[str]) -> Rows | None:
    captions = {normalize_heading(cell) for cell in cells} - {""}
    axes = {_get_axis(caption) for caption in captions if caption.partition("_")[2] in ("", "task", "tasks")}
    return axes.pop() if len(axes) == len(captions) == 1 else None


def _get_axis(cell: str) -> Rows | None:
    return _AXES.get(normalize_heading(cell).partition("_")[0])


def _require_whole_rows(body: list[Row], header: list[str], margin: int, name: str) -> None:
    """A typed matrix may leave out its last diagonal cell or a whole triangle, and a footnote is one cell."""
    if all(len(after) == len(before) + 1 for (_, before), (_, after) in pairwise(body)) and len(body) > 2:
        return
    column_names = set(map(str.casefold, header))
    for line, cells in body:
        row_name = cells[margin].casefold()
        is_footnote = len(cells) == margin + 1 and row_name not in column_names
        if not is_footnote and set(map(str.casefold, header[len(cells) :])) - {row_name, ""}:
            raise _create_short_row_error(name, line, cells, len(header))
