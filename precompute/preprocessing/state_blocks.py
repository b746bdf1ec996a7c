"""The usable blocks of every state, and the window length that fits them."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import chain
from statistics import median, median_low
from typing import Any, NamedTuple

from precompute.datasets.dataset import Dataset, Run
from precompute.datasets.exclusions import ExclusionLog
from precompute.preprocessing.blocks import OVERLAPPING, Span, count_foreign_frames, find_spans, merge_abutting
from precompute.preprocessing.survey import Survey
from precompute.settings import Settings
from taskonomy_core.errors import TaskonomyError, format_truncated_list

MIN_AUTO_WINDOW_FRAMES = 8
MIN_BLOCK_SHARE = 0.8  # of the default window that a typical block must fill; HCP's motor blocks fill 0.83
MIN_BLOCK_SECONDS = 10  # anything briefer, and under `MIN_AUTO_WINDOW_FRAMES`, is a trial
MIN_AUTO_PURITY = 0.98
RARE_SHARE = 1 / 3  # of the median state's frames
AMPLE_FRAMES = 5000  # a state with this many is never rare
RARE = "Rare states, which would shrink every other state's training data"


class EventRelatedError(TaskonomyError):
    """Windows would mix the conditions. Activation estimates need no windows."""


class Block(NamedTuple):
    run: Run
    span: Span

    @property
    def frame_count(self) -> int:
        return self.span.stop - self.span.start

    @property
    def location(self) -> str:
        return f"{self.span.state} at frame {self.span.start} in {self.run.location}"


class StateBlocks(NamedTuple):
    blocks: dict[str, list[Block]]
    """For every state that has any."""
    mixed_states: dict[str, str]
    """Those left out because most of their blocks mix with other states, with the most frequent cause."""
    exclusions: ExclusionLog


def find_blocks(dataset: Dataset, survey: Survey, settings: Settings) -> StateBlocks:
    blocks: dict[str, list[Block]] = {state.name: [] for state in dataset.states}
    causes: dict[str, Counter[str]] = {state: Counter() for state in blocks}
    exclusions = ExclusionLog()
    for run, surveyed in survey.runs.items():
        spans, mixed = find_spans(
            run.events, surveyed.frames, surveyed.tr_seconds, settings, exclusions, run.location, blocks.keys()
        )
        for state, cause in mixed:
            causes[state][cause] += 1
        for span in spans:
            if span.state in blocks:
                blocks[span.state].append(Block(run, span))
    mixed_states = {
        state: counts.most_common(1)[0][0] for state, counts in causes.items() if counts.total() > len(blocks[state])
    }
    tasks = {run.task.casefold() for run in dataset.runs}
    for task, name in ((state.task.casefold(), state.name) for state in dataset.states):
        if name in mixed_states:
            exclusions.add("States whose windows would mostly hold other states' trials", name)
        elif not blocks[name] and (task in tasks or not task):
            exclusions.add("States without a usable block", name)
    usable = {
        state: state_blocks for state, state_blocks in blocks.items() if state_blocks and state not in mixed_states
    }
    return StateBlocks(usable, mixed_states, exclusions)


def choose_window(dataset: Dataset, survey: Survey, settings: Settings) -> tuple[Settings, StateBlocks]:
    """Resolve `window_frames`: the default where it fits the blocks, else the longest window that does.

    Rare states do not count, nor do brief trials beside two or more states with blocks. The window falls below
    `MIN_AUTO_WINDOW_FRAMES` only for blocks that it would otherwise mix with their neighbours.
    """

    def try_window(frame_count: int) -> tuple[Settings, StateBlocks]:
        resolved = settings.model_copy(update={"window_frames": frame_count})
        return resolved, find_blocks(dataset, survey, resolved)

    default, patch = settings.frame_count, settings.patch_frames
    resolved, state_blocks = try_window(default)
    lengths = measure_block_lengths(dataset, survey, settings) if settings.window_frames == "auto" else {}
    rare = find_rare_states(
        {state: sum(max(length, MIN_AUTO_WINDOW_FRAMES) for length in values) for state, values in lengths.items()}
    )
    medians = {
        state: int(median(values) + 0.01)
        for state, values in lengths.items()
        if dataset.keep_rare_states or state not in rare
    }
    short = {
        state: length
        for state, length in medians.items()
        if length < MIN_AUTO_WINDOW_FRAMES and _is_block(lengths[state], survey)
    }
    with_blocks = {state: length for state, length in medians.items() if length >= MIN_AUTO_WINDOW_FRAMES}
    medians = with_blocks if len(with_blocks) > 1 else medians
    shortest = min(medians.values(), default=default)
    if shortest < default and not (
        shortest >= MIN_BLOCK_SHARE * default and medians.keys() <= state_blocks.blocks.keys()
    ):
        resolved, state_blocks = try_window(
            patch * max(shortest // patch, math.ceil(MIN_AUTO_WINDOW_FRAMES / patch), 2)
        )
    purity = measure_purity(state_blocks.blocks, survey, resolved) if short else {}
    if mixed := [state for state in short if purity.get(state, 0) < MIN_AUTO_PURITY]:
        shorter, shorter_blocks = try_window(patch * max(min(map(short.__getitem__, mixed)) // patch, 2))
        shorter_purity = measure_purity(shorter_blocks.blocks, survey, shorter)
        if any(shorter_purity.get(state, 0) > purity.get(state, 0) for state in mixed):
            return shorter, shorter_blocks
    return resolved, state_blocks


def _is_block(frame_counts: list[float], survey: Survey) -> bool:
    return median(frame_counts) * survey.tr_seconds > MIN_BLOCK_SECONDS - 0.01


def measure_purity(blocks: dict[str, list[Block]], survey: Survey, settings: Settings) -> dict[str, float]:
    """By state, the share of the frames that give its windows which lie in no other state's block."""
    spans: dict[Run, list[Span]] = defaultdict(list)
    for run, span in chain(*blocks.values()):
        spans[run].append(span)
    foreign: Counter[str] = Counter()
    for run, run_spans in spans.items():
        surveyed = survey.runs[run]
        counts = count_foreign_frames(
            run.events, surveyed.frames, surveyed.tr_seconds, settings, run_spans, blocks.keys()
        )
        for span, count in zip(run_spans, counts, strict=True):
            foreign[span.state] += count
    return {
        state: 1 - foreign[state] / sum(block.frame_count for block in state_blocks)
        for state, state_blocks in blocks.items()
    }


