"""A protocol's objective, updated one run at a time.

A run adds a few features to one run position, so it changes the posterior by a matrix of that rank. Each position keeps
the table [noise, factor] after the sweep operator on its observed features (Goodnight, 1979). For a task's features b,
with D = table[b, b] and W = table[b, factor], the information on z changes by W' D^-1 W. That holds for adding the run
and for removing it, where D is negative definite.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from taskonomy_core.planning.battery import Battery
from taskonomy_core.planning.posterior import Posterior


@dataclass(frozen=True, eq=False)
class ProtocolState:
    protocol: np.ndarray
    value: float
    """As `Posterior.compute_explained` gives it for `loadings`."""
    covariance: np.ndarray
    """Of z, given the protocol's runs."""
    tables: tuple[np.ndarray, ...]
    """By run position."""
    loadings: np.ndarray
    task_features: list[np.ndarray]

    @classmethod
    def create(cls, battery: Battery, posterior: Posterior, loadings: np.ndarray, max_runs: int) -> Self:
        """For the protocol without runs."""
        tables = (np.hstack([posterior.covariances.noise, posterior.factor]),) * max_runs
        task_features = [np.flatnonzero(battery.feature_tasks == task) for task in range(len(battery.tasks))]
        return cls(np.zeros(len(task_features), int), 0.0, np.eye(loadings.shape[1]), tables, loadings, task_features)

    def compute_change(self, task: int, step: int) -> float:
        """Of `value`, when `task` gets `step` more runs, which is 1 or -1."""
        return self._compute_update(task, step)[0]

    def change_runs(self, task: int, step: int) -> Self:
        change, cross_covariance, gain = self._compute_update(task, step)
        protocol, tables, position = self.protocol.copy(), list(self.tables), self._get_position(task, step)
        protocol[task] += step
        tables[position] = _sweep(tables[position], self.task_features[task], step)
        covariance = self.covariance - cross_covariance.T @ gain
        return replace(self, protocol=protocol, value=self.value + change, covariance=covariance, tables=tuple(tables))

    def _get_position(self, task: int, step: int) -> int:
        return int(self.protocol[task]) + min(step, 0)

    def _compute_update(self, task: int, step: int) -> tuple[float, np.ndarray, np.ndarray]:
        """The change of `value`, and the two factors of the covariance's decrease, by Woodbury's identity."""
        features, table = self.task_features[task], self.tables[self._get_position(task, step)]
        rows = table[features]
        weights = rows[:, len(table) :]
        cross_covariance = weights @ self.covariance
        inverse = np.linalg.inv(rows[:, features] + cross_covariance @ weights.T)
        projected = cross_covariance @ self.loadings.T
        return float(np.vdot(projected, inverse @ projected)), cross_covariance, inverse @ cross_covariance


def _sweep(table: np.ndarray, features: np.ndarray, sign: int) -> np.ndarray:
    """The sweep operator on `features` where `sign` is 1, and its inverse where it is -1."""
    rows = table[features]
    inverse = np.linalg.inv(rows[:, features])
    solved = inverse @ rows
    swept = table - rows[:, : len(table)].T @ solved
    solved *= sign
    solved[:, features] = -inverse
    swept[features], swept[:, features] = solved, solved[:, : len(table)].T
    return swept
