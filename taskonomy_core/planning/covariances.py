"""The covariances of a study's activation features, by fold, and their table.

A feature is one channel of one state in one run. Features are ordered by channel and then by state, so the first
`state_count` are the GLM estimates.
"""

import math
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

FOLD_COUNT = 5
ALL_SUBJECTS = -1  # in the column fold


class Covariances(NamedTuple):
    """Each is (..., features, features), pooled over subjects and regions."""

    stable: np.ndarray
    """Between two different runs of a subject."""
    noise: np.ndarray
    """Within one run position, less `stable`."""

    def scale_noise(self, variance_factors: np.ndarray) -> Self:
        """`variance_factors` is by feature."""
        return self._replace(noise=self.noise * np.sqrt(np.outer(variance_factors, variance_factors)))


class CrossValidation(NamedTuple):
    training: list[Covariances]
    """For each fold and, last, for all subjects. Regularized, and positive semidefinite."""
    mean_products: list[np.ndarray]
    """Like `training`: (states, states), the inner products of the group mean maps."""
    held_out: Covariances
    """(blocks, features, features). A block is a group of one fold's subjects, and a replicate of the jackknife."""
    block_folds: np.ndarray

    def scale_noise(self, variance_factors: np.ndarray) -> Self:
        return self._replace(
            training=[covariances.scale_noise(variance_factors) for covariances in self.training],
            held_out=self.held_out.scale_noise(variance_factors),
        )

    def to_table(self) -> pd.DataFrame:
        folds = [*range(FOLD_COUNT), ALL_SUBJECTS]
        rows = [
            (fold, False, *map(_pack_triangle, (*covariances, products)))
            for fold, covariances, products in zip(folds, self.training, self.mean_products, strict=True)
        ]
        rows += [
            (fold, True, *map(_pack_triangle, (stable, noise, np.empty((0, 0)))))
            for fold, stable, noise in zip(self.block_folds, *self.held_out, strict=True)
        ]
        return pd.DataFrame(rows, columns=["fold", "held_out", "stable", "noise", "mean_products"])

    @classmethod
    def from_table(cls, table: pd.DataFrame) -> Self:
        def unpack_column(rows: pd.DataFrame, column: str) -> np.ndarray:
            return np.stack(list(map(_unpack_triangle, rows[column])))

        training, held_out = table[~table["held_out"]], table[table["held_out"]]
        return cls(
            list(map(Covariances, unpack_column(training, "stable"), unpack_column(training, "noise"), strict=True)),
            list(unpack_column(training, "mean_products")),
            Covariances(unpack_column(held_out, "stable"), unpack_column(held_out, "noise")),
            held_out["fold"].to_numpy(),
        )


def _pack_triangle(matrix: np.ndarray) -> np.ndarray:
    return matrix[np.triu_indices(len(matrix))].astype(np.float32)


def _unpack_triangle(values: np.ndarray) -> np.ndarray:
    size = math.isqrt(2 * len(values))
    matrix, (rows, columns) = np.empty((size, size)), np.triu_indices(size)
    matrix[rows, columns] = matrix[columns, rows] = values
    return matrix
