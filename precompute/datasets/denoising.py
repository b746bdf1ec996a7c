"""Regressing confounds out of a run's series, and out of its modelled responses alike."""

import numpy as np


def remove_confounds(values: np.ndarray, confounds: np.ndarray | None) -> np.ndarray:
    """`values` is (frames, columns), and each column keeps its mean."""
    if confounds is None:
        return values
    centred = confounds - confounds.mean(axis=0)
    with np.errstate(invalid="ignore"):
        return values - centred @ (np.linalg.pinv(centred, rcond=1e-8) @ (values - values.mean(axis=0)))
