"""Readers for the layouts in which datasets come. A new layout is a module and a line in `READERS`."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Protocol, Unpack

from precompute.datasets.dataset import Dataset
from precompute.datasets.files.archives import is_archive, unpack_archive
from precompute.datasets.files.families import read_families
from precompute.datasets.options import ReadKeywords, ReadOptions
from precompute.datasets.readers import bids, hcp_young_adult, neuromatch, run_table
from precompute.datasets.selection import select_runs
from taskonomy_core.errors import TaskonomyError, format_truncated_list, validate_parameters


class Reader(Protocol):
    DESCRIPTION: str
    """What the layout looks like, for the user whose directory matches none."""
    OPTIONS: tuple[str, ...]
    """Which of `LAYOUT_OPTIONS` it uses."""

    def matches_layout(self, root: Path) -> bool: ...

    def read(self, root: Path, options: ReadOptions) -> Dataset:
        """List the runs and their events. Series are read later, one run at a time."""


READERS: list[Reader] = [neuromatch, hcp_young_adult, bids, run_table]
LAYOUT_OPTIONS = ("variant", "raw", "confounds", "dummy_scans", "condition_column")


def open_dataset(path: str | Path, **options: Unpack[ReadKeywords]) -> Dataset:
    """List the runs of a dataset on disk. docs/your-data.md describes the layouts.

    Parameters
    ----------
    path : path
        A dataset's root directory, a tar archive of one, or a table of runs.
    **options
        Any of the following, by keyword.
    atlas : path, optional
        A NIfTI label image, .dlabel.nii or .label.gii that parcellates dense series.
    tasks, subjects, states : sequence of str, optional
        Keep only these.
    exclude_states : sequence of str, optional
    merge_states : dict of str to sequence of str, optional
        The members of each new state.
    state_level : {"condition", "task"}, default "condition"
        With "task", each task is one state.
    condition_column : str, optional
        The events' column of conditions, if not trial_type. With "none", a task's events are blocks of one state.
    families : path, optional
        A table of subject and family. Folds keep families together.
    tr_seconds : float, optional
        Wins over the files.
    variant : str, optional
        Where runs come in several versions, a part of the name of the one to use.
    raw : path, optional
        The raw BIDS dataset, where the derivatives lie outside it.
    confounds : sequence of str, optional
        fMRIPrep columns to regress out in place of the default, or "none". `*` matches any text.
    dummy_scans : int, optional
        How many leading volumes were removed from the series, where the files do not show it.
    cache : path, optional
        Where parcellated series and unpacked archives are kept.

    Returns
    -------
    Dataset
    """
    return read_dataset(Path(path).expanduser(), validate_parameters(ReadOptions, options))


def read_dataset(path: Path, options: ReadOptions) -> Dataset:
    if not path.exists():
        raise TaskonomyError(f"{path} does not exist. Give the root directory of a dataset.")
    if path.is_file() and not is_archive(path):
        return _read_layout(run_table, path, options)
    root = unpack_archive(path, options.cache) if path.is_file() else path
    entries = sorted(entry for entry in root.iterdir() if not entry.name.startswith((".", "__MACOSX")))
    # An archive unpacks to one directory, and users give its parent.
    for directory in (root, *(entries if len(entries) == 1 and entries[0].is_dir() else [])):
        for reader in READERS:
            if reader.matches_layout(directory):
                return _read_layout(reader, directory, options)
    if root != path:  # nothing will ever read this cache entry
        shutil.rmtree(root)
    raise TaskonomyError(
        f"{path} is in no layout that can be read: it holds "
        f"{format_truncated_list(entry.name for entry in entries) or 'nothing'}. Give "
        f"{'; or '.join(reader.DESCRIPTION for reader in READERS)}."
    )


def _read_layout(reader: Reader, path: Path, options: ReadOptions) -> Dataset:
    for name in LAYOUT_OPTIONS:
        if getattr(options, name) is not None and name not in reader.OPTIONS:
            raise TaskonomyError(
                f"{path} is {reader.DESCRIPTION}, where `{name}` has no use. Leave it out.", [{name: None}]
            )
    dataset = select_runs(reader.read(path, options), options)
    subjects = {run.subject for run in dataset.runs}
    families = read_families(options.families, subjects, dataset.exclusions) if options.families else {}
    return replace(dataset, families=families, tr_seconds=options.tr_seconds)
