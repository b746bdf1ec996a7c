"""One order of regions for all runs, joined by name."""

import re
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from precompute.datasets.dataset import Run, Series
from precompute.datasets.exclusions import ExclusionLog
from taskonomy_core.errors import TaskonomyError, format_truncated_list
from taskonomy_core.text import normalize_name

MAX_REGIONS = 5000
MIN_COMMON_SHARE = 0.9  # the share of names that two files of one atlas have in common, at least


def get_region_names(series: Series, location: str) -> tuple[str, ...]:
    count = series.signal.shape[1]
    if count > MAX_REGIONS:
        raise TaskonomyError(
            f"{location} has {count:,} regions, and the limit is {MAX_REGIONS:,}. Parcellate it first."
        )
    names = series.regions or create_numbered_names(count)
    if repeated := _find_repeated_names(names):
        raise TaskonomyError(
            f"{location} has several regions named {format_truncated_list(repeated)}. Give each its own name."
        )
    return names


@lru_cache(maxsize=16)
def _find_repeated_names(names: tuple[str, ...]) -> list[str]:
    return [name for name, count in Counter(map(normalize_name, names)).items() if count > 1]


@lru_cache(maxsize=16)
def create_numbered_names(count: int) -> tuple[str, ...]:
    return tuple(f"region_{number + 1:03d}" for number in range(count))


def _is_positional(names: tuple[str, ...]) -> bool:
    """Headings such as 0, 1, 2 or V1, V2, V3 count the columns, so they shift when a region is missing."""
    first = re.fullmatch(r"(\D*)(\d{1,9})", names[0]) if names else None
    if not first:
        return False
    numbers = [name.removeprefix(first[1]).lstrip("0") for name in names]
    return numbers == [str(int(first[2]) + index).lstrip("0") for index in range(len(names))]


class RegionOrder:
    """`names`, or else the order that most runs have."""

    def __init__(
        self, regions_by_run: Mapping[Run, tuple[str, ...]], exclusions: ExclusionLog, names: tuple[str, ...] = ()
    ):
        orders = Counter(regions_by_run.values())
        examples = {order: run.location for run, order in reversed(list(regions_by_run.items()))}
        examples |= {names: "the training data"} if names else {}
        self.names = names or max(orders, key=orders.__getitem__, default=())
        self._columns: dict[tuple[str, ...], np.ndarray] = {}
        for order in orders:
            positions = {normalize_name(name): column for column, name in enumerate(order)}
            columns = np.array([positions.get(normalize_name(name), -1) for name in self.names])
            common = (columns >= 0).sum()
            unnamed = _is_positional(min(order, self.names, key=len))
            if common < (1 if unnamed else MIN_COMMON_SHARE) * max(len(order), len(self.names)):
                raise TaskonomyError(
                    f"{examples[order]} has {len(order)} regions ({format_truncated_list(order, 2)}), but "
                    f"{examples[self.names]} has {len(self.names)} ({format_truncated_list(self.names, 2)}). "
                    "Parcellate all runs with one atlas, and name the columns by region, not by position."
                )
            occurrence = f"in {orders[order]} run(s), such as {examples[order]}"
            for column in np.flatnonzero(columns < 0):
                exclusions.add(
                    "Regions absent from some runs, kept out of their loss", f"{self.names[column]} {occurrence}"
                )
            for column in np.setdiff1d(range(len(order)), columns):
                exclusions.add("Regions that most runs lack", f"{order[column]} {occurrence}")
            self._columns[order] = columns

    def arrange(self, series: Series) -> np.ndarray:
        """(frames, regions), in this order; NaN for a region that `series` lacks."""
        if (order := series.regions or create_numbered_names(series.signal.shape[1])) == self.names:
            return series.signal
        columns = self._columns[order]
        return np.where(columns >= 0, series.signal.take(columns, axis=1), np.float32("nan"))
