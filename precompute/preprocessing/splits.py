"""Cross-validation: folds, halves, validation subjects, balanced training data and the 1% subset.

With one or two subjects, their sessions or runs take the place of subjects here and in everything downstream.
"""

from dataclasses import dataclass
from statistics import median_low
from typing import NamedTuple

import numpy as np
import pandas as pd

from precompute.preprocessing.window_set import WindowSet
from precompute.randomness import create_generator
from precompute.settings import Settings
from taskonomy_core.errors import TaskonomyError, format_truncated_list

MIN_TRAINING_SUBJECTS = 2  # one to fit and one to validate


class Repeat(NamedTuple):
    """Repeat `seed` holds out fold `seed` modulo the fold count."""

    seed: int
    half: int | None = None
    """0 or 1 restricts it to one of two disjoint halves of the subjects."""


class StateSplit(NamedTuple):
    """One state's windows in one repeat. `training`, `validation` and `held_out` share no subject."""

    training: WindowSet
    validation: WindowSet
    held_out: WindowSet
    subset: WindowSet
    """The 1% of `training`, shared by all sources of this target."""


Fold = dict[str, StateSplit]


@dataclass(frozen=True)
class Splitter:
    families: np.ndarray
    """Each subject's family index. A subject without relatives is a family of one."""
    has_state: np.ndarray
    """(subjects, states)"""
    settings: Settings

    def assign_folds(self, half: int | None = None) -> np.ndarray:
        """Each subject's fold; -1 for the subjects outside `half`."""
        members = np.ones(len(self.families), dtype=bool)
        if half is not None:
            members = self._partition(members, 2, stream_index=1) == half
        typical_count = median_low(self.has_state[members].sum(axis=0).tolist())
        fold_count = max(min(round(1 / self.settings.held_out_share), typical_count), 2)
        return self._partition(members, fold_count, stream_index=0 if half is None else 2 + half)

    def get_subject_masks(self, repeat: Repeat) -> tuple[np.ndarray, np.ndarray]:
        """Masks over the subjects: those that `repeat` holds out, and those on its training side."""
        folds = self.assign_folds(repeat.half)
        held_out = folds == repeat.seed % (folds.max() + 1)
        return held_out, (folds >= 0) & ~held_out

    def find_scarce_states(self, states: list[str], half: int | None = None) -> list[str]:
        """Those that some fold cannot train, validate and score."""
        is_scarce = np.zeros(len(states), dtype=bool)
        for seed in range(max(self.assign_folds(half).max() + 1, 1)):
            held_out, training = (self.has_state[side].sum(0) for side in self.get_subject_masks(Repeat(seed, half)))
            is_scarce |= (held_out < 1) | (training < MIN_TRAINING_SUBJECTS)
        return [state for state, scarce in zip(states, is_scarce, strict=True) if scarce]

    def check_halves(self, states: list[str], split_by: str) -> None:
        if scarce := self.find_scarce_states(states, 0) or self.find_scarce_states(states, 1):
            raise TaskonomyError(
                f"Each fold of each half needs 1 held-out and {MIN_TRAINING_SUBJECTS} training {split_by}s for every "
                f"state, and too few {split_by}s have {format_truncated_list(scarce)}. Run without `replicate`.",
                [{"replicate": None}],
            )

    def split(self, windows: dict[str, WindowSet], repeat: Repeat, tiled: bool) -> Fold:
        settings = self.settings
        held_out, training_side = self.get_subject_masks(repeat)
        # One order for all states, so that they share their validation subjects.
        subject_order = create_generator("subject order", settings.split_seed, repeat).permutation(
            np.flatnonzero(training_side)
        )
        training, validation = {}, {}
        for state, state_windows in windows.items():
            subjects = subject_order[np.isin(subject_order, state_windows.subjects)]
            count = min(max(round(len(subjects) * settings.validation_share), 1), len(subjects) - 1)
            validation[state] = state_windows.take(np.isin(state_windows.subjects, subjects[:count]))
            # Sliding windows stay in time order, so that a prefix of them covers whole blocks.
            shuffled = self._shuffle(state_windows, "window order", state, repeat) if tiled else state_windows
            training[state] = interleave_by_subject(shuffled, subjects[count:])
        if settings.balance == "frames":
            training = balance_frames(training)
        return {
            state: StateSplit(
                training[state],
                validation[state],
                state_windows.take(held_out[state_windows.subjects]),
                self._shuffle(training[state], "subset", state, repeat).take(
                    slice(self._count_subset(training[state]))
                ),
            )
            for state, state_windows in windows.items()
        }

    def _shuffle(self, windows: WindowSet, purpose: str, state: str, repeat: Repeat) -> WindowSet:
        generator = create_generator(purpose, self.settings.split_seed, state, repeat)
        return windows.take(generator.permutation(len(windows)))

    def _count_subset(self, training: WindowSet) -> int:
        return max(round(len(training) * self.settings.subset_share), self.settings.subset_min_windows)

    def _partition(self, members: np.ndarray, part_count: int, stream_index: int) -> np.ndarray:
        """Give whole families, in random order, to the smallest part; stratified by the states that they have.

        `stream_index` names the generator's purpose: 0 for the folds, 1 for the halves, 2 and 3 for each half's folds.
        """
        generator = np.random.default_rng([self.settings.split_seed, stream_index])
        shuffled = generator.permutation(np.unique(self.families[members]))
        parts, sizes = np.full(len(self.families), -1), np.zeros(part_count, dtype=int)
        for family in sorted(shuffled, key=lambda index: self.has_state[self.families == index].any(0).tolist()):
            relatives, part = self.families == family, sizes.argmin()
            parts[relatives] = part
            sizes[part] += relatives.sum()
        return parts


def interleave_by_subject(windows: WindowSet, subjects: np.ndarray) -> WindowSet:
    """The windows of `subjects` in round-robin order, so that any prefix covers the subjects evenly."""
    windows = windows.take(np.isin(windows.subjects, subjects))
    rank_within_subject = pd.Series(windows.subjects).groupby(windows.subjects).cumcount()
    return windows.take(np.lexsort([pd.Index(subjects).get_indexer(windows.subjects), rank_within_subject]))


def balance_frames(training: dict[str, WindowSet]) -> dict[str, WindowSet]:
    """Truncate every state to the scarcest state's count of distinct frames, to within one window.

    A source that saw more distinct frames wins whatever its task, and windows may overlap.
    """
    frame_counts = {state: windows.count_distinct_frames() for state, windows in training.items()}
    limit = min(counts[-1] for counts in frame_counts.values())
    return {state: training[state].take(counts <= limit) for state, counts in frame_counts.items()}
