"""The preprocessed windows of every state, with their cross-validation splits."""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from statistics import median

import numpy as np
import pandas as pd

from precompute.datasets.dataset import Dataset, Origin, Run, State
from precompute.datasets.exclusions import ExclusionLog
from precompute.datasets.options import normalize_task
from precompute.preprocessing.blocks import Span
from precompute.preprocessing.checksum import compute_checksum, compute_key, compute_sketch
from precompute.preprocessing.filtering import choose_cutoff_seconds
from precompute.preprocessing.regions import RegionOrder
from precompute.preprocessing.signals import BlockLoader
from precompute.preprocessing.splits import Fold, Repeat, Splitter
from precompute.preprocessing.state_blocks import Block, find_blocks, measure_block_lengths, measure_purity
from precompute.preprocessing.survey import SurveyCache, survey_runs
from precompute.preprocessing.threads import map_in_threads
from precompute.preprocessing.timing import TR_TOLERANCE
from precompute.preprocessing.window_plan import Offsets, WindowPlan, compute_offsets, group_runs, plan_windows
from precompute.preprocessing.window_set import WindowSet
from precompute.randomness import create_generator
from precompute.settings import Settings
from taskonomy_core.errors import TaskonomyError
from taskonomy_core.study.manifest import DataSummary


@dataclass(frozen=True)
class PreparedData:
    settings: Settings
    """With `window_frames` and `mask_kinds` resolved."""
    origin: Origin
    states: list[State]
    tasks: dict[str, str]
    """By state, what must be scanned to get it."""
    regions: tuple[str, ...]
    windows: dict[str, WindowSet]
    splitter: Splitter
    subjects: tuple[str, ...]
    subject_numbers: tuple[int, ...]
    """By subject index, the anonymous number under which a study stores that subject's losses."""
    blocks_found: dict[str, int]
    window_purity: dict[str, float]
    """By state, the share of its frames that lie in no other state's block."""
    summary: DataSummary
    exclusions: ExclusionLog
    half_windows: dict[str, WindowSet] | None = None
    """The same windows, preprocessed within the folds of the halves, where that makes a difference."""
    _folds: dict[Repeat, Fold] = field(default_factory=dict, init=False, repr=False)

    def get_fold(self, repeat: Repeat) -> Fold:
        if repeat not in self._folds:
            windows = self.windows if repeat.half is None else self.half_windows or self.windows
            self._folds[repeat] = self.splitter.split(windows, repeat, self.summary.tiled)
        return self._folds[repeat]


def prepare(
    dataset: Dataset, settings: Settings, show_progress: bool = False, cache: SurveyCache | None = None
) -> PreparedData:
    plan = plan_windows(dataset, settings, {} if cache is None else cache, show_progress)
    settings, survey, splitter, exclusions = plan.settings, plan.survey, plan.splitter, plan.exclusions
    cutoff_seconds = settings.high_pass_seconds
    if cutoff_seconds == "auto":
        lengths = measure_block_lengths(dataset, survey, settings, blocks_only=True)
        longest = max((int(median(lengths[state]) + 0.01) for state in plan.blocks if state in lengths), default=0)
        cutoff_seconds = choose_cutoff_seconds(longest * survey.tr_seconds)
    loader = BlockLoader(survey, cutoff_seconds, settings)
    load_windows = partial(_load_windows, plan.blocks, plan.offsets, plan.subject_indices, loader)
    windows, half_windows = load_windows(group_runs(plan), exclusions, show_progress), None
    if plan.split_by != "subject" and settings.design_correction:
        half_windows = load_windows(group_runs(plan, by_half=True), ExclusionLog(), show_progress)
    fold = splitter.split(windows, Repeat(0), plan.tiled)
    for state, split in fold.items():
        unused_count = len(windows[state]) - len(split.training) - len(split.validation) - len(split.held_out)
        exclusions.add("Training windows left out for balance in the first fold", state, unused_count)

    key = compute_key(windows, splitter.families)
    held_out, training_side = splitter.get_subject_masks(Repeat(0))
    tasks, task_minutes = _measure_tasks(plan)
    summary = DataSummary(
        layout=dataset.layout,
        split_by=plan.split_by,
        participant_count=len({block.run.subject for block in chain(*plan.blocks.values())}),
        training_subjects=training_side.sum(),
        held_out_subjects=held_out.sum(),
        fold_count=splitter.assign_folds().max() + 1,
        runs=len(survey.runs),
        regions=len(survey.regions.names),
        tr_seconds=survey.tr_seconds,
        high_pass_seconds=cutoff_seconds,
        task_minutes=task_minutes,
        tiled=plan.tiled,
        windows_found={
            state: sum(block.frame_count - settings.frame_count + 1 for block in blocks)
            for state, blocks in plan.blocks.items()
        },
        training_windows={state: len(split.training) for state, split in fold.items()},
        training_frames={state: split.training.count_distinct_frames()[-1] for state, split in fold.items()},
        subset_windows=min(len(split.subset) for split in fold.values()),
        low_passed=survey.low_passed,
        dropped=exclusions.get_counts(),
        fingerprint=compute_checksum(windows, splitter.families),
        sketch=compute_sketch(windows, key),
    )
    # No study stores `key`, so this order cannot be recovered from a study.
    subject_numbers = create_generator("subject numbers", key).permutation(len(plan.subjects))
    return PreparedData(
        settings=settings,
        origin=dataset.origin,
        states=[state for state in dataset.states if state.name in windows],
        tasks=tasks,
        regions=survey.regions.names,
        windows=windows,
        splitter=splitter,
        subjects=tuple(plan.subjects),
        subject_numbers=tuple(subject_numbers.tolist()),
        blocks_found={state: len(blocks) for state, blocks in plan.blocks.items()},
        window_purity=measure_purity(plan.blocks, survey, settings),
        summary=summary,
        exclusions=exclusions,
        half_windows=half_windows,
    )


