"""Windows as offsets into an array of frames, so that overlapping windows take no extra memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np


@dataclass(frozen=True)
class WindowSet:
    frames: np.ndarray
    """(frames, regions); NaN where a region is unusable in its run."""
    starts: np.ndarray
    """Each window's first row in `frames`."""
    subjects: np.ndarray
    """Each window's subject index."""
    window_frames: int

    def __len__(self) -> int:
        return len(self.starts)

    def take(self, indices: np.ndarray | slice) -> Self:
        return replace(self, starts=self.starts[indices], subjects=self.subjects[indices])

    def get_frame_indices(self) -> np.ndarray:
        """(windows, window_frames)"""
        return self.starts[:, None] + np.arange(self.window_frames)

    def count_distinct_frames(self) -> np.ndarray:
        """Element i is the number of distinct frames in the windows up to and including i."""
        _, first_occurrences = np.unique(self.get_frame_indices(), return_index=True)
        return np.bincount(first_occurrences // self.window_frames, minlength=len(self)).cumsum()

    def to_array(self) -> np.ndarray:
        """(windows, window_frames, regions)"""
        return self.frames[self.get_frame_indices()]


def concatenate_windows(window_sets: Sequence[WindowSet]) -> WindowSet:
    """Join the sets into one that holds a copy of only the frames that its windows cover."""
    frames, starts, offset = [], [], 0
    for windows in window_sets:
        rows = np.unique(windows.get_frame_indices())
        frames.append(windows.frames[rows])
        starts.append(offset + np.searchsorted(rows, windows.starts))
        offset += len(rows)
    subjects = np.concatenate([windows.subjects for windows in window_sets])
    return WindowSet(np.concatenate(frames), np.concatenate(starts), subjects, window_sets[0].window_frames)
