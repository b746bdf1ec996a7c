"""The members of a set of sources, however the set is written."""

import re
from collections.abc import Iterable
from functools import cache

from taskonomy_core.study.model import SOURCE_JOINER
from taskonomy_core.text import normalize_name

MAX_PARTS = 40  # a longer cell is split at every joiner, without a search for names that hold one

_JOINERS = (SOURCE_JOINER, ";", ",", "|", "&")
_BRACKETED = re.compile(r"c?[\[({](.*)[\])}]", re.DOTALL)
_QUOTED = re.compile(r"'([^']*)'" + r'|"([^"]*)"')


def split_source_sets(cells: Iterable[str], targets: Iterable[str]) -> dict[str, list[str]]:
    """The members for each distinct cell. A target's name is never split, whatever it holds."""
    target_keys, cells = set(map(normalize_name, targets)), set(cells)
    single_keys = {
        normalize_name(cell) for cell in cells if not any(joiner in cell.strip(SOURCE_JOINER) for joiner in _JOINERS)
    }
    known = (target_keys | single_keys) - {""}
    return {cell: [cell] if cell and normalize_name(cell) in target_keys else _split(cell, known) for cell in cells}


def _split(cell: str, known: set[str]) -> list[str]:
    if bracketed := _BRACKETED.fullmatch(cell):  # a Python, numpy, JSON or R list
        if quoted := _QUOTED.findall(bracketed[1]):
            return [(single or double).strip() for single, double in quoted]
        if not bracketed[1].strip():
            return []
        cell = bracketed[1] if bracketed[0][0] in "[{" or "," in cell else cell
    if normalize_name(cell) in known:
        return [cell]
    splits = {joiner: _join_known_names(cell.split(joiner), joiner, known) for joiner in _JOINERS if joiner in cell}
    known_counts = {joiner: len(known & set(map(normalize_name, members))) for joiner, members in splits.items()}
    best = max(known_counts, key=known_counts.__getitem__, default="")
    # Only + is a joiner by definition. The others occur in names too, so they need a known member.
    if best == SOURCE_JOINER or known_counts.get(best):
        return splits[best]
    return [cell] if cell else []


def _join_known_names(parts: list[str], joiner: str, known: set[str]) -> list[str]:
    """Group adjacent parts into known names, leaving as few unknown parts, and then as few members, as possible."""

    @cache
    def solve(start: int) -> tuple[int, int, tuple[str, ...]]:
        options = []
        for stop in range(start + 1, len(parts) + 1):
            member = joiner.join(parts[start:stop]).strip()
            if (is_known := normalize_name(member) in known) or stop == start + 1:
                unknown_count, member_count, rest = solve(stop)
                options.append((unknown_count + (not is_known), member_count + 1, (member, *rest)))
        return min(options, default=(0, 0, ()))

    members = solve(0)[2] if len(parts) <= MAX_PARTS else map(str.strip, parts)
    return [member for member in members if member]
