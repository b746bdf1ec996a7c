"""The GLM of one run: nilearn's regressors, cosine drift and AR(1) model."""

import math
from collections import defaultdict
from collections.abc import Sequence, Set
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import linalg
lazy from nilearn.glm import ARModel, OLSModel
lazy from nilearn.glm.first_level import compute_regressor, spm_hrf
lazy from nilearn.signal import create_cosine_drift

from precompute.datasets.dataset import Event, Series

MIN_CUTOFF_SECONDS = 128.0
CUTOFF_IN_BLOCKS = 4
RESOLUTION_SECONDS = 0.1  # of the convolution
EARLIEST_ONSET_SECONDS = -24.0  # nilearn's limit; the response to anything earlier has decayed
RESPONSE_DELAY_SECONDS = 3.0  # an event that starts closer to the end of the run leaves no response in it
MAX_VARIANCE_INFLATION = 1000.0
MIN_RESIDUAL_FRAMES = 10
MIN_BASELINE_RATIO = 5.0  # of a region's mean to its standard deviation, in series that were not demeaned
CONNECTIVITY_BIN_SECONDS = 2.0

METHOD = (
    "Each run was fitted by a GLM (nilearn) with SPM's haemodynamic response, a regressor for each kind of timed "
    f"event, a cosine high-pass at {MIN_CUTOFF_SECONDS:g} s or {CUTOFF_IN_BLOCKS} times the longest block, and one "
    "AR(1) coefficient."
)


class RunFit(NamedTuple):
    states: list[str]
    estimates: np.ndarray
    """(states, regions); NaN for a region that is constant or incomplete."""
    inseparable_states: list[str]
    """Those whose regressors are collinear with the rest of the design."""
    connectivity: np.ndarray
    """See `factorize_connectivity`."""


def convert_to_percent(series: Series) -> tuple[Series, bool]:
    """Percent signal change, and whether the series has the baseline for it."""
    signal, has_baseline = series.signal.astype(float), False
    if len(signal):
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            mean, deviation = signal.mean(axis=0), signal.std(axis=0)
            usable = np.isfinite(deviation) & (np.ptp(signal, axis=0) > 0)
            has_baseline = 2 * (usable & (mean > MIN_BASELINE_RATIO * deviation)).sum() > usable.sum()
            scale = np.where(mean > deviation, 100 / mean, np.nan) if has_baseline else 1
            signal = np.where(usable, (signal - mean) * scale, np.nan)
    return series._replace(signal=signal), bool(has_baseline)


def fit_run(series: Series, events: Sequence[Event], states: Set[str], tr_seconds: float) -> RunFit:
    """All of `events` are modelled, and the estimates of `states` are returned."""
    frames, usable = series.frame_numbers, np.isfinite(series.signal).all(axis=0)
    names, design = create_design(series, events, tr_seconds)
    no_rows = np.empty((0, len(usable)), np.float32)
    if len(frames) < design.shape[1] + MIN_RESIDUAL_FRAMES or not usable.any():
        return RunFit([], no_rows, [name for name in names if name in states], no_rows)
    unit_columns = design / np.linalg.norm(design, axis=0).clip(np.finfo(float).tiny)
    inflation = np.diag(np.linalg.inv(unit_columns.T @ unit_columns + 1e-9 * np.eye(design.shape[1])))
    columns = [index for index, name in enumerate(names) if name in states]
    kept = [index for index in columns if inflation[index] <= MAX_VARIANCE_INFLATION]

    signal = np.where(usable, series.signal, 0)
    residuals = OLSModel(design).fit(signal).whitened_residuals[:, usable]
    lagged, squared = np.einsum("fr,fr->r", residuals[1:], residuals[:-1]), np.einsum("fr,fr->r", residuals, residuals)
    autocorrelation = float(np.median(lagged / squared.clip(np.finfo(float).tiny)))
    coefficients = ARModel(design, autocorrelation).fit(signal).theta
    return RunFit(
        [names[index] for index in kept],
        np.where(usable, coefficients[kept], np.nan).astype(np.float32),
        [names[index] for index in columns if index not in kept],
        factorize_connectivity(signal - design @ coefficients, tr_seconds),
    )


