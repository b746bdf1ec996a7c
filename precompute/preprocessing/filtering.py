"""Spike removal and high-pass filtering of one run."""

import math

import numpy as np
lazy from scipy.signal import fftconvolve

from precompute.datasets.dataset import Series
from precompute.preprocessing.scaling import standardize

MIN_AUTO_CUTOFF_SECONDS = 128.0
CUTOFF_IN_BLOCKS = 12  # an isolated block then keeps over 80% of its amplitude
KERNEL_RADIUS_SIGMAS = 4
FENCE_IQRS = 3  # Tukey's outer fence


def remove_spikes(series: Series, threshold: float) -> Series:
    """Remove both frames of every frame-to-frame change above `threshold` times the run's median change.

    `series` and the result are z-scored. The change is standardized DVARS: the root mean square over regions, each in
    units of its mean absolute change. It must also exceed Tukey's outer fence, since DVARS has a long tail where few
    regions are independent.
    """
    frames = series.frame_numbers
    adjacent = np.flatnonzero(np.diff(frames) == 1)
    if not threshold or not len(adjacent):
        return series
    changes = np.abs(np.diff(series.signal, axis=0)[adjacent])
    scale = changes.mean(axis=0)
    if not (usable := scale > 0).any():
        return series
    dvars = np.sqrt(np.square(changes[:, usable] / scale[usable]).mean(axis=1))
    lower, median, upper = np.quantile(dvars, [0.25, 0.5, 0.75])
    spikes = adjacent[dvars > max(threshold * median, upper + FENCE_IQRS * (upper - lower))]
    if not len(spikes):
        return series
    retained = np.setdiff1d(np.arange(len(frames)), [spikes, spikes + 1])
    return standardize(series.take(retained))


def choose_cutoff_seconds(longest_block_seconds: float) -> float:
    return float(max(MIN_AUTO_CUTOFF_SECONDS, math.ceil(CUTOFF_IN_BLOCKS * longest_block_seconds)))


def apply_high_pass(series: Series, cutoff_seconds: float, tr_seconds: float) -> Series:
    """Subtract a Gaussian-weighted running line, which halves the amplitude at a period of `cutoff_seconds`.

    Unlike a polynomial or cosine basis, its response does not depend on the run's length. Missing frames have no
    weight in the fit.
    """
    if not cutoff_seconds:
        return series
    sigma_frames = cutoff_seconds / tr_seconds * math.sqrt(math.log(2) / 2) / math.pi
    rows = series.frame_numbers - series.frame_numbers[0]
    radius = min(math.ceil(KERNEL_RADIUS_SIGMAS * sigma_frames), rows[-1])
    lags = np.arange(-radius, radius + 1)[:, None] / sigma_frames

    def compute_moments(values: np.ndarray, count: int) -> list[np.ndarray]:
        padded = np.zeros((rows[-1] + 1, values.shape[1]), values.dtype)
        padded[rows] = values
        kernels = (np.exp(-(lags**2) / 2) * lags**power for power in range(count))
        return [fftconvolve(padded, kernel.astype(values.dtype), "same", axes=0)[rows] for kernel in kernels]

    weight, first_moment, second_moment = compute_moments(np.ones((len(rows), 1)), 3)
    second_moment += 1e-9  # an isolated frame has no slope
    level, slope = compute_moments(np.nan_to_num(series.signal), 2)
    determinant = weight * second_moment - first_moment**2
    trend = (second_moment / determinant).astype(level.dtype) * level
    trend -= (first_moment / determinant).astype(level.dtype) * slope
    return series._replace(signal=series.signal - trend)
