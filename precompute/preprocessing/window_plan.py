"""Which windows a study will have and how they are split, decided and checked without loading any series."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from itertools import chain
from statistics import median_low
from typing import NamedTuple

import numpy as np
import pandas as pd

from precompute.datasets.dataset import Dataset, Run
from precompute.datasets.exclusions import ExclusionLog
from precompute.datasets.options import normalize_task
from precompute.preprocessing.splits import MIN_TRAINING_SUBJECTS, Splitter
from precompute.preprocessing.state_blocks import RARE, Block, choose_window, find_rare_states, require_block_design
from precompute.preprocessing.survey import Survey, SurveyCache, survey_runs
from precompute.preprocessing.tiling import tile_block
from precompute.randomness import create_generator
from precompute.settings import Settings
from taskonomy_core.errors import TaskonomyError, format_truncated_list
from taskonomy_core.study.manifest import SplitBy

MIN_SUBJECTS = 3

Offsets = dict[str, list[np.ndarray]]
"""By state and block, the first frame of each window within its block."""


class WindowPlan(NamedTuple):
    settings: Settings
    """With `window_frames` and `mask_kinds` resolved."""
    survey: Survey
    blocks: dict[str, list[Block]]
    split_by: SplitBy
    subjects: list[str]
    subject_indices: dict[str, np.ndarray]
    """By state, for each block."""
    splitter: Splitter
    tiled: bool
    offsets: Offsets
    exclusions: ExclusionLog


def plan_windows(dataset: Dataset, settings: Settings, cache: SurveyCache, show_progress: bool = False) -> WindowPlan:
    exclusions = dataset.exclusions.copy()
    survey = survey_runs(dataset, settings, exclusions, cache, show_progress)
    if survey.low_passed:
        settings = settings.model_copy(update={"mask_kinds": "region"})
    settings, state_blocks = choose_window(dataset, survey, settings)
    exclusions.extend(state_blocks.exclusions)
    try:
        require_block_design(state_blocks, settings, len({normalize_task(run.task) for run in survey.runs}))
        return _plan_usable_states(dataset, survey, state_blocks.blocks, settings, exclusions)
    except TaskonomyError as error:
        raise type(error)(f"{error}{exclusions.format_list()}", error.remedies) from None


def group_runs(plan: WindowPlan, by_half: bool = False) -> dict[Run, Hashable]:
    """The runs of one group are preprocessed together, so no group may lie on both sides of a split.

    A group is a subject. Where a subject's sessions or runs are cross-validated, it is one fold of the whole data or,
    with `by_half`, of a half. Two subjects are separate groups there if each has all of the fold's states.
    """
    runs = {block.run for block in chain(*plan.blocks.values())}
    if plan.split_by == "subject":
        return {run: run.subject for run in runs}
    folds = np.transpose([plan.splitter.assign_folds(half) for half in ((0, 1) if by_half else (None,))])
    fold_of_run: dict[Run, tuple[int, ...]] = {}
    states: dict[tuple[int, ...], dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for state, blocks in plan.blocks.items():
        for block, index in zip(blocks, plan.subject_indices[state], strict=True):
            fold_of_run[block.run] = fold = tuple(folds[index])
            states[fold][block.run.subject].add(state)
    is_separable = {
        fold: len(set(map(frozenset, states_by_subject.values()))) == 1 for fold, states_by_subject in states.items()
    }
    return {run: (fold, run.subject if is_separable[fold] else None) for run, fold in fold_of_run.items()}


def compute_offsets(blocks: dict[str, list[Block]], settings: Settings, tiled: bool) -> Offsets:
    offsets, window_frames = {}, settings.frame_count
    for state, state_blocks in blocks.items():
        generator = create_generator("tiling", settings.split_seed, state)
        offsets[state] = [
            tile_block(block.frame_count, window_frames, generator)
            if tiled
            else np.arange(block.frame_count - window_frames + 1)
            for block in state_blocks
        ]
    return offsets


def _plan_usable_states(
    dataset: Dataset, survey: Survey, blocks: dict[str, list[Block]], settings: Settings, exclusions: ExclusionLog
) -> WindowPlan:
    """A state that cannot be cross-validated is left out while two others remain, unless the user named it."""

    def leave_out(states: list[str], reason: str) -> WindowPlan | None:
        remaining = {state: state_blocks for state, state_blocks in blocks.items() if state not in states}
        if dataset.keep_rare_states or not states or len(remaining) < 2:
            return None
        for state in states:
            exclusions.add(reason, state)
        return _plan_usable_states(dataset, survey, remaining, settings, exclusions)

    rare = find_rare_states(
        {state: sum(block.frame_count for block in state_blocks) for state, state_blocks in blocks.items()}
    )
    if RARE not in exclusions.get_counts() and (plan := leave_out(rare, RARE)):
        return plan
    split_by, get_subject = _choose_split(blocks)
    names = {state: [get_subject(block.run) for block in state_blocks] for state, state_blocks in blocks.items()}
    subjects = sorted(set(chain(*names.values())))
    subject_indices = {
        state: pd.Index(subjects).get_indexer(pd.Index(state_names)) for state, state_names in names.items()
    }
    splitter = _create_splitter(subjects, subject_indices, dataset.families if split_by == "subject" else {}, settings)
    if scarce := splitter.find_scarce_states(list(blocks)):
        if plan := leave_out(scarce, f"States that too few {split_by}s have for every fold to hold one out"):
            return plan
        raise TaskonomyError(
            f"Each cross-validation fold needs 1 held-out and {MIN_TRAINING_SUBJECTS} training {split_by}s for every "
            f"state, and too few {split_by}s have {format_truncated_list(scarce)}. Add subjects or runs, or leave "
            "those states out.",
            [{"states": tuple(state for state in blocks if state not in scarce) or None}, {"subjects": None}],
        )
    folds, required_count = splitter.assign_folds(), 2 * settings.subset_min_windows
    for tiled in (True, False) if settings.balance == "frames" else (False,):
        offsets = compute_offsets(blocks, settings, tiled)
        by_fold = {
            state: np.bincount(folds[subject_indices[state]], list(map(len, offsets[state]))) for state in blocks
        }
        counts = {state: int(values.sum() - values.max()) for state, values in by_fold.items()}
        if not (scarce := [state for state, count in counts.items() if count < required_count]):
            return WindowPlan(
                settings, survey, blocks, split_by, subjects, subject_indices, splitter, tiled, offsets, exclusions
            )
    if 2 * len(scarce) < len(blocks) and (plan := leave_out(scarce, "States with too few windows to train on")):
        return plan
    shorter = range(settings.frame_count - settings.patch_frames, 2 * settings.patch_frames - 1, -settings.patch_frames)
    raise TaskonomyError(
        f"{scarce[0]} has {counts[scarce[0]]} training windows in one fold, and {required_count} are needed. Add "
        "subjects or runs, leave that state out, or shorten `window_frames`.",
        [
            *({"window_frames": count} for count in shorter),
            {"states": tuple(state for state in blocks if state not in scarce) or None},
            {"state_level": "task"},
        ],
    )


def _choose_split(blocks: dict[str, list[Block]]) -> tuple[SplitBy, Callable[[Run], str]]:
    """The coarsest grouping of runs that gives the median state enough groups."""
    if len({block.run.subject for block in chain(*blocks.values())}) >= MIN_SUBJECTS:
        return "subject", lambda run: run.subject
    sessions = [{(block.run.subject, block.run.session) for block in state_blocks} for state_blocks in blocks.values()]
    if median_low(map(len, sessions)) >= MIN_SUBJECTS:
        return "session", lambda run: f"{run.subject} {run.session}"
    # Numbered, so that the folds do not depend on where the files lie.
    runs = dict.fromkeys(block.run for block in chain(*blocks.values()))
    return "run", {run: f"{index:06d}" for index, run in enumerate(runs)}.__getitem__


def _create_splitter(
    subjects: list[str], subject_indices: dict[str, np.ndarray], families: dict[str, str], settings: Settings
) -> Splitter:
    family_indices, _ = pd.Series([(name in families, families.get(name, name)) for name in subjects]).factorize()
    if families and not family_indices.any():
        raise TaskonomyError(
            "All subjects are in one family, so none can be held out. Check `families`.", [{"families": None}]
        )
    has_state = np.stack([np.isin(range(len(subjects)), indices) for indices in subject_indices.values()], axis=1)
    return Splitter(family_indices, has_state, settings)
