"""From a group of runs, usually one subject's, to the preprocessed frames of their blocks."""

from collections.abc import Mapping, Sequence

import numpy as np

from precompute.datasets.dataset import Run, Series
from precompute.datasets.denoising import remove_confounds
from precompute.preprocessing.block_means import RunDesign, rescale_block_means
from precompute.preprocessing.blocks import Span, merge_abutting
from precompute.preprocessing.design import compute_regressor, remove_shared_response
from precompute.preprocessing.filtering import apply_high_pass, remove_spikes
from precompute.preprocessing.regions import RegionOrder
from precompute.preprocessing.scaling import standardize
from precompute.preprocessing.screening import read_regions
from precompute.settings import Settings


def load_blocks(
    spans: Mapping[Run, Sequence[Span]],
    regions: RegionOrder,
    tr_seconds: float,
    cutoff_seconds: float,
    settings: Settings,
    rescale_means: bool = True,
) -> list[np.ndarray]:
    """(frames, regions) for each of one group's `spans`, in their order.

    With `rescale_means`, a block's values depend on which other blocks are of its state.
    """
    states, state_indices = np.unique([span.state for run in spans for span in spans[run]], return_inverse=True)
    modelled_states = set(states) - {event.state for run in spans for event in run.events if not event.is_block}
    if len(modelled_states) < 2:  # a single state's response would be all that is shared
        modelled_states = set()

    def filter_run(run: Run) -> tuple[Series, RunDesign]:
        series = remove_spikes(read_regions(run), settings.spike_threshold)
        frames = series.frame_numbers
        timings: dict[str, list[tuple[float, float]]] = {state: [] for state in states}
        for block in merge_abutting(run.events, settings.merge_gap_seconds):
            if block.state in modelled_states:
                timings[block.state].append((block.onset_seconds, block.duration_seconds))
        responses = [compute_regressor(state_timings, frames * tr_seconds) for state_timings in timings.values()]
        indicators = np.stack([(span.start <= frames) & (frames < span.stop) for span in spans[run]], axis=1)
        weights = indicators / indicators.sum(axis=0)
        denoised = remove_confounds(np.column_stack(responses), series.confounds)
        joined = series._replace(signal=np.hstack([denoised, weights, regions.arrange(series)]).astype(np.float32))
        filtered = apply_high_pass(joined, cutoff_seconds, tr_seconds).signal
        columns, signal = np.hsplit(filtered, [len(states) + weights.shape[1]])
        filtered_responses, filtered_weights = np.hsplit(columns - columns.mean(axis=0), [len(states)])
        # Weights act on the result, so the steps apply to them in reverse order.
        filtered_weights = remove_confounds(filtered_weights, series.confounds)
        return standardize(series._replace(signal=signal)), RunDesign(filtered_responses, weights, filtered_weights)

    filtered_runs = list(map(filter_run, spans))
    all_series, designs = [series for series, _ in filtered_runs], [design for _, design in filtered_runs]
    if settings.design_correction and modelled_states:
        regressors = [design.shared_regressor for design in designs]
        all_series = list(map(standardize, remove_shared_response(all_series, regressors)))
    blocks = [
        series.signal[slice(*np.searchsorted(series.frame_numbers, [span.start, span.stop]))]
        for series, run_spans in zip(all_series, spans.values(), strict=True)
        for span in run_spans
    ]
    if not (settings.design_correction and rescale_means):
        return blocks
    means = np.stack([block.mean(axis=0) for block in blocks])
    shifts = (rescale_block_means(means, state_indices, designs) - means).astype(np.float32)
    return [block + shift for block, shift in zip(blocks, shifts, strict=True)]
