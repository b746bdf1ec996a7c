"""Z-scoring a run."""

import numpy as np

from precompute.datasets.dataset import Series


def standardize(series: Series) -> Series:
    """Z-score each region. A frame without any value is a gap; a region that is constant or has a NaN becomes NaN."""
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        # Through float32, so that text, .npy and CIFTI copies of one run give the same bits.
        series = series._replace(signal=series.signal.astype(np.float32, order="C"), frames=series.frame_numbers)
        if (absent := np.isnan(series.signal).all(axis=1)).any():
            series = series.take(~absent)
        signal = series.signal
        if len(signal):
            signal -= signal[0].copy()  # raw intensities would leave float32 few digits for the mean
            signal -= signal.mean(axis=0)
            scale = np.sqrt(np.einsum("fr,fr->r", signal, signal, dtype=float) / len(signal))
            signal /= np.where(np.isfinite(scale) & (scale > 0), scale, np.nan).astype(np.float32)
    return series._replace(signal=signal)
