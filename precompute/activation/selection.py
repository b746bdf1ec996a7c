"""Which estimates have a retest, and the cross-validation blocks of their subjects."""

from statistics import median_low
from typing import NamedTuple

import numpy as np
import pandas as pd

from precompute.activation.estimates import WHOLE_RUN, ActivationEstimates
from precompute.activation.labels import assign_run_positions
from precompute.activation.subjects import SubjectReader
from precompute.datasets.exclusions import ExclusionLog
from precompute.randomness import create_generator
from taskonomy_core.errors import TaskonomyError, UnavailableError, format_truncated_list
from taskonomy_core.planning.covariances import FOLD_COUNT
from taskonomy_core.planning.request import MAX_RUNS
from taskonomy_core.study.manifest import ActivationState, ActivationTask
from taskonomy_core.study.model import derive_task_labels

MAX_BLOCKS_PER_FOLD = 4
MIN_BLOCK_FAMILIES = 3  # where a fold has several blocks
MAX_STATES = 300
MIN_REGIONS = 3


class RetestSelection(NamedTuple):
    reader: SubjectReader
    states: list[ActivationState]
    tasks: dict[str, ActivationTask]
    blocks: dict[str, int]
    """By subject. Block b is held out in fold b modulo `FOLD_COUNT`."""
    exclusions: ExclusionLog

    @property
    def state_tasks(self) -> np.ndarray:
        return np.array([state.task for state in self.states])


def select_retests(estimates: ActivationEstimates) -> RetestSelection:
    if not isinstance(estimates, ActivationEstimates):
        raise TaskonomyError(f"`estimates` must be ActivationEstimates; found {type(estimates).__name__}.")
    if len(estimates.states) > MAX_STATES or len(estimates.regions) < MIN_REGIONS:
        raise TaskonomyError(
            f"The estimates have {len(estimates.states):,} states and {len(estimates.regions):,} regions. At most "
            f"{MAX_STATES} states and at least {MIN_REGIONS} regions are supported; choose fewer `tasks` or `states`."
        )
    exclusions, labels = estimates.exclusions.copy(), estimates.labels
    whole, halves = labels[labels["half"] == WHOLE_RUN], labels[labels["half"] != WHOLE_RUN]
    positions, run_labels = assign_run_positions(whole)
    whole = whole.assign(position=positions)
    halves = halves[halves["run"] == halves.groupby(["subject", "task"])["run"].transform("first")]
    retested = _select_retested(whole)
    split = _select_retested(halves[~halves["task"].isin(retested["task"])]).assign(position=lambda rows: rows["half"])
    rows = pd.concat([retested, split])
    states = [state for state in estimates.states if state.name in set(rows["state"])]
    for task in sorted(set(whole["task"]) - set(rows["task"])):
        exclusions.add(f"Tasks without a retest in {FOLD_COUNT} subjects, whose single run cannot be split", task)
    for state in estimates.states:
        if state not in states and state.task in set(rows["task"]):
            exclusions.add(f"States without a retest in {FOLD_COUNT} subjects", state.name)
    if not states:
        raise UnavailableError(
            "Individual maps are tested on a second run, and no task "
            f"({format_truncated_list(whole['task'].unique())}) "
            f"has two runs, or one that can be split in two, in {FOLD_COUNT} subjects. The data have "
            f"{whole['subject'].nunique()} subject(s). Add subjects or runs."
        )
    task_labels = derive_task_labels(pd.DataFrame(map(dict, states)), estimates.origin.provenance)
    run_counts = rows.groupby(["task", "subject"])["run"].nunique()
    tasks = {
        task: ActivationTask(
            label=label,
            run_minutes=estimates.run_minutes[task],
            run_count=min(median_low(run_counts.xs(task).tolist()), MAX_RUNS),
            run_labels=[] if task in set(split["task"]) else run_labels[task],
            is_split=task in set(split["task"]),
        )
        for task, label in task_labels.items()
    }
    rows["state_index"] = rows["state"].map({state.name: index for index, state in enumerate(states)})
    with_connectivity = [task for task in tasks if estimates.connectivity and not tasks[task].is_split]
    reader = SubjectReader(estimates, rows, len(states), connectivity_tasks=with_connectivity)
    return RetestSelection(reader, states, tasks, _assign_blocks(reader.subjects, estimates.families), exclusions)


def _select_retested(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows of the states that enough subjects have twice."""
    subject_counts = (rows.groupby(["state", "subject"]).size() > 1).groupby(level=0).sum()
    return rows[rows["state"].isin(subject_counts.index[subject_counts >= FOLD_COUNT])]


def _assign_blocks(subjects: list[str], families: dict[str, str]) -> dict[str, int]:
    """Whole families, in random order, each to the smallest block."""
    indices, unique = pd.Series([(name in families, families.get(name, name)) for name in subjects]).factorize()
    if len(unique) < FOLD_COUNT:
        raise UnavailableError(
            f"Cross-validation needs {FOLD_COUNT} unrelated subjects, and `families` leaves {len(unique)}. Add "
            "subjects."
        )
    blocks_per_fold = min(max(len(unique) // (FOLD_COUNT * MIN_BLOCK_FAMILIES), 1), MAX_BLOCKS_PER_FOLD)
    sizes, blocks = np.zeros(FOLD_COUNT * blocks_per_fold), np.zeros(len(unique), int)
    family_sizes = np.bincount(indices)
    for family in create_generator("activation folds").permutation(len(unique)):
        blocks[family] = sizes.argmin()
        sizes[blocks[family]] += family_sizes[family]
    return dict(zip(subjects, blocks[indices].tolist(), strict=True))
