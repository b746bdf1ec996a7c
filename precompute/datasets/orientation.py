"""Evidence that arrays are (regions, frames) where (frames, regions) is expected."""

from collections.abc import Sequence

import numpy as np

from precompute.datasets.dataset import Run
from taskonomy_core.errors import TaskonomyError

MIN_TIME_AXIS_SHARE = 0.6  # of the time that the events take
MIN_AXIS_LENGTH = 8  # for a mean along that axis to be evidence
MIN_BASELINE_VARIATION = 0.05  # regions differ in intensity by more than this share, and frames by less
MIN_BASELINE_SHARE = 0.9  # of the variance, where regions keep their intensities
ZERO_MEAN_SHARE = 1e-7  # of the variance, in the means along an axis that was centred


def refuse_transposed(runs: Sequence[Run]) -> None:
    """Most runs must show it: a single run may have been aborted."""
    all_series = [run.read_series() for run in runs]
    row_counts, column_counts = ({series.signal.shape[axis] for series in all_series} for axis in (0, 1))
    varies_in_width = len(row_counts) == 1 < len(column_counts) and not any(series.regions for series in all_series)
    evidence = [
        (run, series.signal.shape, cause)
        for run, series in zip(runs, all_series, strict=True)
        if (cause := _check_events(run, series.signal.shape) or _check_means(series.signal))
    ]
    if 2 * len(evidence) > len(runs):
        run, shape, cause = evidence[0]
        raise TaskonomyError(
            f"{run.location} has the shape {shape} and seems transposed: {cause}. Give (frames, regions) arrays, as "
            "array.T."
        )
    if varies_in_width:
        raise TaskonomyError(
            f"All arrays of `time_series` have {min(row_counts)} rows, and {min(column_counts)} to "
            f"{max(column_counts)} columns. If they are transposed, give (frames, regions) arrays, as array.T; "
            "otherwise parcellate all runs with one atlas."
        )


def _check_events(run: Run, shape: tuple[int, ...]) -> str:
    last_onset = max((event.onset_seconds for event in run.events), default=0)
    end = max((event.onset_seconds + event.duration_seconds for event in run.events), default=0)
    rows_seconds, columns_seconds = (length * (run.tr_seconds or 0) for length in shape)
    if rows_seconds < min(last_onset, MIN_TIME_AXIS_SHARE * end) and last_onset < columns_seconds:
        return f"its rows last {rows_seconds:g} s at `tr_seconds={run.tr_seconds:g}`, and its events {end:g} s"
    return ""


def _check_means(signal: np.ndarray) -> str:
    """A region has one baseline throughout, or was centred over time."""
    finite = np.isfinite(signal)
    values = signal[finite.any(axis=1)][:, finite.any(axis=0)].astype(float)
    with np.errstate(over="ignore", invalid="ignore"):
        if min(values.shape) < MIN_AXIS_LENGTH or not 0 < (variance := values.var()) < np.inf:
            return ""
    row_means = values.mean(axis=1)
    row_share, column_share = row_means.var() / variance, values.mean(axis=0).var() / variance
    level = np.median(row_means)
    spread = np.median(np.abs(np.diff(row_means)))
    if row_share > MIN_BASELINE_SHARE and MIN_BASELINE_VARIATION * level < spread < level and row_means.min() >= 0:
        return "each row, not each column, has an intensity of its own"
    if row_share < ZERO_MEAN_SHARE and 1e3 * ZERO_MEAN_SHARE < column_share < MIN_BASELINE_SHARE:
        return "each row, not each column, is centred"
    return ""
