"""From a table's entries to a study, counting whatever is left out."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import PurePath
from typing import BinaryIO

import pandas as pd

from taskonomy_core.errors import TaskonomyError, format_truncated_list
from taskonomy_core.study import Manifest, Study
from taskonomy_core.study.manifest import TableReading
from taskonomy_core.tables.cells import read_sheets
from taskonomy_core.tables.forms import (
    HEADINGS,
    Entry,
    ParsedTable,
    Rows,
    Values,
    check_task_count,
    is_caption_row,
    read_long,
    read_matrix,
)
from taskonomy_core.tables.header import find_matrix_header, find_named_header
from taskonomy_core.tables.margins import find_margins, find_summary_seeds
from taskonomy_core.tables.source_sets import split_source_sets
from taskonomy_core.text import normalize_name

MAX_VALUE = 1e12
NO_PARADIGM = "Tasks"
PERCENT_RANGE = (10, 100)  # of the largest affinity

Transfer = tuple[int, str, tuple[str, ...]]
"""Seed, target and sources. Without sources, it is the target's own model: the diagonal."""


def import_table(stream: BinaryIO, name: str, values: Values | None = None, rows: Rows | None = None) -> Study:
    table = _parse_table(stream, name, values, rows)
    members = split_source_sets((entry.sources for entry in table.entries), {entry.target for entry in table.entries})
    spell, notes = _unify_spellings(table.entries, members)
    transfers = _select_transfers(table.entries, members, spell, name, notes)
    numbers, definition = pd.Series([entry.value for entry in transfers.values()]), "the table's value"
    if table.values == "affinity":
        numbers, definition = _convert_affinities(numbers)
        notes.append(f"Distance is {definition}.")
    elif (numbers < 0).any():
        line = min(transfers.values(), key=lambda entry: entry.value).line
        raise TaskonomyError(
            f"{name}, line {line}: found the distance {numbers.min():g}. A supervised task costs 0, so distances "
            "cannot be negative. Shift them, or name the column affinity if higher is better."
        )

    targets = dict.fromkeys(target for _, target, sources in transfers if sources)
    only_sources = sorted({source for _, _, sources in transfers for source in sources} - targets.keys())
    if only_sources:
        notes.append(
            f"These tasks are only sources, so they need not be covered: {format_truncated_list(only_sources)}."
        )
    if rows and not table.rows:
        notes.append("`rows` was not used: it is for a matrix, and this table names its target and source columns.")
    tasks = [*targets, *only_sources]
    check_task_count(len(tasks), name)
    distances = pd.DataFrame(
        [(seed, "transfer" if sources else "gold", target, list(sources)) for seed, target, sources in transfers],
        columns=["seed", "kind", "target", "sources"],
    ).assign(loss=math.nan, distance=numbers)
    diagonal, transfer = (distances.loc[distances["kind"] == kind, "distance"] for kind in ("gold", "transfer"))
    if diagonal.nunique() == 1 and diagonal.min() > transfer.max():
        notes.append(f"Left out {len(diagonal):,} value(s) on the diagonal as placeholders: worse than every transfer.")
        distances = distances.drop(diagonal.index).reset_index(drop=True)
    counts = distances["kind"].value_counts()
    own = f", and {counts['gold']:,} on the diagonal as the targets' own models" if "gold" in counts else ""
    summary = f"Read as {table.description}: {counts['transfer']:,} value(s) among {len(tasks):,} tasks{own}."
    states = pd.DataFrame({"state": tasks, "paradigm": NO_PARADIGM, "label": tasks})
    reading = TableReading(values=table.values, rows=table.rows, distance_definition=definition)
    manifest = Manifest(title=PurePath(name).name, provenance="imported", table_reading=reading)
    return Study(manifest, states, distances, notes=(summary, *notes))


def _convert_affinities(affinities: pd.Series) -> tuple[pd.Series, str]:
    """The distances and their definition. Percentages give the same distances as fractions."""
    if affinities.min() >= 0 and PERCENT_RANGE[0] < affinities.max() <= PERCENT_RANGE[1]:
        return 1 - affinities / 100, "1 less the table's value, which is read as a percentage"
    ceiling = max(1.0, affinities.max())
    return ceiling - affinities, f"{ceiling:g} less the table's value"


def _parse_table(stream: BinaryIO, name: str, values: Values | None, rows: Rows | None) -> ParsedTable:
    sheets = read_sheets(stream, name)
    readers: dict[str, Callable[[], ParsedTable]] = {
        title: partial(read_long, cells, header, name, values)
        for title, cells in sheets.items()
        if (header := find_named_header(cells, HEADINGS, ("target", "sources"), name))
        and not is_caption_row(cells, header)
    } or {
        title: partial(read_matrix, cells, matrix.row_index, name, values, rows)
        for title, cells in sheets.items()
        if (matrix := find_matrix_header(cells, has_row_names=True)) and matrix.row_index is not None
    }
    if len(readers) > 1:
        raise TaskonomyError(
            f"{name} has a table on each of the sheets {format_truncated_list(readers)}. Save one on its own."
        )
    for read in readers.values():
        return read()
    first_row = next((cells for sheet in sheets.values() for _, cells in sheet), None)
    raise TaskonomyError(
        f"{name} {f'starts with {format_truncated_list(first_row)[:80]!r}' if first_row else 'is empty'}. A transfer "
        "table has the columns target, sources and distance (or affinity), or is a matrix with task names along both "
        "edges."
    )


