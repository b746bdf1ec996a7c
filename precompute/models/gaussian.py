"""The mathematics of the linear model.

A window, less the state's mean per region, is Gaussian with covariance `temporal (x) slow + identity (x) white`. The
prediction for its hidden entries is their conditional mean.
"""

import math
from functools import cache
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from precompute.masking.loss import Prediction, sum_squared_errors
from precompute.masking.masks import Masks
from precompute.masking.samples import Samples

SHRINKAGE_GRID = (0.05, 0.15, 0.3, 0.45, 0.6, 0.75, 0.9, 1.0)
MIN_VARIANCE = 1e-3  # of z-scored data; keeps `white` positive definite where a region is unusable


class Factorization(NamedTuple):
    """A model under one set of hidden regions: the generalized eigendecomposition of `slow` and `white` on the rest."""

    temporal: np.ndarray
    order: np.ndarray
    """The visible regions, then the hidden ones."""
    ratios: np.ndarray
    modes: np.ndarray
    """(visible regions, modes)"""
    to_visible: np.ndarray
    """(modes, visible regions): the slow covariance."""
    to_hidden: np.ndarray
    """(2 * modes, hidden regions): the slow covariance above the white one."""

    def predict(self, signal: np.ndarray, hidden_frames: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """For (samples, frames, regions) in which every sample hides equally many frames."""
        (sample_count, frame_count), visible = hidden_frames.shape, self.order[: len(self.ratios)]
        frames = np.nonzero(~hidden_frames)[1].reshape(sample_count, -1)
        observed = (signal[~hidden_frames].take(visible, axis=1) - mean[visible]) @ self.modes
        frames = frames if hidden_frames.any() else frames[:1]  # broadcast, so that it is decomposed once
        cross_covariance = self.temporal[frames].mT  # (samples, frames, visible frames)
        variances, temporal_modes = np.linalg.eigh(self.temporal[frames[:, :, None], frames[:, None]])
        solved = temporal_modes.mT @ observed.reshape(sample_count, frames.shape[1], -1)
        solved /= variances[:, :, None] * self.ratios + 1
        slow_scores = cross_covariance @ temporal_modes @ solved
        prediction = np.zeros_like(signal)
        prediction[hidden_frames, : len(visible)] = slow_scores[hidden_frames] @ self.to_visible
        if self.to_hidden.size:
            white_scores = np.eye(frame_count, dtype=signal.dtype)[frames].mT @ temporal_modes @ solved
            scores = np.concatenate([slow_scores, white_scores], axis=2)
            prediction[:, :, len(visible) :] = _multiply_frames(scores, self.to_hidden)
            prediction = prediction.take(self.order.argsort(), axis=2)
        prediction += mean
        return prediction

    def count_bytes(self) -> int:
        return sum(part.nbytes for part in self)

    def compute_gradient(self) -> np.ndarray:
        """(hidden, visible): the derivative of a region's mean prediction by a shift of another region."""
        variances, temporal_modes = np.linalg.eigh(self.temporal)
        gains = (temporal_modes.sum(axis=0) ** 2 / len(variances))[:, None] / (variances[:, None] * self.ratios + 1)
        return (np.hstack([self.modes * (variances @ gains), self.modes * gains.sum(axis=0)]) @ self.to_hidden).T


class KroneckerGaussian(NamedTuple):
    mean: np.ndarray
    """(regions,)"""
    temporal: np.ndarray
    """(frames, frames): the temporal covariance less its smallest eigenvalue."""
    slow: np.ndarray
    """(regions, regions): the spatial covariance of the autocorrelated signal."""
    white: np.ndarray
    """(regions, regions): the spatial covariance of the white noise."""

    @classmethod
    def fit(cls, windows: np.ndarray) -> Self:
        """Fit to (windows, frames, regions), without shrinkage. NaN counts as 0, as in the autoencoder's input."""
        windows = np.nan_to_num(windows)
        mean = windows.mean(axis=(0, 1))
        centred = windows - mean
        variances, modes = np.linalg.eigh((centred @ centred.mT).mean(axis=0, dtype=float) / windows.shape[2])
        variances = variances.clip(MIN_VARIANCE)
        # Mode k's spatial covariance is excess[k] * slow + white: a regression, weighted by each mode's precision.
        excess = variances - variances[0]
        coefficients = np.linalg.pinv(np.stack([excess, np.ones_like(excess)], axis=1) / variances[:, None]) / variances
        by_mode = modes.T.astype(windows.dtype) @ centred
        rows = by_mode.reshape(-1, windows.shape[2])
        slow, white = (
            _clip_eigenvalues((by_mode * weights[:, None]).reshape(rows.shape).T @ rows / len(windows))
            for weights in coefficients.astype(windows.dtype)
        )
        np.fill_diagonal(white, white.diagonal() + MIN_VARIANCE)
        return cls(mean, ((modes * excess) @ modes.T).astype(windows.dtype), slow, white)

    def shrink(self, shrinkage: float) -> Self:
        """Shrink both spatial covariances toward their diagonals."""
        slow, white = (
            (1 - shrinkage) * part + shrinkage * np.diag(part.diagonal()) for part in (self.slow, self.white)
        )
        return self._replace(slow=slow, white=white)

    def factorize(self, hidden_regions: np.ndarray) -> Factorization:
        """The costly part of a prediction, which all samples with these hidden regions share."""
        order, count = hidden_regions.argsort(kind="stable"), int((~hidden_regions).sum())
        slow, white = (part[order[:count]].take(order, axis=1) for part in (self.slow, self.white))
        ratios, modes = linalg.eigh(slow[:, :count], white[:, :count], check_finite=False)
        loadings = modes.T @ slow
        to_hidden = np.vstack([loadings[:, count:], modes.T @ white[:, count:]])
        return Factorization(
            self.temporal, order, ratios, np.ascontiguousarray(modes), loadings[:, :count].copy(), to_hidden
        )

    def predict(self, signal: np.ndarray, masks: Masks) -> np.ndarray:
        """The conditional mean of the hidden entries of (samples, frames, regions)."""
        prediction = np.empty_like(signal)
        for indices in group_by_mask(masks):
            factorization = self.factorize(masks.regions[indices[0]])
            prediction[indices] = factorization.predict(signal[indices], masks.frames[indices], self.mean)
        return prediction


def group_by_mask(masks: Masks) -> list[np.ndarray]:
    """The indices of the samples that hide the same regions and equally many frames."""
    groups: dict[tuple[bytes, int], list[int]] = {}
    for index, (regions, frame_count) in enumerate(zip(masks.regions, masks.frames.sum(axis=1), strict=True)):
        groups.setdefault((regions.tobytes(), frame_count), []).append(index)
    return list(map(np.array, groups.values()))


def choose_shrinkage(gaussian: KroneckerGaussian, samples: Samples, start: float = 0.3) -> float:
    """The value of `SHRINKAGE_GRID` with the lowest loss on `samples`, by descent from `start`."""

    @cache
    def compute_loss(index: int) -> float:
        if index not in range(len(SHRINKAGE_GRID)):
            return math.inf
        prediction = gaussian.shrink(SHRINKAGE_GRID[index]).predict(samples.signal, samples.masks)
        return sum_squared_errors([Prediction(prediction[None])], samples).by_sample.sum()

    index = SHRINKAGE_GRID.index(start)
    for step in (-1, 1):
        while compute_loss(index + step) < compute_loss(index):
            index += step
    return SHRINKAGE_GRID[index]


def _clip_eigenvalues(matrix: np.ndarray) -> np.ndarray:
    """The nearest positive semidefinite matrix."""
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * values.clip(0)) @ vectors.T


def _multiply_frames(windows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """`windows @ matrix` as one matrix product; numpy would run a small one for each window."""
    return (windows.reshape(-1, len(matrix)) @ matrix).reshape(*windows.shape[:2], -1)
