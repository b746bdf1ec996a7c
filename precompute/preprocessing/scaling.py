"""Z-scoring a run."""

import numpy as np

from precompute.datasets.dataset import Series


def standardize(series: Series) -> Series:
    """Z-score each region, in float32. A region that is constant or has a NaN becomes NaN."""
    if not len(series.signal):
        return series
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        # Raw intensities would leave float32 few digits for the mean.
        signal = np.subtract(series.signal, series.signal[0], dtype=np.float32, order="C")
        signal -= signal.mean(axis=0)
        scale = np.sqrt(np.einsum("fr,fr->r", signal, signal, dtype=float) / len(signal))
        signal /= np.where(np.isfinite(scale) & (scale > 0), scale, np.nan).astype(np.float32)
    return series._replace(signal=signal)
