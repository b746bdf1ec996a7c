"""What is fitted by region to a group of subjects, and a subject's features relative to it.

Arrays over run positions have one more element at the end, for the mean over a subject's runs.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from precompute.activation.subjects import SubjectMaps

CHANNELS = ("estimate", "reliability", "connectivity")
MIN_MEAN_SUBJECTS = 3
MIN_SCALE_SHARE = 0.1  # of the median region's; a voxel at the edge of a mask barely varies in some subjects
TINY = np.finfo(np.float32).tiny


class RunningMoments:
    """Welford's count, mean and sum of squared deviations of each element, ignoring NaN."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.count, self.mean, self.squares = (np.zeros(shape, np.float32) for _ in range(3))

    def add(self, values: np.ndarray) -> None:
        is_present = ~np.isnan(values)
        deviation = np.where(is_present, values - self.mean, np.float32(0))
        self.count += is_present
        step = deviation / self.count.clip(1)
        self.mean += step
        self.squares += deviation * (deviation - step)

    @classmethod
    def combine(cls, parts: Sequence[Self]) -> Self:
        total = cls(parts[0].count.shape)
        for part in parts:
            deviation, previous_count = part.mean - total.mean, total.count.copy()
            total.count += part.count
            step = deviation * part.count / total.count.clip(1)
            total.mean += step
            total.squares += part.squares + deviation * step * previous_count
        return total

    def get_position_means(self) -> np.ndarray:
        """A position that few subjects have takes the mean over runs; NaN where few have that too."""
        means = np.where(self.count >= MIN_MEAN_SUBJECTS, self.mean, np.float32("nan"))
        return np.where(np.isnan(means), means[-1], means)


class MapMoments:
    """Of the maps centred over regions, and of their means over regions."""

    def __init__(self, centred: RunningMoments, offsets: RunningMoments) -> None:
        self.centred, self.offsets = centred, offsets

    @classmethod
    def create(cls, position_count: int, state_count: int, region_count: int) -> Self:
        return cls(*(RunningMoments((position_count + 1, state_count, count)) for count in (region_count, 1)))

    @classmethod
    def combine(cls, parts: Sequence[Self]) -> Self:
        return cls(
            RunningMoments.combine([part.centred for part in parts]),
            RunningMoments.combine([part.offsets for part in parts]),
        )

    def add(self, values: np.ndarray) -> None:
        values = append_run_mean(values)
        offsets = average_present(values, axis=2)
        self.centred.add(values - offsets)
        self.offsets.add(offsets)

    def compute_means(self) -> np.ndarray:
        return self.centred.get_position_means() + self.offsets.get_position_means()

    def count_degrees(self) -> np.ndarray:
        """(states, regions): the degrees of freedom of `compute_variances`."""
        return (self.centred.count[:-1] - 1).clip(0).sum(axis=0)

    def compute_variances(self) -> np.ndarray:
        """(states, regions), of one run's estimate between subjects; NaN where it is unknown."""
        degrees = self.count_degrees()
        return self.centred.squares[:-1].sum(axis=0) / np.where(degrees > 0, degrees, np.float32("nan"))


