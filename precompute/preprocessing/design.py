"""The modelled response to a run's blocks, and removing the part that all of a subject's states share."""

from collections.abc import Iterable, Sequence

import numpy as np
lazy from scipy.special import gammainc

from precompute.datasets.dataset import Series

RIDGE_FRAMES = 1  # keeps the coefficients of the shared response near 0 where no run has rest


def compute_block_response(seconds_since_onset: np.ndarray, duration_seconds: float | np.ndarray) -> np.ndarray:
    """A boxcar convolved with the canonical double-gamma response, scaled so that a long block levels off at 1."""

    def compute_step_response(seconds: np.ndarray) -> np.ndarray:
        return (gammainc(6, seconds.clip(0)) - gammainc(16, seconds.clip(0)) / 6) * 6 / 5

    return compute_step_response(seconds_since_onset) - compute_step_response(seconds_since_onset - duration_seconds)


def compute_regressor(timings: Iterable[tuple[float, float]], frame_seconds: np.ndarray) -> np.ndarray:
    """The summed response to blocks of the given onset and duration, at each of `frame_seconds`."""
    responses = (compute_block_response(frame_seconds - onset, duration) for onset, duration in timings)
    return sum(responses, np.zeros(len(frame_seconds)))


def remove_shared_response(runs: Sequence[Series], regressors: Sequence[np.ndarray]) -> list[Series]:
    """Regress `regressors` out of one subject's `runs`, with one coefficient per region for all runs.

    A block keeps a part of its activation that grows with its run's share of rest. Without this step, tasks with one
    and the same activation would differ by their designs.
    """
    pairs = list(zip(runs, regressors, strict=True))
    products = sum(regressor @ np.nan_to_num(run.signal) for run, regressor in pairs)
    squares = sum(regressor @ regressor * np.isfinite(run.signal[0]) for run, regressor in pairs)
    coefficients = products / (squares + RIDGE_FRAMES)
    return [run._replace(signal=run.signal - np.outer(regressor, coefficients)) for run, regressor in pairs]