def measure_block_lengths(
    dataset: Dataset, survey: Survey, settings: Settings, blocks_only: bool = False
) -> dict[str, list[float]]:
    """By state, each block's length in frames. With `blocks_only`, without the states that are whole tasks."""
    lengths, names = defaultdict(list), {state.name for state in dataset.states}
    for run, surveyed in survey.runs.items():
        for event in merge_abutting(run.events, settings.merge_gap_seconds):
            if event.state in names and (event.is_block or not blocks_only):
                lengths[event.state].append(min(event.duration_seconds / surveyed.tr_seconds, surveyed.frame_count))
    return dict(lengths)


def find_rare_states(frame_counts: Mapping[str, float]) -> list[str]:
    """Of two states, neither is rare."""
    limit = min(RARE_SHARE * median_low(frame_counts.values() or [0]), AMPLE_FRAMES)
    return [state for state, count in frame_counts.items() if count < limit]


def require_block_design(state_blocks: StateBlocks, settings: Settings, task_count: int) -> None:
    """A few states of brief events among blocks are left out; a design that consists of them is refused."""
    by_task: dict[str, Any] = {"state_level": "task", "states": None, "exclude_states": None, "merge_states": None}
    shorter = [
        {"window_frames": count}
        for count in range(
            settings.frame_count - settings.patch_frames, 2 * settings.patch_frames - 1, -settings.patch_frames
        )
    ]
    if overlapping := [state for state, cause in state_blocks.mixed_states.items() if cause == OVERLAPPING]:
        candidates = [*state_blocks.blocks, *overlapping]
        raise TaskonomyError(
            f"Most blocks of {format_truncated_list(overlapping)} overlap those of another state, so their windows "
            "would mix states. Check that durations are in seconds, not milliseconds, or choose `states` that do not "
            "overlap.",
            [*({"states": tuple(name for name in candidates if name != state)} for state in overlapping), by_task],
        )
    if state_blocks.mixed_states and len(state_blocks.blocks) < max(len(state_blocks.mixed_states), 2):
        rare = find_rare_states(
            {state: sum(block.frame_count for block in blocks) for state, blocks in state_blocks.blocks.items()}
        )
        with_blocks = tuple(state for state in state_blocks.blocks if state not in rare)
        choices = ["choose block conditions with `states`"] if len(with_blocks) > 1 else []
        choices += ["make each task one state with `state_level=task`"] if task_count > 1 else []
        raise EventRelatedError(
            f"The design is event-related: most windows around the trials of "
            f"{format_truncated_list(state_blocks.mixed_states)} would hold other conditions' trials. The planner "
            "needs only activation estimates, which keep the conditions intact."
            + (f" For transfers, {', or '.join(choices)}." if choices else ""),
            [{"window_frames": None}, {"states": with_blocks}, by_task, *shorter],
        )
    if len(state_blocks.blocks) < 2:
        raise TaskonomyError(
            f"Transfer needs two states with usable blocks, and the data have "
            f"{format_truncated_list(state_blocks.blocks) or 'none'}. Check that the event files give seconds, not "
            "milliseconds, from the first frame.",
            [
                {name: None}
                for name in ("window_frames", "state_level", "states", "exclude_states", "merge_states", "tasks")
            ]
            + shorter,
        )
