"""The mathematics of the linear model.

A window, less the state's mean per region, is Gaussian with covariance `temporal (x) B1 + identity (x) B2`. Both
spatial covariances are low-rank plus diagonal:

    B1 = loadings @ slow @ loadings.T + diag(residual_variances) * residual_ratio
    B2 = loadings @ white @ loadings.T + diag(residual_variances)

The prediction for the hidden entries is their conditional mean. Because the two diagonals are proportional, it needs
one eigendecomposition of (factors, factors) per region mask, and its time is linear in the number of regions.
"""

import math
from functools import cache
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
lazy from scipy import linalg

from precompute.masking.loss import Prediction, sum_squared_errors
from precompute.masking.masks import Masks
from precompute.masking.samples import Samples
from precompute.preprocessing.window_set import WindowSet
from precompute.randomness import create_generator

MAX_FACTORS = 48  # on HCP data, 32 give a validation loss 0.5% higher, and 64 one 0.3% lower
POWER_ITERATIONS = 8
SHRINKAGE_GRID = tuple(2.0**exponent for exponent in range(-5, 10))
MIN_VARIANCE = 1e-3  # of z-scored data; keeps the covariance positive definite where a region is unusable


class Factorization(NamedTuple):
    """A model under one region mask: the generalized eigendecomposition of B1 and B2 on the visible regions.

    Only the modes in the span of the loadings are stored. All others have the eigenvalue `residual_ratio`.
    """

    temporal: np.ndarray
    loadings: np.ndarray
    residual_ratio: np.ndarray
    visible_regions: np.ndarray
    """(regions,): 1 where visible, else 0."""
    ratios: np.ndarray
    """(modes,): the eigenvalues."""
    modes: np.ndarray
    """(regions, modes); 0 in hidden regions."""
    to_factors: np.ndarray
    """(2 * modes, factors): the modes' covariance with the slow factors, above that with the white ones."""

    def predict(self, signal: np.ndarray, hidden_frames: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """For (samples, frames, regions) in which every sample hides equally many frames."""
        has_hidden_frames = hidden_frames.any()
        frames = np.nonzero(~hidden_frames)[1].reshape(len(signal), -1)
        frames = frames if has_hidden_frames else frames[:1]  # broadcast, so that it is decomposed once
        variances, visible_modes = np.linalg.eigh(self.temporal[frames[:, :, None], frames[:, None]])
        # (samples, frames, temporal modes), with 0 in hidden frames
        temporal_modes = np.eye(len(self.temporal), dtype=signal.dtype)[frames].mT @ visible_modes
        cross_covariance = self.temporal @ temporal_modes
        solved = temporal_modes.mT @ (_multiply_frames(signal, self.modes) - mean @ self.modes)
        solved /= variances[:, :, None] * self.ratios + 1
        scores = np.concatenate([cross_covariance @ solved, temporal_modes @ solved], axis=2)
        prediction = _multiply_frames(_multiply_frames(scores, self.to_factors), self.loadings.T)
        prediction += mean
        if has_hidden_frames:  # a visible region's residual is interpolated from its own visible frames
            gains = self.residual_ratio / (variances[:, None] * self.residual_ratio + 1)
            residuals = (cross_covariance * gains) @ temporal_modes.mT @ (signal - prediction)
            residuals *= self.visible_regions
            prediction += residuals
        return prediction

    def count_bytes(self) -> int:
        return sum(part.nbytes for part in self)

    def compute_factor_gradients(self) -> np.ndarray:
        """(regions, factors): the derivative of a factor's mean prediction by a shift of a region; 0 if hidden."""
        variances, temporal_modes = np.linalg.eigh(self.temporal)
        gains = (temporal_modes.sum(axis=0) ** 2 / len(variances))[:, None] / (variances[:, None] * self.ratios + 1)
        return np.hstack([self.modes * (variances @ gains), self.modes * gains.sum(axis=0)]) @ self.to_factors


class KroneckerGaussian(NamedTuple):
    mean: np.ndarray
    """(regions,)"""
    temporal: np.ndarray
    """(frames, frames): the temporal covariance less its smallest eigenvalue."""
    loadings: np.ndarray
    """(regions, factors), by descending variance."""
    slow: np.ndarray
    """(factors, factors): the covariance of the factors' autocorrelated part."""
    white: np.ndarray
    """(factors, factors): the covariance of the factors' white noise."""
    residual_variances: np.ndarray
    """(regions,): the variance of the white noise that a region shares with no other."""
    residual_ratio: np.ndarray
    """Scalar: the weight of a residual's autocorrelated part, relative to its white noise."""

    def factorize(self, hidden_regions: np.ndarray) -> Factorization:
        """The part of a prediction that all samples with these hidden regions share."""
        visible = ~hidden_regions
        scales = np.sqrt(self.residual_variances[visible, None])
        basis, coordinates = linalg.qr(self.loadings[visible] / scales, mode="economic", check_finite=False)
        coordinates, identity = coordinates.astype(float), np.eye(len(coordinates))
        slow, white = coordinates @ self.slow, coordinates @ self.white
        ratios, vectors = linalg.eigh(
            slow @ coordinates.T + self.residual_ratio * identity, white @ coordinates.T + identity, check_finite=False
        )
        dtype = self.loadings.dtype
        modes = np.zeros((len(visible), len(ratios)), dtype)
        modes[visible] = basis @ vectors.astype(dtype) / scales
        to_factors = np.vstack([vectors.T @ slow, vectors.T @ white], dtype=dtype)
        return Factorization(
            self.temporal,
            self.loadings,
            self.residual_ratio,
            visible.astype(dtype),
            ratios.astype(dtype),
            modes,
            to_factors,
        )

    def predict(self, signal: np.ndarray, masks: Masks) -> np.ndarray:
        """The conditional mean of the hidden entries of (samples, frames, regions)."""
        prediction = np.empty_like(signal)
        for indices in group_by_mask(masks):
            factorization = self.factorize(masks.regions[indices[0]])
            prediction[indices] = factorization.predict(signal[indices], masks.frames[indices], self.mean)
        return prediction


class Moments(NamedTuple):
    """The statistics of a set of windows from which `shrink` makes a model."""

    mean: np.ndarray
    temporal: np.ndarray
    components: np.ndarray
    """(regions, factors): the leading principal components."""
    component_variances: np.ndarray
    slow: np.ndarray
    white: np.ndarray
    region_variances: np.ndarray
    white_variance: float
    """The mean of the diagonal of B2. That of B1 is 1, since `temporal` has the scale."""

    @classmethod
    def estimate(cls, windows: WindowSet) -> Self:
        """NaN counts as 0, as in the autoencoder's input.

        Overlapping windows are not expanded over the regions, and the windows' order changes no bit of the result.
        """
        frame_indices = windows.take(windows.starts.argsort()).get_frame_indices()
        rows, frame_indices, counts = np.unique(frame_indices, return_inverse=True, return_counts=True)
        frames = windows.frames[rows]
        frames[np.isnan(frames)] = 0
        weights = (counts / frame_indices.size).astype(frames.dtype)
        mean = weights @ frames
        frames -= mean
        variances, modes = np.linalg.eigh(_compute_temporal_covariance(frames, frame_indices))
        variances = variances.clip(MIN_VARIANCE)
        # Mode k's spatial covariance is excess[k] * slow + white: a regression, weighted by each mode's precision.
        excess = variances - variances[0]
        coefficients = np.linalg.pinv(np.stack([excess, np.ones_like(excess)], axis=1) / variances[:, None]) / variances
        scales = np.sqrt(weights)[:, None]
        frames *= scales
        covariance = frames.T @ frames
        components, component_variances = _compute_principal_components(covariance)
        by_mode = np.tensordot(modes.T.astype(frames.dtype), (frames @ components / scales)[frame_indices.T], 1)
        slow, white = map(_clip_eigenvalues, np.tensordot(coefficients, by_mode.mT @ by_mode, 1) / len(windows))
        temporal = ((modes * excess) @ modes.T).astype(frames.dtype)
        region_variances = covariance.diagonal().copy()
        return cls(mean, temporal, components, component_variances, slow, white, region_variances, variances[0])

    def shrink(self, shrinkage: float) -> KroneckerGaussian:
        """A component of variance v keeps the share v / (v + `shrinkage` * the mean variance of a region).

        A region's residual takes the rest of its variance, and `residual_ratio` keeps the traces of B1 and B2.
        """
        threshold = shrinkage * max(self.region_variances.mean(), MIN_VARIANCE)
        loadings = self.components * np.sqrt(self.component_variances / (self.component_variances + threshold))
        slow_part, white_part = (np.vecdot(loadings @ matrix, loadings).mean() for matrix in (self.slow, self.white))
        ratio = max(1 - slow_part, 0) / max(self.white_variance - white_part, MIN_VARIANCE)
        residuals = (self.region_variances - loadings**2 @ self.component_variances).clip(MIN_VARIANCE)
        parts = (self.slow, self.white, residuals / (self.temporal.diagonal().mean() * ratio + 1), ratio)
        return KroneckerGaussian(
            self.mean, self.temporal, loadings, *(np.asarray(part, loadings.dtype) for part in parts)
        )


def group_by_mask(masks: Masks) -> list[np.ndarray]:
    """The indices of the samples that hide the same regions and equally many frames."""
    groups: dict[tuple[bytes, int], list[int]] = {}
    for index, (regions, frame_count) in enumerate(zip(masks.regions, masks.frames.sum(axis=1), strict=True)):
        groups.setdefault((regions.tobytes(), frame_count), []).append(index)
    return list(map(np.array, groups.values()))


def choose_shrinkage(moments: Moments, samples: Samples, start: float) -> float:
    """The value of `SHRINKAGE_GRID` with the lowest loss on `samples`, by descent from `start`."""

    @cache
    def compute_loss(index: int) -> float:
        if index not in range(len(SHRINKAGE_GRID)):
            return math.inf
        prediction = moments.shrink(SHRINKAGE_GRID[index]).predict(samples.signal, samples.masks)
        return sum_squared_errors([Prediction(prediction[None])], samples).by_sample.sum()

    index = SHRINKAGE_GRID.index(start)
    for step in (1, -1):
        while compute_loss(index + step) < compute_loss(index):
            index += step
    return SHRINKAGE_GRID[index]


def _compute_temporal_covariance(frames: np.ndarray, frame_indices: np.ndarray) -> np.ndarray:
    """The mean over regions and over the windows `frames[frame_indices]`, each of consecutive, centred frames."""
    offsets = np.arange(frame_indices.shape[1])
    following_frames = sliding_window_view(np.pad(frames, ((0, len(offsets) - 1), (0, 0))), len(offsets), axis=0)
    products_by_lag = np.vecmat(frames, following_frames)
    by_frame_and_lag = products_by_lag[frame_indices].mean(axis=0, dtype=float) / frames.shape[1]
    return by_frame_and_lag[np.minimum.outer(offsets, offsets), np.abs(np.subtract.outer(offsets, offsets))]


def _compute_principal_components(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """At most `MAX_FACTORS` leading eigenvectors and their eigenvalues, by subspace iteration."""
    shape = (len(covariance), min(len(covariance), MAX_FACTORS))
    basis = create_generator("principal components").standard_normal(shape, covariance.dtype)
    for _ in range(POWER_ITERATIONS):
        basis = linalg.qr(covariance @ basis, mode="economic", check_finite=False)[0]
    variances, rotation = np.linalg.eigh(basis.T @ (covariance @ basis))
    return basis @ rotation[:, ::-1], variances[::-1].clip(0)


def _clip_eigenvalues(matrix: np.ndarray) -> np.ndarray:
    """The nearest positive semidefinite matrix."""
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * values.clip(0)) @ vectors.T


def _multiply_frames(windows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """`windows @ matrix` as one matrix product; numpy would run a small one for each window."""
    return (windows.reshape(-1, len(matrix)) @ matrix).reshape(*windows.shape[:2], -1)
