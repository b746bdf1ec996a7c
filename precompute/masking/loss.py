"""Eq. 2: the squared error on hidden entries."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from precompute.masking.samples import Samples


class Prediction(NamedTuple):
    """Some models' predictions for some samples. Every model and sample must occur in exactly one."""

    values: np.ndarray
    """(models, samples, frames, regions); only hidden entries count. Scoring overwrites it."""
    sample_indices: np.ndarray | slice = slice(None)
    first_model: int = 0


class SquaredErrors(NamedTuple):
    by_sample: np.ndarray
    """(models, samples)"""
    by_region: np.ndarray
    """(models, regions)"""


def sum_squared_errors(predictions: Iterable[Prediction], samples: Samples, model_count: int = 1) -> SquaredErrors:
    by_sample = np.full((model_count, len(samples)), np.nan)
    by_region = np.zeros((model_count, samples.masks.regions.shape[1]))
    for residuals, indices, first_model in predictions:
        residuals -= samples.signal[indices]
        residuals *= samples.loss_mask[indices]
        errors = np.einsum("msfr,msfr->msr", residuals, residuals)
        models = slice(first_model, first_model + len(residuals))
        by_sample[models, indices] = errors.sum(axis=2, dtype=float)
        by_region[models] += errors.sum(axis=1, dtype=float)
    return SquaredErrors(by_sample, by_region)
