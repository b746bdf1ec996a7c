"""The steps that the windows and the GLM share, from a run's file to the values of its regions."""

import numpy as np

from precompute.datasets.dataset import Run, Series
from taskonomy_core.errors import TaskonomyError

MIN_SCREENED_FRAMES = 32
MAX_STEP_RATIO = 1.75  # of a time column's largest step to its median; rounded times reach 1.5, and a skipped row 2


def read_regions(run: Run) -> Series:
    """The run's unscaled series in float32, with the frame number of each row."""
    series = drop_counters(run.read_series(), run.location)
    series = convert_to_float32(series)
    series = mark_zero_frames(series)
    return drop_empty_frames(series)


def drop_counters(series: Series, location: str) -> Series:
    """Without any column of times or row numbers: no region rises in every frame."""
    if len(series.signal) < MIN_SCREENED_FRAMES:
        return series
    for rows in (series.signal[:MIN_SCREENED_FRAMES], series.signal):  # the first rows rule out nearly every run
        if not (is_counter := (rows[1:] > rows[:-1]).all(axis=0)).any():
            return series
    steps = np.diff(series.signal[:, is_counter].astype(float), axis=0)
    per_frame = steps / np.diff(series.frame_numbers)[:, None]
    if all((rates.max(0) > MAX_STEP_RATIO * np.median(rates, 0)).any() for rates in (per_frame, steps)):
        raise TaskonomyError(
            f"{location} has a column of times or row numbers that skips values, so rows were removed and events "
            "cannot be aligned. Put those rows back with n/a in every region, and delete that column."
        )
    regions = series.regions and tuple(np.array(series.regions)[~is_counter].tolist())
    notes = (*series.notes, "Runs with a column of times or row numbers, which is no region")
    return series._replace(signal=series.signal[:, ~is_counter], regions=regions, notes=notes)


def convert_to_float32(series: Series) -> Series:
    """So that text, .npy and CIFTI copies of one run give the same bits."""
    with np.errstate(invalid="ignore", over="ignore"):
        return series._replace(signal=np.ascontiguousarray(series.signal, np.float32), frames=series.frame_numbers)


def mark_zero_frames(series: Series) -> Series:
    """AFNI writes a censored volume as zeros. Such a frame becomes NaN."""
    if not (is_zero := series.signal == 0).any():
        return series
    is_censored = is_zero.any(axis=1) & (is_zero | np.isnan(series.signal)).all(axis=1)
    if not is_censored.any():
        return series
    notes = (*series.notes, "Runs with frames that are zero in every region, read as censored")
    return series._replace(signal=np.where(is_censored[:, None], np.nan, series.signal), notes=notes)


def drop_empty_frames(series: Series) -> Series:
    """A frame without any value is a gap."""
    is_empty = np.isnan(series.signal).all(axis=1)
    return series.take(~is_empty) if is_empty.any() else series
