"""Estimates that carry their noise with them, through any linear calculation."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import permutations
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
lazy from scipy import special, stats

SIGNIFICANCE_LEVEL = 0.05
"""Of every test, interval and false discovery rate."""

NoiseSource = Literal["seed", "subject", "training sample"]


class Noise(NamedTuple):
    """One source of noise: its variance is the sum of squares over the rows."""

    source: NoiseSource
    deviations: np.ndarray
    """(replicates, estimates)"""
    degrees_of_freedom: float

    @classmethod
    def from_replicates(cls, source: NoiseSource, replicates: np.ndarray) -> Noise:
        count = len(replicates)
        return cls(source, (replicates - replicates.mean(axis=0)) / np.sqrt(count * (count - 1)), count - 1)

    @property
    def total_variance(self) -> float:
        """Summed over the estimates."""
        return float(np.square(self.deviations).sum())

    def sum_squared_covariances(self) -> float:
        """Their sum over all pairs of estimates, less what having few replicates adds (Bai and Saranadasa)."""
        degrees, products = self.degrees_of_freedom, self.deviations @ self.deviations.T
        squared_total = float(np.trace(products)) ** 2
        if degrees < 2:  # one deviation shows no correlations, so all may move as one
            return squared_total / 3
        excess = float(np.square(products).sum()) - squared_total / degrees
        return max(excess * degrees**2 / ((degrees - 1) * (degrees + 2)), squared_total / self.deviations.shape[1])


@dataclass(frozen=True)
class Estimates:
    values: np.ndarray
    noise: tuple[Noise, ...]
    """Empty where it is unknown. Models that share seeds and subjects share their noise, so it cancels in contrasts."""

    def map(self, linear: Callable[[np.ndarray], np.ndarray]) -> Estimates:
        """`linear` turns (any, estimates) into (any, new estimates)."""
        noise = tuple(part._replace(deviations=linear(part.deviations)) for part in self.noise)
        return Estimates(linear(self.values[None])[0], noise)

    def get_noise(self, source: NoiseSource) -> Noise:
        return next(part for part in self.noise if part.source == source)

    def drop_training_noise(self) -> Estimates:
        return Estimates(self.values, tuple(part for part in self.noise if part.source != "training sample"))

    def take(self, index: np.ndarray | list[int]) -> Estimates:
        return self.map(lambda values: values[:, index])

    def combine(self, weights: np.ndarray) -> Estimates:
        """`weights` is (new estimates, estimates)."""
        return self.map(lambda values: values @ weights.T)

    def center(self, groups: np.ndarray) -> Estimates:
        """Each less the mean of its group."""
        return self.map(lambda values: values - pd.DataFrame(values.T).groupby(groups).transform("mean").to_numpy().T)

    def average(self, groups: np.ndarray) -> Estimates:
        """The mean of each group, in their sorted order."""
        return self.map(lambda values: pd.DataFrame(values.T).groupby(groups).mean().to_numpy().T)

    @property
    def variance(self) -> np.ndarray:
        return self._compute_variances().sum(axis=0) if self.noise else np.full(len(self.values), np.nan)

    def compute_p(self) -> np.ndarray:
        """Two-sided, that each estimate is zero. The noise must be known."""
        standard_errors, degrees = self._pool_noise()
        return 2 * special.stdtr(degrees, -np.abs(self.values.round(12)) / standard_errors)

    def to_frame(self) -> pd.DataFrame:
        """value, low, high and p."""
        if not self.noise:
            return pd.DataFrame({"value": self.values, "low": np.nan, "high": np.nan, "p": np.nan})
        standard_errors, degrees = self._pool_noise()
        margin, values = special.stdtrit(degrees, 1 - SIGNIFICANCE_LEVEL / 2) * standard_errors, self.values
        return pd.DataFrame({"value": values, "low": values - margin, "high": values + margin, "p": self.compute_p()})

    def test(self) -> pd.DataFrame:
        """`to_frame`, and which estimates differ from zero, with false discoveries among them controlled."""
        table = self.to_frame()
        return table.assign(distinct=find_discoveries(table["p"]))

    def compute_joint_p(self) -> float:
        """That all are zero, by Dempster's F: estimates whose noise is correlated count as fewer.

        With few replicates the approximation can reject half as often again as its level, so its p is doubled.
        """
        within = np.array([part.sum_squared_covariances() for part in self.noise])
        between = sum(np.square(a.deviations @ b.deviations.T).sum() for a, b in permutations(self.noise, 2))
        uncertainty = (within / [part.degrees_of_freedom for part in self.noise]).sum()
        total = self.variance.sum()
        if not uncertainty:
            return float(not self.values.round(12).any())
        squared_total = total**2 - 2 * uncertainty
        degrees = np.maximum(squared_total / [within.sum() + between, uncertainty], 1)
        return min(2 * float(stats.f.sf(self.values @ self.values / total, *degrees)), 1)

    def draw_resamples(self, count: int) -> np.ndarray:
        """(count, estimates). A wild bootstrap: drawing seeds with replacement would understate the noise of a few."""
        rng = np.random.default_rng(0)
        shifts = (rng.standard_normal((count, len(part.deviations))) @ part.deviations for part in self.noise)
        return sum(shifts, np.tile(self.values, (count, 1)))

    def _pool_noise(self) -> tuple[np.ndarray, np.ndarray]:
        """Standard errors from the summed variances, and Satterthwaite's degrees of freedom: Clark's min F'."""
        parts = self._compute_variances() + np.finfo(float).eps ** 2
        variance, degrees = parts.sum(axis=0), np.array([[part.degrees_of_freedom] for part in self.noise])
        return np.sqrt(variance), 1 / ((parts / variance) ** 2 / degrees).sum(axis=0)

    def _compute_variances(self) -> np.ndarray:
        return np.array([np.square(part.deviations).sum(axis=0) for part in self.noise])


def find_discoveries(p: pd.Series) -> pd.Series:
    """Benjamini and Hochberg's; missing where there is no p."""
    known = p.dropna()
    is_significant = stats.false_discovery_control(known) <= SIGNIFICANCE_LEVEL if len(known) else []
    return pd.Series(is_significant, known.index, dtype="boolean").reindex(p.index)
