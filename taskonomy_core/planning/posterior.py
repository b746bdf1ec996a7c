"""The best linear estimate of a subject's stable maps from some runs, and the variance that it explains."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from scipy.linalg import lapack

from taskonomy_core.planning.covariances import Covariances

MIN_EIGENVALUE_SHARE = 1e-6  # of the largest; the tables are stored in float32
CACHE_BYTES = 2**24


class Posterior:
    """The stable features are `factor @ z` for a standard normal z, and each run position adds information on z.

    An observation is a boolean array (run positions, features) of what was measured.
    """

    def __init__(self, covariances: Covariances, state_count: int) -> None:
        eigenvalues, eigenvectors = np.linalg.eigh(covariances.stable)
        kept = eigenvalues >= min(MIN_EIGENVALUE_SHARE * eigenvalues[-1], eigenvalues[-1])
        self.covariances = covariances
        self.factor = eigenvectors[:, kept] * np.sqrt(eigenvalues[kept].clip(0))
        self.state_factor = self.factor[:state_count]
        self._identity = np.eye(kept.sum())
        self._get_information = lru_cache(max(CACHE_BYTES // self._identity.nbytes, 64))(self._compute_information)

    def compute_explained(self, observation: np.ndarray, loadings: np.ndarray) -> float:
        """The explained variance of `loadings @ z`, summed over its rows, under the model's own covariances."""
        remaining = _solve_half(self._compute_precision(observation), loadings.T)
        return float(np.vdot(loadings, loadings) - np.vdot(remaining, remaining))

    def compute_gains(self, observation: np.ndarray) -> np.ndarray:
        """(run positions, states, features). The estimate is the sum over positions of gains times features."""
        projection = _solve(self._compute_precision(observation), self.state_factor.T)
        gains = np.zeros((len(observation), len(self.state_factor), len(self.factor)))
        for mask, positions in _group_positions(observation):
            solved = _solve(self.covariances.noise[mask][:, mask], self.factor[mask] @ projection)
            gains[positions[0], :, mask] = solved
            gains[positions[1:]] = gains[positions[0]]
        return gains

    def _compute_precision(self, observation: Iterable[np.ndarray]) -> np.ndarray:
        return sum((self._get_information(mask.tobytes()) for mask in observation if mask.any()), self._identity)

    def _compute_information(self, mask_bytes: bytes) -> np.ndarray:
        mask = np.frombuffer(mask_bytes, bool)
        whitened = _solve_half(self.covariances.noise[mask][:, mask], self.factor[mask])
        return whitened.T @ whitened


def compute_held_out_explained(gains: np.ndarray, contrasts: np.ndarray, held_out: Covariances) -> np.ndarray:
    """(blocks, contrasts): the stable variance less the squared error of the estimate, under `held_out`.

    `gains` is from `Posterior.compute_gains`, so run positions with the same features have the same gains.
    """
    is_observed = gains.any(axis=1)
    used, state_count = np.flatnonzero(is_observed.any(axis=0)), contrasts.shape[1]
    total = contrasts @ gains.sum(axis=0)[:, used]
    cross_covariance = contrasts @ held_out.stable[:, :state_count].take(used, axis=2)
    explained = 2 * (cross_covariance * total).sum(axis=2) - _compute_quadratic_forms(total, held_out.stable, used)
    for mask, positions in _group_positions(is_observed):
        weights = contrasts @ gains[positions[0]][:, mask]
        explained -= len(positions) * _compute_quadratic_forms(weights, held_out.noise, np.flatnonzero(mask))
    return explained


def compute_contrast_variances(contrasts: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """(..., contrasts), of the GLM estimates."""
    state_count = contrasts.shape[1]
    return (contrasts @ covariance[..., :state_count, :state_count] * contrasts).sum(axis=-1)


def _group_positions(observation: np.ndarray) -> list[tuple[np.ndarray, list[int]]]:
    """Each distinct mask of features that is not empty, with the run positions that have it."""
    positions = defaultdict(list)
    for position in np.flatnonzero(observation.any(axis=1)).tolist():
        positions[observation[position].tobytes()].append(position)
    return [(observation[group[0]], group) for group in positions.values()]


def _compute_quadratic_forms(weights: np.ndarray, covariances: np.ndarray, features: np.ndarray) -> np.ndarray:
    """(blocks, rows of `weights`): the variance of each weighted sum of `features`."""
    return np.vecdot(weights @ covariances.take(features, axis=1).take(features, axis=2), weights)


def _factorize(matrix: np.ndarray) -> np.ndarray:
    """The lower Cholesky factor; the upper triangle is not cleared. scipy's wrappers take longer than LAPACK."""
    cholesky, status = lapack.dpotrf(matrix, lower=True, clean=False)
    if status:
        raise np.linalg.LinAlgError("A covariance of the activation tables is not positive definite.")
    return cholesky


def _solve(matrix: np.ndarray, right_side: np.ndarray) -> np.ndarray:
    return lapack.dpotrs(_factorize(matrix), right_side, lower=True)[0]


def _solve_half(matrix: np.ndarray, right_side: np.ndarray) -> np.ndarray:
    """The inverse of the Cholesky factor of `matrix`, times `right_side`."""
    return lapack.dtrtrs(_factorize(matrix), right_side, lower=True)[0]
