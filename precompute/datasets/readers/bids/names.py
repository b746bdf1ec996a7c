"""BIDS file names, and the inheritance of events and sidecars.

pybids indexes a whole dataset before it answers, and knows a derivative's entities only from a configuration for
each pipeline version. The few rules needed here are shorter than that configuration.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from taskonomy_core.errors import TaskonomyError
from taskonomy_core.text import read_text

RUN_ENTITIES = ("sub", "ses", "task", "acq", "ce", "rec", "dir", "run")
# These tell images of one run apart, and pipelines keep them on some of its files only.
IMAGE_ENTITIES = ("echo", "part")
# HALFpipe's file names lack these, which the raw files keep.
_DROPPED_BY_HALFPIPE = ("acq", "ce", "rec")


class Name(NamedTuple):
    path: Path
    entities: dict[str, str]
    ending: str
    """The suffix with its extension, such as events.tsv."""

    @property
    def run(self) -> frozenset[tuple[str, str]]:
        return frozenset(pair for pair in self.entities.items() if pair[0] in RUN_ENTITIES)

    @property
    def is_halfpipe(self) -> bool:
        return not self.entities.keys().isdisjoint({"feature", "setting"})

    @property
    def dropped_entities(self) -> set[str]:
        """Those that the run's raw files may have although this name lacks them."""
        return {*IMAGE_ENTITIES, *(_DROPPED_BY_HALFPIPE if self.is_halfpipe else ())} - self.entities.keys()


def parse_name(path: Path) -> Name:
    *pairs, ending = path.name.split("_")
    entities = {key: value for key, _, value in (pair.partition("-") for pair in pairs)}
    for index in {"run", "echo"} & entities.keys():  # pipelines drop the zeros of run-01
        entities[index] = entities[index].lstrip("0")
    return Name(path, entities, ending)


class DirectoryIndex:
    """Each directory is listed once."""

    def __init__(self) -> None:
        self._names: dict[Path, list[Name]] = {}

    def list_names(self, directory: Path) -> list[Name]:
        if directory not in self._names:
            self._names[directory] = [parse_name(path) for path in sorted(directory.glob("[!.]*.*"))]
        return self._names[directory]

    def find_inherited(self, root: Path, series: Name, ending: str) -> list[Path]:
        """The files that apply to a series, from the most general to the nearest."""
        dropped = series.dropped_entities
        return [
            name.path
            for directory in _iterate_levels(root, series)
            for name in sorted(self.list_names(directory), key=lambda name: len(name.entities))
            if name.ending == ending
            and all(key in dropped or series.entities.get(key) == value for key, value in name.entities.items())
        ]

    def find_run_files(self, root: Path, series: Name, *endings: str) -> list[Name]:
        """The files under `root` that were made from the same run as the series; those with its `hash` come first."""
        *_, directory = _iterate_levels(root, series)
        matching_names = [
            name for name in self.list_names(directory) if name.ending in endings and name.run == series.run
        ]
        own_hash = series.entities.get("hash")
        return sorted(matching_names, key=lambda name: name.entities.get("hash") != own_hash)


def _iterate_levels(root: Path, series: Name) -> Iterator[Path]:
    yield root
    for part in (f"{key}-{series.entities[key]}" for key in ("sub", "ses") if key in series.entities):
        root = root / part
        yield root
    yield root / "func"


def read_json(file: Path) -> dict[str, Any]:
    try:
        content = json.loads(read_text(file))
    except (ValueError, RecursionError) as error:
        raise TaskonomyError(
            f"{file} is empty, cut short or not valid JSON ({error}). Repair or restore it."
        ) from error
    if not isinstance(content, dict):
        raise TaskonomyError(f"{file} holds no JSON object. Write it as names and values between braces.")
    return content


def reports_low_pass(sidecars: list[Path]) -> bool:
    """XCP-D names its filters under SoftwareFilters; BIDS allows "n/a" there."""
    filters = (read_json(file).get("SoftwareFilters") for file in sidecars)
    return any(
        re.search(r"(band|low)\W?pass", name, re.IGNORECASE)
        for entry in filters
        if isinstance(entry, dict)
        for name in entry
    )


def read_number(sidecars: list[Path], key: str) -> float | None:
    """The nearest sidecar's value."""
    for file in reversed(sidecars):
        if (value := read_json(file).get(key)) is not None:
            try:
                return float(value)
            except (TypeError, ValueError) as error:
                raise TaskonomyError(f"{file} has {key} {value!r}. Write a number.") from error
    return None
