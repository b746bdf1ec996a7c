"""From subjects' features to stable and noise covariances."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy import linalg

from taskonomy_core.planning.covariances import Covariances
from taskonomy_core.planning.posterior import Posterior, compute_contrast_variances, compute_held_out_explained

RIDGE_GRID = (0.001, 0.03, 0.1, 0.3, 1.0, 3.0)  # in units of each feature's noise variance
FACTOR_ITERATIONS = 10
MIN_SUBJECT_VARIANCE = 0.5  # the average subject's is 1

type ProductSums = np.ndarray
"""(2, 2, features, features): sums and counts, of products between different runs and within a run position."""


def sum_products(features: np.ndarray, is_present: np.ndarray) -> ProductSums:
    """Of one subject, from the result of `GroupMaps.compute_features`."""

    def sum_pairs(values: np.ndarray) -> np.ndarray:
        within, total = sum((run @ run.T).astype(float) for run in values), values.sum(axis=0)
        return np.stack([total @ total.T - within, within])

    channel_count = features.shape[1] // is_present.shape[1]
    counts = np.tile(sum_pairs(is_present.astype(np.float32)), (1, channel_count, channel_count))
    return np.stack([sum_pairs(features), counts])


def weight_subject(sums: ProductSums, state_count: int) -> ProductSums:
    """By the inverse of its variance, so that one subject with artefacts does not set the model."""
    squares, count = np.einsum("kss->k", sums[:, 1, :state_count, :state_count])
    return sums / max(squares / max(count, 1), MIN_SUBJECT_VARIANCE)


def divide_sums(sums: ProductSums) -> Covariances:
    between, within = sums[0] / sums[1].clip(np.finfo(float).eps) * (sums[1] > 0)
    return Covariances(between, within - between)


def compute_block_covariances(blocks: Sequence[ProductSums]) -> Covariances:
    """Linearized, so that blocks have equal weights whatever they lack: their mean is the pooled covariance."""
    sums, counts = np.swapaxes(np.array(blocks), 0, 1)
    mean_counts = counts.mean(axis=0).clip(np.finfo(float).eps)
    pooled = sums.mean(axis=0) / mean_counts
    between, within = np.swapaxes((pooled + (sums - counts * pooled) / mean_counts) * counts.any(axis=0), 0, 1)
    return Covariances(between, within - between)


def fit_covariances(folds: Sequence[ProductSums], state_tasks: np.ndarray) -> Covariances:
    """From the training folds, with the ridge that cross-validation among them prefers."""
    state_count = len(state_tasks)
    total, identity = np.sum(folds, axis=0), np.eye(state_count)
    pooled = _project(divide_sums(total))
    variances = compute_contrast_variances(identity, pooled.stable).clip(np.finfo(float).eps)
    observation = np.ones((1, len(pooled.noise)), bool)
    splits = [(_project(divide_sums(total - fold)), divide_sums(fold)) for fold in folds]
    scores = dict.fromkeys(RIDGE_GRID, 0.0)
    for ridge, (training, validation) in product(RIDGE_GRID, splits):
        gains = Posterior(_add_ridge(training, ridge), state_count).compute_gains(observation)
        blocks = Covariances(validation.stable[None], validation.noise[None])
        scores[ridge] += compute_held_out_explained(gains, identity, blocks).sum() / variances.sum()
    regularized = _add_ridge(pooled, max(scores, key=scores.__getitem__))
    channel_count = len(pooled.noise) // state_count
    tasks = np.tile(state_tasks, channel_count)
    return regularized._replace(noise=_factorize_noise(regularized.noise, tasks[:, None] == tasks, channel_count))


def _factorize_noise(noise: np.ndarray, same_task: np.ndarray, factor_count: int) -> np.ndarray:
    """Each task keeps its own block, and tasks share `factor_count` factors, fitted by maximum likelihood.

    The rest of the covariance between tasks is mostly sampling error, and would loosen the planner's bound.
    """
    shared = np.zeros_like(noise)
    for _ in range(FACTOR_ITERATIONS):
        task_noise = (noise - shared) * same_task
        eigenvalues, eigenvectors = linalg.eigh(
            noise, task_noise, subset_by_index=[max(len(noise) - factor_count, 0), len(noise) - 1]
        )
        loadings = task_noise @ eigenvectors * np.sqrt((eigenvalues - 1).clip(0))
        shared = loadings @ loadings.T
    return np.where(same_task, noise, shared)


def _project(covariances: Covariances) -> Covariances:
    """The nearest positive semidefinite matrices."""
    eigenvalues, eigenvectors = np.linalg.eigh(np.stack(covariances))
    return Covariances(*(eigenvectors * eigenvalues.clip(0)[:, None] @ eigenvectors.mT))


def _add_ridge(covariances: Covariances, ridge: float) -> Covariances:
    """A feature that no subject has gets a noise variance all the same, and with it no weight."""
    variances = np.diag(covariances.noise)
    floor = max(1e-3 * variances.mean(), 1e-6)
    return covariances._replace(noise=covariances.noise + np.diag(ridge * variances.clip(floor) + 1e-3 * floor))
