"""Neuromatch Academy's parcellated HCP sets. `taskonomy simulate` writes the layout of the 100-subject one."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from precompute.datasets import hcp
from precompute.datasets.card import DatasetCard, read_card
from precompute.datasets.dataset import Dataset, Run, Series
from precompute.datasets.exclusions import UNUSED_ATLAS, ExclusionLog
from precompute.datasets.files.events import add_ev_events
from precompute.datasets.files.matrices import read_npy, read_numeric_npy
from precompute.datasets.options import ReadOptions
from taskonomy_core.errors import TaskonomyError

DESCRIPTION = "a Neuromatch set (subjects/<id>/...), unpacked or as its .tgz"
OPTIONS: tuple[str, ...] = ()

_HCP_CARD = DatasetCard(origin=hcp.ORIGIN, tr_seconds=hcp.TR_SECONDS, states=hcp.STATES)
_SERIES_OF_100 = "subjects/*/*/*/data.npy"
_SERIES_OF_339 = "subjects/*/timeseries/bold*.npy"
# bold1 to bold4 are rest.
_RUNS_OF_339 = dict(
    enumerate(
        (
            (task, f"tfMRI_{task}_{direction}")
            for task in ("MOTOR", "WM", "EMOTION", "GAMBLING", "LANGUAGE", "RELATIONAL", "SOCIAL")
            for direction in ("RL", "LR")
        ),
        start=5,
    )
)


class RunFiles(NamedTuple):
    subject: str
    task: str
    run: str
    series: Path
    events: Path


def matches_layout(root: Path) -> bool:
    return any(root.glob(_SERIES_OF_339)) or any(root.glob(_SERIES_OF_100))


def read(root: Path, options: ReadOptions) -> Dataset:
    card, exclusions = read_card(root) or _HCP_CARD, ExclusionLog()
    regions = _read_region_names(root, options, exclusions)
    subjects, list_runs = (339, _list_runs_of_339) if any(root.glob(_SERIES_OF_339)) else (100, _list_runs_of_100)
    runs, states_by_task = [], defaultdict(list)
    for state in card.states:
        states_by_task[state.task.casefold()].append(state)
    for subject, task, _, series, event_directory in sorted(list_runs(root)):
        if not (states := states_by_task[task.casefold()]):
            exclusions.add("Runs of a task that is not in the catalogue", str(series))
        elif not series.exists():
            exclusions.add("Runs without a series", str(series.parent))
        else:
            run = Run(subject, task, str(series), card.tr_seconds, [], partial(_read_series, series, regions))
            is_selected = options.is_run_selected(subject, task)
            runs.append(add_ev_events(run, event_directory, states, exclusions) if is_selected else run)
    exclusions.add_subjects_without_runs(
        (directory for directory in root.glob("subjects/*") if directory.is_dir()), {run.subject for run in runs}
    )
    return Dataset(f"Neuromatch ({subjects}-subject layout)", card.origin, card.states, runs, exclusions)


def _list_runs_of_100(root: Path) -> Iterator[RunFiles]:
    for directory in filter(Path.is_dir, root.glob("subjects/*/*/*")):
        subject, task, run = directory.parts[-3:]
        yield RunFiles(subject, task, run, directory / "data.npy", directory / "EVs")


def _list_runs_of_339(root: Path) -> Iterator[RunFiles]:
    for file in root.glob(_SERIES_OF_339):
        number = re.match(r"bold(\d+)", file.name)
        task, run = _RUNS_OF_339.get(int(number[1]) if number else 0, ("", ""))
        yield RunFiles(file.parts[-3], task, run, file, file.parents[1] / "EVs" / run)


def _read_region_names(root: Path, options: ReadOptions, exclusions: ExclusionLog) -> tuple[str, ...] | None:
    file = root / "regions.npy"
    if not file.exists():
        return options.loaded_atlas.names if options.loaded_atlas else None
    if options.atlas:
        exclusions.add(UNUSED_ATLAS, str(options.atlas))
    return tuple(str(row[0]) for row in read_npy(file))


def _read_series(file: Path, regions: tuple[str, ...] | None) -> Series:
    signal = read_numeric_npy(file)
    if regions and len(signal) != len(regions):
        raise TaskonomyError(
            f"{file} has {len(signal)} rows, but {len(regions)} regions are named. "
            "Series must be (regions, frames), made with the atlas that names them."
        )
    return Series(signal.T, regions)
