"""The held-out recovery of some maps under any protocol, with intervals by the jackknife over blocks of subjects."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

import numpy as np
from scipy.special import stdtrit

from taskonomy_core.planning.battery import Battery
from taskonomy_core.planning.contrasts import Contrast
from taskonomy_core.planning.covariances import FOLD_COUNT, Covariances
from taskonomy_core.planning.posterior import Posterior, compute_contrast_variances, compute_held_out_explained

MAX_CACHED_SCORES = 4096
TAIL_PROBABILITY = 0.025
STRICT_TAIL_PROBABILITY = 0.001
# The jackknife misses the variance of the fitted model. Nadeau and Bengio's (2003) correction for k folds restores it.
TRAINING_INFLATION = 1 + FOLD_COUNT / (FOLD_COUNT - 1)
MIN_RELIABILITY = 0.05  # of one estimate; below it, a recovery is a ratio of two noise terms


class Jackknife(NamedTuple):
    value: np.ndarray
    replicates: np.ndarray
    """(blocks, ...): the value without each block."""

    @classmethod
    def from_ratio(cls, numerators: np.ndarray, denominators: np.ndarray) -> Self:
        """The ratio of the sums over blocks, which are on the first axis; NaN where a denominator is 0."""
        numerator, denominator = numerators.sum(axis=0), denominators.sum(axis=0)
        pairs = ((numerator, denominator), (numerator - numerators, denominator - denominators))
        return cls(*(dividend / np.where(divisor != 0, divisor, np.nan) for dividend, divisor in pairs))

    def subtract(self, other: Jackknife) -> Jackknife:
        return Jackknife(self.value - other.value, self.replicates - other.replicates)

    def scale(self, factor: float) -> Jackknife:
        return Jackknife(self.value * factor, self.replicates * factor)

    def average(self, weights: np.ndarray) -> Jackknife:
        """Over the last axis, where `weights` are positive."""
        used = weights > 0
        return Jackknife(*(part[..., used] @ weights[used] / weights.sum() for part in self))

    def compute_margin(
        self, tail_probability: float = TAIL_PROBABILITY, inflation: float = TRAINING_INFLATION
    ) -> np.ndarray:
        degrees = len(self.replicates) - 1
        return stdtrit(degrees, 1 - tail_probability) * np.sqrt(inflation * degrees * self.replicates.var(axis=0))

    def to_shares(self) -> np.ndarray:
        """(3, ...): the value and its 95% interval, within 0 and 1."""
        margin = self.compute_margin()
        return np.stack([self.value, self.value - margin, self.value + margin]).clip(0, 1)


class Scorer:
    """For one list of maps with their weights, and one set of run lengths."""

    def __init__(
        self, battery: Battery, contrasts: list[Contrast], weights: np.ndarray, run_minutes: np.ndarray
    ) -> None:
        self.battery, self.contrasts, self.run_minutes = battery, contrasts, run_minutes
        self.cross_validation = battery.scale_to_minutes(run_minutes)
        self.coefficients = np.stack([contrast.coefficients for contrast in contrasts])
        self.is_measurable = find_measurable(self.coefficients, battery.cross_validation.held_out)
        self.given_weights, self.weights = weights, weights * self.is_measurable
        self._variances = compute_contrast_variances(self.coefficients, self.cross_validation.held_out.stable)
        self._get_explained = lru_cache(MAX_CACHED_SCORES)(self._compute_explained)

    @cached_property
    def posteriors(self) -> list[Posterior]:
        """For each fold and, last, for all subjects."""
        return [Posterior(covariances, len(self.battery.states)) for covariances in self.cross_validation.training]

    def get_loadings(self, posterior: Posterior) -> np.ndarray:
        """Scaled so that `Posterior.compute_explained` gives the weighted mean recovery on the training subjects."""
        loadings = self.coefficients @ posterior.state_factor
        variances = np.square(loadings).sum(axis=1).clip(np.finfo(float).tiny)
        return (loadings * np.sqrt(self.weights / self.weights.sum() / variances)[:, None])[self.weights > 0]

    def score_observations(self, observations: Sequence[np.ndarray]) -> Jackknife:
        """By map, for each fold's own observation. Gains come from the fold's training subjects."""
        explained = np.empty_like(self._variances)
        for fold, observation in enumerate(observations):
            explained[self.cross_validation.block_folds == fold] = self._get_explained(fold, observation.tobytes())
        return Jackknife.from_ratio(explained, self._variances)

    def _compute_explained(self, fold: int, observation_bytes: bytes) -> np.ndarray:
        posterior = self.posteriors[fold]
        gains = posterior.compute_gains(np.frombuffer(observation_bytes, bool).reshape(-1, len(posterior.factor)))
        return compute_held_out_explained(gains, self.coefficients, self._held_out_by_fold[fold])

    @cached_property
    def _held_out_by_fold(self) -> list[Covariances]:
        held_out, block_folds = self.cross_validation.held_out, self.cross_validation.block_folds
        return [Covariances(*(part[block_folds == fold] for part in held_out)) for fold in range(FOLD_COUNT)]

    def score_observation(self, observation: np.ndarray) -> Jackknife:
        return self.score_observations([observation] * FOLD_COUNT)

    def score_protocols(self, protocols: Sequence[np.ndarray]) -> Jackknife:
        """By map, for each fold's own protocol."""
        return self.score_observations(list(map(self.battery.create_observation, protocols)))

    def score_protocol(self, protocol: np.ndarray) -> Jackknife:
        return self.score_observation(self.battery.create_observation(protocol))

    def score_plain(self, protocol: np.ndarray) -> Jackknife:
        """By map, the reliability of the mean GLM estimate over the runs of `protocol`, which has every task."""
        counts, state_count = protocol[self.battery.state_tasks], len(self.battery.states)
        noise = self.cross_validation.held_out.noise[:, :state_count, :state_count] / np.maximum.outer(counts, counts)
        total = self._variances + compute_contrast_variances(self.coefficients, noise)
        return Jackknife.from_ratio(self._variances, total)


def find_measurable(coefficients: np.ndarray, held_out: Covariances) -> np.ndarray:
    """By contrast, whether its reliability is significant and at least `MIN_RELIABILITY`.

    Among many contrasts, some would pass by chance. So none does unless the states together pass the same test, or
    a stricter one without the minimum.
    """
    stable, noise = (compute_contrast_variances(coefficients, covariance) for covariance in held_out)
    states = np.eye(coefficients.shape[1])
    overall = Covariances(*(compute_contrast_variances(states, covariance).sum(axis=1) for covariance in held_out))
    has_stable_variance = _test_reliability(*overall) | _test_reliability(*overall, STRICT_TAIL_PROBABILITY, 0)
    return _test_reliability(stable, noise) & has_stable_variance


def _test_reliability(
    stable: np.ndarray, noise: np.ndarray, tail_probability: float = TAIL_PROBABILITY, minimum: float = MIN_RELIABILITY
) -> np.ndarray:
    """A t-test of the blocks' own reliabilities, which one noisy subject cannot dominate."""
    by_block = (stable / (stable + noise).clip(np.finfo(np.float32).tiny)).clip(-1, 1)
    mean = Jackknife.from_ratio(by_block, np.ones_like(by_block))
    return (mean.value > mean.compute_margin(tail_probability, 1)) & (stable.sum(0) > minimum * (stable + noise).sum(0))