def create_design(series: Series, events: Sequence[Event], tr_seconds: float) -> tuple[list[str], np.ndarray]:
    """The names of the first columns, and (frames, columns): responses, drift with a constant, and confounds."""
    frames = series.frame_numbers
    frame_seconds = np.arange(max(frames[-1] + 1 - frames[0], 2)) * tr_seconds
    timings: dict[str, list[tuple[float, float, float]]] = defaultdict(list)
    for event in events:
        onset = event.onset_seconds - frames[0] * tr_seconds
        start, stop = max(onset, EARLIEST_ONSET_SECONDS), min(onset + event.duration_seconds, frame_seconds[-1])
        if stop > -RESPONSE_DELAY_SECONDS and start < frame_seconds[-1] - RESPONSE_DELAY_SECONDS:
            timings[event.state].append((start, stop - start, 1.0))
    oversampling = math.ceil(tr_seconds / RESOLUTION_SECONDS)
    responses = [
        compute_regressor(np.transpose(rows), _get_response, frame_seconds, oversampling=oversampling)[0]
        for rows in timings.values()
    ]
    longest = max((duration for rows in timings.values() for _, duration, _ in rows), default=0)
    drift = create_cosine_drift(1 / max(MIN_CUTOFF_SECONDS, CUTOFF_IN_BLOCKS * longest), frame_seconds)
    design = np.hstack([*responses, drift])[frames - frames[0]]
    return list(timings), design if series.confounds is None else np.hstack([design, series.confounds])


@cache
def _get_response(tr_seconds: float, oversampling: int) -> np.ndarray:
    return spm_hrf(tr_seconds, oversampling)


def factorize_connectivity(residuals: np.ndarray, tr_seconds: float) -> np.ndarray:
    """(time bins, regions): Z, where `Z.T @ Z` is the identity less the run's regularized partial connectivity.

    With the z-scored, binned residuals E and R regions, Z'Z = E'(EE' + R I)^-1 E = I - (I + E'E / R)^-1.
    """
    bin_frames = min(max(round(CONNECTIVITY_BIN_SECONDS / tr_seconds), 1), len(residuals))
    bin_count, region_count = len(residuals) // bin_frames, residuals.shape[1]
    binned = residuals[: bin_count * bin_frames].reshape(bin_count, bin_frames, region_count).mean(axis=1)
    binned -= binned.mean(axis=0)
    binned /= binned.std(axis=0).clip(np.finfo(np.float32).tiny)
    cholesky = np.linalg.cholesky(binned @ binned.T + region_count * np.eye(bin_count))
    return linalg.solve_triangular(cholesky, binned, lower=True, check_finite=False).astype(np.float16)


def split_run(series: Series, events: Sequence[Event], states: Set[str], tr_seconds: float) -> list[Series]:
    """Two halves of about equal length, cut before an event; none unless each holds an event of every state."""
    frames = series.frame_numbers
    start, stop = frames[0] * tr_seconds, frames[-1] * tr_seconds
    timed = [event for event in events if event.state in states and event.onset_seconds < stop - RESPONSE_DELAY_SECONDS]
    cuts = [
        cut
        for cut in {event.onset_seconds for event in timed}
        if 1 / 3 <= (cut - start) / max(stop - start, tr_seconds) <= 2 / 3
        and {event.state for event in timed if event.onset_seconds < cut}
        == {event.state for event in timed if event.onset_seconds >= cut}
    ]
    if not cuts:
        return []
    is_first = frames * tr_seconds < min(sorted(cuts), key=lambda cut: abs(2 * cut - start - stop))
    return [series.take(is_first), series.take(~is_first)]