def extract_windows(
    dataset: Dataset, settings: Settings, regions: tuple[str, ...], trained_on: DataSummary
) -> tuple[dict[str, WindowSet], list[str], ExclusionLog]:
    """New data's windows and subjects, preprocessed like the training data that `trained_on` summarizes."""
    exclusions = dataset.exclusions.copy()
    survey = survey_runs(dataset, settings, exclusions, {})
    state_blocks = find_blocks(dataset, survey, settings)
    exclusions.extend(state_blocks.exclusions)
    if not state_blocks.blocks:
        raise TaskonomyError(f"`dataset` has no block that gives a window of {settings.frame_count} frames.")
    if not math.isclose(survey.tr_seconds, trained_on.tr_seconds, rel_tol=TR_TOLERANCE):
        raise TaskonomyError(
            f"`dataset` has a TR of {survey.tr_seconds:g} s, and the models were trained at {trained_on.tr_seconds:g} "
            "s."
        )
    order = RegionOrder({run: surveyed.regions for run, surveyed in survey.runs.items()}, ExclusionLog(), regions)
    subjects = sorted({run.subject for run in survey.runs})
    indices = {
        state: np.searchsorted(subjects, [block.run.subject for block in blocks])
        for state, blocks in state_blocks.blocks.items()
    }
    # Rescaling would leak the states' labels into features that are used to decode them.
    loader = BlockLoader(survey._replace(regions=order), trained_on.high_pass_seconds, settings, rescale_means=False)
    offsets = compute_offsets(state_blocks.blocks, settings, tiled=True)
    groups = {run: run.subject for run in survey.runs}
    windows = _load_windows(state_blocks.blocks, offsets, indices, loader, groups, exclusions)
    return windows, subjects, exclusions


def _load_windows(
    blocks_by_state: dict[str, list[Block]],
    offsets: Offsets,
    subject_indices: dict[str, np.ndarray],
    loader: BlockLoader,
    groups: Mapping[Run, Hashable],
    exclusions: ExclusionLog,
    show_progress: bool = False,
) -> dict[str, WindowSet]:
    """The second pass: the frames of each group of runs are written straight to their states' arrays."""
    spans: dict[Hashable, dict[Run, list[Span]]] = defaultdict(lambda: defaultdict(list))
    destinations: dict[Run, list[np.ndarray]] = defaultdict(list)
    windows, settings, region_count = {}, loader.settings, len(loader.survey.regions.names)
    for state, blocks in blocks_by_state.items():
        lengths = [starts[-1] - starts[0] + settings.frame_count for starts in offsets[state]]
        frames = np.empty((sum(lengths), region_count), np.float32)
        first_rows = np.cumsum([0, *lengths[:-1]])
        for block, starts, row, length in zip(blocks, offsets[state], first_rows, lengths, strict=True):
            first_frame = block.span.start + starts[0]
            spans[groups[block.run]][block.run].append(
                block.span._replace(start=first_frame, stop=first_frame + length)
            )
            destinations[block.run].append(frames[row : row + length])
            exclusions.add(
                "Frames of a block that fill no further window", block.location, int(block.frame_count - length)
            )
        windows[state] = WindowSet(
            frames,
            np.concatenate([row + starts - starts[0] for row, starts in zip(first_rows, offsets[state], strict=True)]),
            subject_indices[state].repeat(list(map(len, offsets[state]))),
            settings.frame_count,
        )

    def load_group(group_spans: dict[Run, list[Span]]) -> None:
        targets = chain(*(destinations[run] for run in group_spans))
        for signal, destination in zip(loader.load_blocks(group_spans), targets, strict=True):
            destination[:] = signal

    list(map_in_threads(load_group, spans.values(), "preprocessing subjects" * show_progress))
    return windows


def _measure_tasks(plan: WindowPlan) -> tuple[dict[str, str], dict[str, float]]:
    """Each state's task, and each task's median minutes per subject. Tasks that share a merged state count as one."""
    spellings: dict[str, str] = {}
    task_of_run = {run: spellings.setdefault(normalize_task(run.task), run.task or "Task") for run in plan.survey.runs}
    groups = {task: {task} for task in spellings.values()}
    for blocks in plan.blocks.values():
        merged = set[str]().union(*(groups[task] for task in {task_of_run[block.run] for block in blocks}))
        groups |= dict.fromkeys(merged, merged)
    names = {task: " + ".join(sorted(group)) for task, group in groups.items()}
    tasks = {state: names[task_of_run[blocks[0].run]] for state, blocks in plan.blocks.items()}
    rows = [
        (names[task_of_run[run]], run.subject, surveyed.frame_count * surveyed.tr_seconds / 60)
        for run, surveyed in plan.survey.runs.items()
    ]
    minutes = pd.DataFrame(rows).groupby([0, 1])[2].sum().groupby(level=0).median()
    return tasks, {task: round(float(minutes[task]), 4) for task in dict.fromkeys(tasks.values())}