@dataclass(frozen=True)
class GroupMaps:
    means: np.ndarray
    """(run positions + 1, states, regions)"""
    variances: np.ndarray
    """(states, regions)"""
    scale: np.ndarray
    """By region, its standard deviation pooled over states; NaN for a region that the group lacks."""
    reliability: np.ndarray
    """By region: the variance of the subjects' means over runs as a share of that of single runs, standardized."""
    connectivity_means: np.ndarray | None = None
    """Like `means`, of the connectivity channel."""
    reliability_sums: np.ndarray | None = None
    """(2, regions): the numerator and denominator of `reliability`, from which one subject can be left out."""

    @classmethod
    def from_moments(cls, moments: MapMoments) -> Self:
        means, squares = moments.compute_means(), moments.centred.squares
        sums = np.stack([squares[-1].sum(axis=0), squares[:-1].sum(axis=(0, 1))])
        scale = np.sqrt(sums[1] / moments.count_degrees().sum(axis=0).clip(1))
        is_usable = (scale > 0) & np.isfinite(means[-1]).any(axis=0)
        floor = MIN_SCALE_SHARE * np.median(scale[is_usable]) if is_usable.any() else 0
        scale = np.where(is_usable, scale.clip(floor), np.nan).astype(np.float32)
        return cls(means, moments.compute_variances(), scale, _standardize_ratio(sums, is_usable), None, sums)

    @cached_property
    def patterns(self) -> np.ndarray:
        """(states, regions): the group's mean maps, centred over regions; 0 where they are unknown."""
        return np.nan_to_num(self.means[-1] - average_present(self.means[-1], axis=1))

    def project_connectivity(self, subject: SubjectMaps) -> np.ndarray:
        """Like `subject.values`: each state's group map, smoothed by the connectivity of the state's own run."""
        projected, patterns = np.full_like(subject.values, np.nan), np.nan_to_num(self.patterns / self.scale)
        for position, state_indices, factor in subject.connectivity:
            projected[position, state_indices] = patterns[state_indices] @ factor.T @ factor
        return np.where(np.isnan(subject.values), np.float32("nan"), projected)

    def add_connectivity_means(self, moments: RunningMoments) -> Self:
        return replace(self, connectivity_means=moments.get_position_means())

    def compute_features(self, subject: SubjectMaps, is_member: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """(run positions, features, regions) with 0 where missing, and (run positions, states, regions) of presence.

        A member of the group is left out of the regions' reliability, which would otherwise predict its own retest.
        """
        position_count, state_count, region_count = subject.values.shape
        channel_count = 2 if self.connectivity_means is None else 3
        features = np.empty((position_count, channel_count, state_count, region_count), np.float32)
        deviations = np.subtract(subject.values, self.means[:-1], out=features[:, 0])
        is_usable = np.isfinite(self.scale)
        is_missing = np.isnan(deviations) | ~is_usable
        deviations[is_missing] = 0
        counts = region_count - np.count_nonzero(is_missing, axis=2, keepdims=True)
        deviations -= (deviations.sum(axis=2, keepdims=True) / counts.clip(1)).astype(np.float32)
        deviations[is_missing] = 0
        reliability = self.reliability
        if is_member and self.reliability_sums is not None:
            run_means = deviations.sum(axis=0) / (counts > 0).sum(axis=0, dtype=np.float32).clip(1)
            excluded_sums = [
                np.einsum("sr,sr->r", run_means, run_means),
                np.einsum("psr,psr->r", deviations, deviations),
            ]
            reliability = _standardize_ratio(self.reliability_sums - excluded_sums, is_usable)
        deviations /= np.where(is_usable, self.scale, 1)
        np.multiply(deviations, reliability, out=features[:, 1])
        if self.connectivity_means is not None:
            connectivity = self.project_connectivity(subject) - self.connectivity_means[:-1]
            features[:, 2] = np.where(is_missing | np.isnan(connectivity), 0, connectivity)
        return features.reshape(position_count, -1, region_count), ~is_missing

    def to_tables(self, regions: Sequence[str]) -> dict[str, pd.DataFrame]:
        statistics = {"mean": self.means, "variance": self.variances[None], "connectivity": self.connectivity_means}
        rows = [
            (state_index, name, position if position < len(maps) - 1 else -1, values)
            for name, maps in statistics.items()
            if maps is not None
            for position, by_state in enumerate(maps)
            for state_index, values in enumerate(by_state)
        ]
        return {
            "activation_maps": pd.DataFrame(rows, columns=["state_index", "statistic", "run_position", "values"]),
            "activation_regions": pd.DataFrame(
                {"region": regions, "scale": self.scale, "reliability": self.reliability}
            ),
        }

    @classmethod
    def from_tables(cls, maps: pd.DataFrame, regions: pd.DataFrame) -> Self:
        shape = (-1, maps["state_index"].max() + 1, len(regions))
        arrays = {name: np.stack(rows.tolist()).reshape(shape) for name, rows in maps.groupby("statistic")["values"]}
        scale, reliability = (regions[column].to_numpy(np.float32) for column in ("scale", "reliability"))
        return cls(arrays["mean"], arrays["variance"][0], scale, reliability, arrays.get("connectivity"))


def average_present(values: np.ndarray, axis: int) -> np.ndarray:
    """The mean without NaN, keeping the axis; NaN where all are."""
    is_present = ~np.isnan(values)
    counts = np.count_nonzero(is_present, axis=axis, keepdims=True).astype(np.float32)
    return np.where(is_present, values, 0).sum(axis, keepdims=True) / np.where(counts > 0, counts, np.float32("nan"))


def append_run_mean(values: np.ndarray) -> np.ndarray:
    return np.concatenate([values, average_present(values, axis=0)])


def _standardize_ratio(sums: np.ndarray, is_usable: np.ndarray) -> np.ndarray:
    ratio = (sums[0] / sums[1].clip(TINY)).clip(0, 1)
    if not is_usable.any():
        return np.zeros_like(ratio)
    centred = np.where(is_usable, ratio - ratio[is_usable].mean(), 0)
    return (centred / max(centred[is_usable].std(), 1e-6)).astype(np.float32)
