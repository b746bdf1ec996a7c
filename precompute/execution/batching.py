"""Grouping work."""

from collections.abc import Sequence


def split_evenly[Item](items: Sequence[Item], max_size: int) -> list[tuple[Item, ...]]:
    """As few groups as possible, of nearly equal size."""
    count = -(-len(items) // max_size)
    return [tuple(items[len(items) * i // count : len(items) * (i + 1) // count]) for i in range(count)]
