"""One subject's estimates at a time, as arrays over run positions and states."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from precompute.activation.estimates import WHOLE_RUN, ActivationEstimates


class RunConnectivity(NamedTuple):
    position: int
    state_indices: np.ndarray
    factor: np.ndarray
    """See `factorize_connectivity`."""


class SubjectMaps(NamedTuple):
    values: np.ndarray
    """(run positions, states, regions); NaN where there is no estimate."""
    connectivity: list[RunConnectivity]


@dataclass(frozen=True)
class SubjectReader:
    estimates: ActivationEstimates
    rows: pd.DataFrame
    """The labels in use, with the columns position and state_index."""
    state_count: int
    columns: np.ndarray | None = None
    """For each region of the result, the column of `estimates` or -1. By default, all in their order."""
    connectivity_tasks: Sequence[str] = ()

    @cached_property
    def subjects(self) -> list[str]:
        return sorted(self._rows_by_subject)

    @cached_property
    def position_count(self) -> int:
        return int(self.rows["position"].max()) + 1

    @cached_property
    def _rows_by_subject(self) -> dict[str, pd.DataFrame]:
        return {str(subject): rows for subject, rows in self.rows.groupby("subject")}

    def read(self, subject: str) -> SubjectMaps:
        rows = self._rows_by_subject[subject]
        positions, state_indices = rows["position"].to_numpy(), rows["state_index"].to_numpy()
        maps = self._arrange(self.estimates.read_rows(rows.index.to_numpy()), np.nan)
        values = np.full((self.position_count, self.state_count, maps.shape[1]), np.nan, np.float32)
        values[positions, state_indices] = maps
        values[np.isinf(values)] = np.nan
        members: dict[tuple[str, str], list[int]] = {}
        for index, (task, run, half) in enumerate(zip(rows["task"], rows["run"], rows["half"], strict=True)):
            if task in self.connectivity_tasks and half == WHOLE_RUN:
                members.setdefault((task, run), []).append(index)
        connectivity = [
            RunConnectivity(
                positions[indices[0]],
                state_indices[indices],
                self._arrange(self.estimates.connectivity[subject, task, run].astype(np.float32), 0),
            )
            for (task, run), indices in members.items()
        ]
        return SubjectMaps(values, connectivity)

    def _arrange(self, matrix: np.ndarray, fill_value: float) -> np.ndarray:
        if self.columns is None:
            return matrix
        return np.where(self.columns >= 0, matrix[:, self.columns], np.float32(fill_value))
