"""What a run's values reveal about it: columns that are no regions, censored frames, and low-pass filtering."""

import numpy as np
lazy from scipy.signal import periodogram

from precompute.datasets.dataset import Run, Series
from precompute.preprocessing.scaling import standardize
from taskonomy_core.errors import TaskonomyError

MIN_SCREENED_FRAMES = 32
SPECTRUM_REGIONS = 16
MAX_STEP_RATIO = 1.75  # of a time column's largest step to its median; rounded times reach 1.5, and a skipped row 2
# Of the power in the top quarter of frequencies. White noise has 0.25.
MIN_HIGH_FREQUENCY_SHARE = 1e-3


def read_regions(run: Run) -> Series:
    """The run's z-scored series."""
    return standardize(read_unscaled_regions(run))


def read_unscaled_regions(run: Run) -> Series:
    return _mark_zero_frames(_drop_counters(run.read_series(), run.location))


def _mark_zero_frames(series: Series) -> Series:
    """AFNI writes a censored volume as zeros. Such a frame becomes NaN, which is a gap."""
    is_zero = series.signal == 0
    censored = is_zero.any(axis=1) & (is_zero | np.isnan(series.signal)).all(axis=1)
    if not censored.any():
        return series
    notes = (*series.notes, "Runs with frames that are zero in every region, read as censored")
    return series._replace(signal=np.where(censored[:, None], np.nan, series.signal), notes=notes)


def _drop_counters(series: Series, location: str) -> Series:
    """Without any column of times or row numbers: no region rises in every frame."""
    counters = (series.signal[1:] > series.signal[:-1]).all(axis=0) & (len(series.signal) >= MIN_SCREENED_FRAMES)
    if not counters.any():
        return series
    steps = np.diff(series.signal[:, counters].astype(float), axis=0)
    per_frame = steps / np.diff(series.frame_numbers)[:, None]
    if all((rates.max(0) > MAX_STEP_RATIO * np.median(rates, 0)).any() for rates in (per_frame, steps)):
        raise TaskonomyError(
            f"{location} has a column of times or row numbers that skips values, so rows were removed and events "
            "cannot be aligned. Put those rows back with n/a in every region, and delete that column."
        )
    regions = series.regions and tuple(np.array(series.regions)[~counters].tolist())
    notes = (*series.notes, "Runs with a column of times or row numbers, which is no region")
    return series._replace(signal=series.signal[:, ~counters], regions=regions, notes=notes)


def is_low_passed(series: Series) -> bool:
    """By its sidecar, or by the median region's spectrum."""
    signal = series.signal[:, np.isfinite(series.signal).all(axis=0)]
    if series.low_passed or len(signal) < MIN_SCREENED_FRAMES:
        return series.low_passed
    _, power = periodogram(
        signal[:, :: max(signal.shape[1] // SPECTRUM_REGIONS, 1)], window="hann", detrend="linear", axis=0
    )
    return bool(np.median(power[3 * len(power) // 4 :].sum(axis=0) / power.sum(axis=0)) < MIN_HIGH_FREQUENCY_SHARE)
