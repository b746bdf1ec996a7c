"""Spike removal and high-pass filtering of one run, and detecting an earlier low-pass filter."""

import math
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from precompute.datasets.dataset import Series
from precompute.preprocessing.scaling import standardize
from precompute.preprocessing.screening import MIN_SCREENED_FRAMES

MIN_AUTO_CUTOFF_SECONDS = 128.0
CUTOFF_IN_BLOCKS = 12  # an isolated block then keeps over 80% of its amplitude
KERNEL_RADIUS_SIGMAS = 4
BAND_FRAMES = 512  # rows of the filter's matrix that are stored together
FENCE_IQRS = 3  # Tukey's outer fence
SPECTRUM_REGIONS = 16
# Of the power in the top quarter of frequencies. White noise has 0.25.
MIN_HIGH_FREQUENCY_SHARE = 1e-3


def find_spikes(series: Series, threshold: float) -> np.ndarray:
    """The numbers of both frames of every frame-to-frame change above `threshold` times the run's median change.

    The change is standardized DVARS: the root mean square over regions, each in units of its mean absolute change. It
    must also exceed Tukey's outer fence, since DVARS has a long tail where few regions are independent.
    """
    frames = series.frame_numbers
    adjacent = np.flatnonzero(np.diff(frames) == 1)
    if not threshold or not len(adjacent):
        return frames[:0]
    changes = np.diff(series.signal, axis=0)
    if len(adjacent) < len(changes):
        changes = changes[adjacent]
    scale = np.abs(changes, out=changes).mean(axis=0)
    if not (is_usable := scale > 0).any():
        return frames[:0]
    if not is_usable.all():
        changes, scale = changes[:, is_usable], scale[is_usable]
    changes /= scale
    dvars = np.sqrt(np.einsum("fr,fr->f", changes, changes) / len(scale))
    lower, median, upper = np.quantile(dvars, [0.25, 0.5, 0.75])
    first_frames = frames[adjacent[dvars > max(threshold * median, upper + FENCE_IQRS * (upper - lower))]]
    return np.union1d(first_frames, first_frames + 1)


def remove_frames(series: Series, frames: np.ndarray) -> Series:
    """`series` and the result are z-scored."""
    return standardize(series.take(~np.isin(series.frame_numbers, frames))) if len(frames) else series


def choose_cutoff_seconds(longest_block_seconds: float) -> float:
    return float(max(MIN_AUTO_CUTOFF_SECONDS, math.ceil(CUTOFF_IN_BLOCKS * longest_block_seconds)))


class HighPassFilter:
    """Subtracts a Gaussian-weighted running line, which halves the amplitude at a period of `cutoff_seconds`.

    Unlike a polynomial or cosine basis, its response does not depend on the run's length. Only `frames` have weight in
    the fit. The fit is a banded matrix, which for runs of up to thousands of frames is quicker than convolving by FFT.
    With a cutoff of 0, the filter is the identity.
    """

    def __init__(self, frames: np.ndarray, cutoff_seconds: float, tr_seconds: float) -> None:
        self._bands: list[tuple[slice, slice, np.ndarray]] = []
        if not cutoff_seconds:
            return
        sigma_frames = cutoff_seconds / tr_seconds * math.sqrt(math.log(2) / 2) / math.pi
        frames = frames - frames[0]
        last_frame, radius = frames[-1], math.ceil(KERNEL_RADIUS_SIGMAS * sigma_frames)
        lags = np.arange(-last_frame, last_frame + 1) / sigma_frames
        kernel = np.where(np.abs(lags) <= radius / sigma_frames, np.exp(-(lags**2) / 2), 0)
        kernels = np.stack([kernel, kernel * lags, kernel * lags**2])
        is_present = np.bincount(frames).astype(float)
        weight, first_moment, second_moment = (np.convolve(row, is_present, "valid")[frames] for row in kernels)
        second_moment += 1e-9  # an isolated frame has no slope
        determinant = weight * second_moment - first_moment**2
        level_gains, slope_gains = (np.stack([second_moment, first_moment]) / determinant).astype(np.float32)[..., None]
        # Views whose element (i, j) is the kernel at a lag of i - j frames.
        levels, slopes = sliding_window_view(kernels[:2, ::-1].astype(np.float32), last_frame + 1, axis=1)[:, ::-1]
        for start in range(0, len(frames), BAND_FRAMES):
            rows = slice(start, start + BAND_FRAMES)
            columns = slice(*np.searchsorted(frames, [frames[start] - radius, frames[rows][-1] + radius + 1]))
            first, last = frames[columns][[0, -1]]
            elements = frames[rows], slice(first, last + 1)
            matrix = level_gains[rows] * levels[elements] - slope_gains[rows] * slopes[elements]
            if last + 1 - first > len(frames[columns]):
                matrix = matrix.take(frames[columns] - first, axis=1)
            self._bands.append((rows, columns, matrix))

    def apply(self, values: np.ndarray) -> np.ndarray:
        """`values` is (frames, columns). A NaN spreads only within its column."""
        if not self._bands:
            return values
        trend = np.empty_like(values, order="C")
        for rows, columns, matrix in self._bands:
            np.matmul(matrix, values[columns], out=trend[rows])
        return np.subtract(values, trend, out=trend)


def get_high_pass_filter(frames: np.ndarray, cutoff_seconds: float, tr_seconds: float) -> HighPassFilter:
    """Short runs without gaps share the filter of their length."""
    if frames[-1] + 1 - frames[0] == len(frames) <= BAND_FRAMES:
        return _create_gapless_filter(len(frames), cutoff_seconds, tr_seconds)
    return HighPassFilter(frames, cutoff_seconds, tr_seconds)


@lru_cache(maxsize=16)
def _create_gapless_filter(frame_count: int, cutoff_seconds: float, tr_seconds: float) -> HighPassFilter:
    return HighPassFilter(np.arange(frame_count), cutoff_seconds, tr_seconds)


def is_low_passed(series: Series) -> bool:
    """By its sidecar, or by the median region's periodogram. `series` is z-scored."""
    frame_count = len(series.signal)
    if series.low_passed or frame_count < MIN_SCREENED_FRAMES:
        return series.low_passed
    usable = np.flatnonzero(np.isfinite(series.signal[0]))
    signal = series.signal[:, usable[:: max(len(usable) // SPECTRUM_REGIONS, 1)]].T
    # As scipy.signal.periodogram with a Hann window and linear detrending, whose overhead exceeds reading the run.
    ramp = np.arange(frame_count) - (frame_count - 1) / 2
    detrended = signal - np.outer(signal @ ramp / (ramp @ ramp), ramp)
    power = np.abs(np.fft.rfft(detrended * np.hanning(frame_count + 1)[:-1])) ** 2
    high_frequency_shares = power[:, 3 * power.shape[1] // 4 :].sum(axis=1) / power.sum(axis=1)
    return bool(np.median(high_frequency_shares) < MIN_HIGH_FREQUENCY_SHARE)
