"""What every reader returns, whatever the layout on disk."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Unpack

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from precompute.datasets.exclusions import ExclusionLog
from taskonomy_core.errors import TaskonomyError, format_truncated_list, validate_parameters
from taskonomy_core.study.manifest import Provenance
lazy from precompute.datasets.options import Selection, SelectionKeywords
lazy from precompute.datasets.readers.arrays import read_arrays
lazy from precompute.datasets.selection import select_runs


class State(NamedTuple):
    task: str
    trial_type: str
    paradigm: str
    label: str

    @property
    def name(self) -> str:
        return "_".join(filter(None, (self.task, self.trial_type)))


class Event(NamedTuple):
    onset_seconds: float
    duration_seconds: float
    state: str
    is_block: bool = True
    """False where it spans a whole task. Its duration is infinite if that is the whole run."""


class Series(NamedTuple):
    signal: np.ndarray
    """(frames, regions)"""
    regions: tuple[str, ...] | None = None
    """Names, where the files give them."""
    step_seconds: float | None = None
    """The TR that the file's own header states."""
    frames: np.ndarray | None = None
    """Each row's frame in the run as it was acquired, where rows have been removed."""
    notes: tuple[str, ...] = ()
    """What had to be assumed, worded like the reasons of `ExclusionLog`."""
    low_passed: bool = False
    """Whether its sidecar reports a low-pass filter."""
    confounds: np.ndarray | None = None
    """(frames, confounds) that were regressed out of `signal`. A GLM must include them."""

    @property
    def frame_numbers(self) -> np.ndarray:
        return np.arange(len(self.signal)) if self.frames is None else self.frames

    def take(self, rows: np.ndarray) -> Series:
        confounds = None if self.confounds is None else self.confounds[rows]
        return self._replace(signal=self.signal[rows], frames=self.frame_numbers[rows], confounds=confounds)


@dataclass(frozen=True, eq=False)
class Run:
    subject: str
    task: str
    location: str
    """Where the run is, for messages."""
    tr_seconds: float | None
    events: list[Event]
    read_series: Callable[[], Series]
    session: str = ""
    nuisance_events: Sequence[Event] = ()
    """Timed events that are no state, such as cues. Only the GLM models them."""


class Origin(NamedTuple):
    """What a study made from these data says about them."""

    title: str
    provenance: Provenance
    description: str
    data_terms: str


@dataclass(frozen=True)
class Dataset:
    """Runs with their events. Series are read only when they are needed.

    Create one with `Dataset.from_arrays` or `open_dataset`.
    """

    layout: str
    origin: Origin
    states: list[State]
    """The states that events may name, in display order."""
    runs: list[Run]
    exclusions: ExclusionLog
    families: dict[str, str] = field(default_factory=dict)
    """By subject, for those who have one."""
    tr_seconds: float | None = None
    """The user's, which wins over the runs' own."""
    keep_rare_states: bool = False
    """Whether the user named the states, so that none is left out for being rare."""
    optional_states: frozenset[str] = frozenset()
    """Tasks without events, which are left out where their TR differs from the others'."""

    def __repr__(self) -> str:
        subject_count, states = (
            len({run.subject for run in self.runs}),
            format_truncated_list(state.name for state in self.states),
        )
        return f"<Dataset: {len(self.runs):,} runs of {subject_count:,} subject(s); states {states}>"

    @classmethod
    def from_arrays(
        cls,
        time_series: Sequence[ArrayLike],
        events: Sequence[pd.DataFrame | None],
        *,
        subjects: Sequence[object],
        tr_seconds: float,
        tasks: Sequence[str] | None = None,
        sessions: Sequence[object] | None = None,
        regions: Sequence[str] | None = None,
        families: Mapping[Any, object] | Sequence[object] | pd.Series | None = None,
    ) -> Dataset:
        """Create a dataset from parcellated series in memory, such as those of nilearn's maskers.

        Parameters
        ----------
        time_series : sequence of array-like of shape (frames, regions)
            One for each run. A DataFrame's columns name its regions. Arrays that are evidently transposed are refused.
        events : sequence of pandas.DataFrame or None
            One for each run, with the columns onset and duration in seconds, and trial_type. A task whose runs all
            have None is one state.
        subjects : sequence
            Each run's subject. With one or two subjects, sessions or runs are cross-validated.
        tr_seconds : float
        tasks : sequence of str, optional
            Each run's task. A state is a task and a trial type.
        sessions : sequence, optional
            Each run's session.
        regions : sequence of str, optional
            The names of the columns.
        families : dict, pandas.Series or sequence, optional
            By subject, or one for each run. Folds keep families together.

        Returns
        -------
        Dataset
        """
        return read_arrays(time_series, events, subjects, tr_seconds, tasks, sessions, regions, families)

    def select(self, **options: Unpack[SelectionKeywords]) -> Dataset:
        """Return a dataset with fewer or redefined states.

        Parameters
        ----------
        **options
            tasks, subjects, states, exclude_states, merge_states and state_level, as for `open_dataset`.

        Returns
        -------
        Dataset
        """
        return select_runs(self, validate_parameters(Selection, options))


def require_dataset(dataset: object) -> None:
    if not isinstance(dataset, Dataset):
        raise TaskonomyError(
            f"`dataset` must come from Dataset.from_arrays or open_dataset; found {type(dataset).__name__}."
        )
