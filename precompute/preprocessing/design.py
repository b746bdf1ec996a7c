"""The modelled response to a run's blocks, and removing the part that all of a subject's states share."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from precompute.datasets.dataset import Series

RIDGE_FRAMES = 1  # keeps the coefficients of the shared response near 0 where no run has rest
RESPONSE_SECONDS = 100  # the step response is constant from here on
# For an integer shape n, the gamma distribution function is 1 - exp(-t) (sum of t^k / k! over k < n). The canonical
# response is that of shape 6 less a sixth of that of shape 16, so its integral is 1 - exp(-t) times this polynomial.
_STEP_COEFFICIENTS = [(1 if power < 6 else -1 / 5) / math.factorial(power) for power in reversed(range(16))]


def compute_block_response(seconds_since_onset: np.ndarray, duration_seconds: float | np.ndarray) -> np.ndarray:
    """A boxcar convolved with the canonical double-gamma response, scaled so that a long block levels off at 1."""
    seconds = np.stack([seconds_since_onset - duration_seconds, seconds_since_onset]).clip(0, RESPONSE_SECONDS)
    return np.subtract(*np.exp(-seconds) * np.polyval(_STEP_COEFFICIENTS, seconds))


def compute_regressor(timings: Iterable[tuple[float, float]], frame_seconds: np.ndarray) -> np.ndarray:
    """The summed response to blocks of the given onset and duration, at each of `frame_seconds`."""
    responses = (compute_block_response(frame_seconds - onset, duration) for onset, duration in timings)
    return sum(responses, np.zeros(len(frame_seconds)))


def remove_shared_response(runs: Sequence[Series], regressors: Sequence[np.ndarray]) -> Iterator[Series]:
    """Regress `regressors` out of one subject's `runs`, with one coefficient per region for all runs.

    A block keeps a part of its activation that grows with its run's share of rest. Without this step, tasks with one
    and the same activation would differ by their designs.
    """
    pairs = list(zip(runs, regressors, strict=True))
    products = sum(np.nan_to_num(regressor @ run.signal) for run, regressor in pairs)
    squares = sum(regressor @ regressor * np.isfinite(run.signal[0]) for run, regressor in pairs)
    coefficients = products / (squares + RIDGE_FRAMES)
    return (run._replace(signal=run.signal - np.outer(regressor, coefficients)) for run, regressor in pairs)
