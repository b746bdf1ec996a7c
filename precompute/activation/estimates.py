"""Activation estimates of many subjects and runs, whatever they were made from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from precompute.activation.layouts import ImageTemplate
from precompute.datasets.dataset import Dataset, Origin
from precompute.datasets.exclusions import ExclusionLog
from precompute.datasets.options import ReadKeywords, ReadOptions
from precompute.datasets.readers import read_dataset
from taskonomy_core.errors import validate_parameters
from taskonomy_core.study.manifest import ActivationState
lazy from precompute.activation.from_arrays import read_estimate_arrays
lazy from precompute.activation.from_dataset import estimate_dataset
lazy from precompute.activation.from_table import is_estimates_table, read_estimates_table

WHOLE_RUN = -1  # in the column half


@dataclass(frozen=True, eq=False)
class ActivationEstimates:
    """A map for each subject, run and state.

    Create it with `from_dataset`, `from_arrays` or `from_path`.

    Attributes
    ----------
    labels : pandas.DataFrame
        A row per map: subject, run, task, state, and half (-1 for a whole run).
    regions : tuple of str
    run_minutes : dict of str to float
        By task.
    """

    labels: pd.DataFrame
    read_rows: Callable[[np.ndarray], np.ndarray]
    """From the index of `labels` to float32 (maps, regions), with NaN where a region is missing."""
    regions: tuple[str, ...]
    states: list[ActivationState]
    run_minutes: dict[str, float]
    layout: str
    method: str
    origin: Origin
    exclusions: ExclusionLog
    families: dict[str, str] = field(default_factory=dict)
    connectivity: dict[tuple[str, str, str], np.ndarray] = field(default_factory=dict)
    """By subject, task and run; see `factorize_connectivity`."""
    template: ImageTemplate | None = None
    """Where the regions are voxels or vertices."""

    def __repr__(self) -> str:
        return (
            f"<ActivationEstimates: {len(self.labels):,} maps of {self.labels['subject'].nunique():,} subject(s), "
            f"{len(self.states):,} states, {len(self.regions):,} regions>"
        )

    @classmethod
    def from_dataset(cls, dataset: Dataset, show_progress: bool = False) -> ActivationEstimates:
        """Fit a GLM to every run of a dataset.

        Parameters
        ----------
        dataset : Dataset
            From `Dataset.from_arrays` or `open_dataset`. Block and event-related designs both work.
        show_progress : bool, default False

        Returns
        -------
        ActivationEstimates
        """
        return estimate_dataset(dataset, show_progress)

    @classmethod
    def from_path(
        cls, path: str | Path, show_progress: bool = False, **options: Unpack[ReadKeywords]
    ) -> ActivationEstimates:
        """Read a table of first-level estimates, or fit a GLM to every run of a dataset on disk.

        Parameters
        ----------
        path : path
            A table with the columns subject, run, task, state, map and minutes, or anything that `open_dataset` reads.
        show_progress : bool, default False
        **options
            As for `open_dataset`. A table of estimates takes atlas, tasks, subjects, states, exclude_states and
            families.

        Returns
        -------
        ActivationEstimates
        """
        return read_estimates(Path(path).expanduser(), validate_parameters(ReadOptions, options), show_progress)

    @classmethod
    def from_arrays(
        cls,
        values: ArrayLike,
        labels: pd.DataFrame,
        *,
        run_minutes: float | Mapping[str, float] | None = None,
        regions: Sequence[str] | None = None,
        families: Mapping[Any, object] | None = None,
    ) -> ActivationEstimates:
        """Wrap first-level estimates in memory.

        Parameters
        ----------
        values : array-like of shape (maps, regions)
            Effect sizes, with NaN where a region or voxel is missing. A DataFrame's columns name its regions.
        labels : pandas.DataFrame
            A row for each map, with the columns subject, run, task and state. Runs and states may be missing.
        run_minutes : float or dict of str to float, optional
            The length of one run, or of each task's. By default, the column minutes of `labels`.
        regions : sequence of str, optional
            The names of the columns.
        families : dict, optional
            By subject. Folds keep families together.

        Returns
        -------
        ActivationEstimates
        """
        return read_estimate_arrays(values, labels, run_minutes, regions, families)


def read_estimates(path: Path, options: ReadOptions, show_progress: bool) -> ActivationEstimates:
    if is_estimates_table(path):
        return read_estimates_table(path, options, show_progress)
    return estimate_dataset(read_dataset(path, options), show_progress)
