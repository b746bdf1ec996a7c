"""From a group of runs, usually one subject's, to the preprocessed frames of their blocks."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from precompute.datasets.dataset import Run, Series
from precompute.preprocessing.block_means import RunDesign, model_run, rescale_blocks
from precompute.preprocessing.blocks import Span, merge_abutting
from precompute.preprocessing.design import remove_shared_response
from precompute.preprocessing.filtering import HighPassFilter, get_high_pass_filter, remove_frames
from precompute.preprocessing.scaling import standardize
from precompute.preprocessing.screening import read_regions
from precompute.preprocessing.survey import Survey
from precompute.settings import Settings

SpansByRun = Mapping[Run, Sequence[Span]]


@dataclass(frozen=True)
class BlockLoader:
    survey: Survey
    cutoff_seconds: float
    settings: Settings
    rescale_means: bool = True
    """With it, a block's values depend on which other blocks are of its state."""

    def load_blocks(self, spans: SpansByRun) -> Iterable[np.ndarray]:
        """(frames, regions) for each of one group's `spans`, in their order."""
        block_states = [span.state for run_spans in spans.values() for span in run_spans]
        states, state_indices = np.unique(block_states, return_inverse=True)
        modelled_states = _find_modelled_states(spans)
        runs, designs = [], list[RunDesign]()
        for run, run_spans in spans.items():
            series, high_pass = self._clean_run(run)
            runs.append(series)
            if self.settings.design_correction:
                events = merge_abutting(run.events, self.settings.merge_gap_seconds)
                events = [event for event in events if event.state in modelled_states]
                designs.append(model_run(series, events, states, run_spans, self.survey.tr_seconds, high_pass))
        if designs and modelled_states:
            runs = list(map(standardize, remove_shared_response(runs, [design.shared_regressor for design in designs])))
        blocks = _cut_blocks(runs, spans)
        return rescale_blocks(blocks, state_indices, designs) if designs and self.rescale_means else blocks

    def _clean_run(self, run: Run) -> tuple[Series, HighPassFilter]:
        """The steps that need no other run, and the filter that they applied."""
        series = read_regions(run)
        series = standardize(series)
        series = remove_frames(series, self.survey.runs[run].spike_frames)
        series = series._replace(signal=self.survey.regions.arrange(series))
        high_pass = get_high_pass_filter(series.frame_numbers, self.cutoff_seconds, self.survey.tr_seconds)
        series = series._replace(signal=high_pass.apply(series.signal))
        return standardize(series), high_pass


def _find_modelled_states(spans: SpansByRun) -> set[str]:
    """The states with blocks, if there are two or more: a single state's response would be all that is shared."""
    states = {span.state for run_spans in spans.values() for span in run_spans}
    states -= {event.state for run in spans for event in run.events if not event.is_block}
    return states if len(states) > 1 else set()


def _cut_blocks(runs: Sequence[Series], spans: SpansByRun) -> list[np.ndarray]:
    return [
        series.signal[slice(*series.frame_numbers.searchsorted([span.start, span.stop]))]
        for series, run_spans in zip(runs, spans.values(), strict=True)
        for span in run_spans
    ]
