"""Rescaling one subject's block means, so that neither their activation nor their noise depends on the design.

Denoising, filtering, centring and the regression of the shared response are linear. Applied to the modelled responses
and to the weights that average a block, they give the share of each state's activation and of its noise that remains.
A source with more of its subjects' individual activation, or less slow noise, is worse for every target.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from precompute.datasets.dataset import Event, Series
from precompute.datasets.denoising import remove_confounds
from precompute.preprocessing.blocks import Span
from precompute.preprocessing.design import RIDGE_FRAMES, compute_block_response
from precompute.preprocessing.filtering import HighPassFilter

TARGET_AMPLITUDE = 0.8  # of the activation; HCP's designs then need gains of about 1 to 1.5
MIN_DEVIATION_GAIN = 0.5
MAX_GAIN = 2.0  # a block that fills its run has no mean left to restore
MIN_DIVISOR = 1e-12


class RunDesign(NamedTuple):
    responses: np.ndarray
    """(frames, states): the modelled response to each state's blocks, filtered and centred."""
    block_weights: np.ndarray
    """(frames, blocks): 1 / frame count within each block."""
    filtered_weights: np.ndarray
    """`block_weights`, filtered and centred."""

    @property
    def shared_regressor(self) -> np.ndarray:
        return self.responses.sum(axis=1)


def model_run(
    series: Series,
    blocks: Sequence[Event],
    states: np.ndarray,
    spans: Sequence[Span],
    tr_seconds: float,
    high_pass: HighPassFilter,
) -> RunDesign:
    """The responses to `blocks` and the weights of `spans`, after the linear steps that `series` went through."""

    def filter_and_centre(columns: np.ndarray) -> np.ndarray:
        filtered = high_pass.apply(columns.astype(np.float32))
        return filtered - filtered.mean(axis=0)

    frames = series.frame_numbers[:, None]
    onsets, durations = np.reshape([(block.onset_seconds, block.duration_seconds) for block in blocks], (-1, 2)).T
    is_of_state = np.equal.outer(states.searchsorted([block.state for block in blocks]), range(len(states)))
    responses = compute_block_response(frames * tr_seconds - onsets, durations) @ is_of_state
    indicators = (frames >= [span.start for span in spans]) & (frames < [span.stop for span in spans])
    weights = indicators / indicators.sum(axis=0)
    return RunDesign(
        filter_and_centre(remove_confounds(responses, series.confounds)),
        weights,
        # Weights act on the result, so the steps apply to them in reverse order.
        remove_confounds(filter_and_centre(weights), series.confounds),
    )


def rescale_blocks(
    blocks: list[np.ndarray], state_indices: np.ndarray, designs: Sequence[RunDesign]
) -> Iterator[np.ndarray]:
    """Shift each of `blocks`, of shape (frames, regions), to its rescaled mean."""
    means = np.stack([block.mean(axis=0) for block in blocks])
    shifts = (rescale_block_means(means, state_indices, designs) - means).astype(np.float32)
    return (block + shift for block, shift in zip(blocks, shifts, strict=True))


def rescale_block_means(means: np.ndarray, state_indices: np.ndarray, designs: Sequence[RunDesign]) -> np.ndarray:
    """`means` is (blocks, regions), in the order of `designs`, and NaN where a block's run lacks a region.

    One gain brings each state's mean to `TARGET_AMPLITUDE`. A second, on the blocks' deviations from that mean,
    restores the variance that a block's mean of white noise had before preprocessing.
    """
    frame_counts = np.concatenate([np.count_nonzero(design.block_weights, axis=0) for design in designs])
    shares = np.equal.outer(np.arange(designs[0].responses.shape[1]), state_indices) * frame_counts
    shares = shares / shares.sum(axis=1, keepdims=True)
    amplitudes, mean_variances, block_variances = _propagate_design(shares, designs)
    deviation_variances = (block_variances - mean_variances).clip(MIN_DIVISOR)
    target_variances = shares @ (1 / frame_counts)

    max_gains = np.sqrt((target_variances - MIN_DEVIATION_GAIN**2 * deviation_variances) / mean_variances)
    # With one block there is no deviation to carry the noise, so the gain of its mean must.
    mean_gains = np.where(np.bincount(state_indices) > 1, TARGET_AMPLITUDE / amplitudes, np.inf)
    mean_gains = np.minimum(mean_gains, max_gains).clip(max=MAX_GAIN)
    deviation_gains = np.sqrt((target_variances - mean_gains**2 * mean_variances).clip(0) / deviation_variances)

    state_means = (shares @ np.nan_to_num(means) / (shares @ np.isfinite(means)).clip(MIN_DIVISOR))[state_indices]
    deviations = deviation_gains.clip(max=MAX_GAIN)[state_indices, None] * (means - state_means)
    return mean_gains[state_indices, None] * state_means + deviations


def _propagate_design(shares: np.ndarray, designs: Sequence[RunDesign]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """By state: the amplitude of its mean, that mean's noise variance, and the average noise variance of its blocks.

    `shares` is (states, blocks). The amplitude is that for independent unit activations of all states.
    """
    regressors = [design.shared_regressor for design in designs]
    norm = np.sqrt(sum(regressor @ regressor for regressor in regressors) + RIDGE_FRAMES)
    pairs = [(regressor / norm, design) for regressor, design in zip(regressors, designs, strict=True)]
    loadings = sum(unit @ design.responses for unit, design in pairs)
    activations = np.vstack(
        [design.block_weights.T @ (design.responses - np.outer(unit, loadings)) for unit, design in pairs]
    )
    shared_noise = np.concatenate([unit @ design.filtered_weights for unit, design in pairs])
    shares_by_run = np.hsplit(shares, np.cumsum([design.block_weights.shape[1] for design in designs])[:-1])
    mean_squares = sum(
        np.square(design.filtered_weights @ run_shares.T).sum(axis=0)
        for design, run_shares in zip(designs, shares_by_run, strict=True)
    )
    block_squares = np.concatenate([np.square(design.filtered_weights).sum(axis=0) for design in designs])
    return (
        np.linalg.norm(shares @ activations, axis=1).clip(MIN_DIVISOR),
        (mean_squares - (shares @ shared_noise) ** 2).clip(MIN_DIVISOR),
        shares @ (block_squares - shared_noise**2),
    )