def _unify_spellings(entries: list[Entry], members: dict[str, list[str]]) -> tuple[Callable[[str], str], list[str]]:
    """Names that differ only in case or spacing are one task, unless the table itself tells them apart."""
    counts = Counter(dict.fromkeys((entry.target for entry in entries), 0))  # in a tie, as the targets spell it
    distinct: set[str] = set()
    for entry in entries:
        tasks = [entry.target, *members[entry.sources]]
        counts.update(tasks)
        tasks_by_key = {normalize_name(task): task for task in tasks}
        distinct.update(normalize_name(task) for task in tasks if tasks_by_key[normalize_name(task)] != task)
    # A matrix's diagonal pairs each row name with its column name, which proves nothing.
    as_both = {entry.target for entry in entries} & {task for entry in entries for task in members[entry.sources]}
    most_common = {normalize_name(task): task for task, _ in reversed(counts.most_common())}
    spelling = {
        task: task if normalize_name(task) in distinct and task in as_both else most_common[normalize_name(task)]
        for task in counts
    }
    respelled = [f"{task} as {canonical_name}" for task, canonical_name in spelling.items() if task != canonical_name]
    return spelling.__getitem__, [f"Read {format_truncated_list(respelled)}."] if respelled else []


def _select_transfers(
    entries: list[Entry],
    members_by_cell: dict[str, list[str]],
    spell: Callable[[str], str],
    name: str,
    notes: list[str],
) -> dict[Transfer, Entry]:
    summary_seeds = find_summary_seeds(entries)
    repeats = [entry for entry in entries if entry.seed not in summary_seeds]
    seeds = {seed: number for number, seed in enumerate(dict.fromkeys(entry.seed for entry in repeats))}
    margins = find_margins(repeats) if repeats else set()
    selected: dict[Transfer, Entry] = {}
    omitted: dict[str, list[int]] = defaultdict(list)
    if summary_seeds:
        reason = f"whose seed is a summary, not a repeat ({format_truncated_list(map(repr, sorted(summary_seeds)))})"
        omitted[reason] = [entry.line for entry in entries if entry.seed in summary_seeds]
    for entry in repeats:
        target, members = spell(entry.target), [spell(task) for task in members_by_cell[entry.sources]]
        is_own_model = entry.kind == "gold" or set(members) == {target}
        key = (seeds[entry.seed], target, () if is_own_model else tuple(sorted(set(members))))
        if entry.kind not in ("transfer", "gold"):
            omitted["of another kind than transfer"].append(entry.line)
        elif margins and margins & {normalize_name(entry.target), normalize_name(entry.sources)}:
            omitted[f"in a row or column of summaries ({format_truncated_list(sorted(margins))})"].append(entry.line)
        elif is_own_model and not abs(entry.value) < MAX_VALUE:
            continue  # an empty or infinite diagonal says only that a task is not its own source
        elif math.isnan(entry.value):
            omitted["without a value"].append(entry.line)
        elif not target or not (members or is_own_model):
            raise TaskonomyError(
                f"{name}, line {entry.line}: a value has no {'source' if target else 'target'}. Fill it in or "
                "remove the row."
            )
        elif target in members and not is_own_model:
            omitted["with the target among its own sources"].append(entry.line)
        elif not abs(entry.value) <= MAX_VALUE:
            raise TaskonomyError(
                f"{name}, line {entry.line}: found {entry.value:g}. Leave out transfers that are impossible."
            )
        elif key in selected and selected[key].value == entry.value:
            omitted["repeated"].append(entry.line)
        elif key in selected:
            raise TaskonomyError(
                f"{name}, lines {selected[key].line} and {entry.line}: {entry.sources} to {target} has two values, "
                f"{selected[key].value:g} and {entry.value:g}. Keep one, or tell repeats apart in a column named seed."
            )
        else:
            selected[key] = entry
    targets = {target for _, target, sources in selected if sources}
    for key in [key for key in selected if key[1] not in targets]:
        omitted["on the diagonal of a task that no transfer leads to"].append(selected.pop(key).line)
    notes += [
        f"Left out {len(lines):,} transfer(s) {reason}: line {format_truncated_list(dict.fromkeys(lines))}."
        for reason, lines in omitted.items()
    ]
    if not selected:
        raise TaskonomyError(" ".join([f"{name} holds no transfer from one task to another.", *notes]))
    return selected
