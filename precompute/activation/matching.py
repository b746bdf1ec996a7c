"""Matching new subjects' states, regions and runs to a study's by name."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from precompute.activation.estimates import WHOLE_RUN, ActivationEstimates
from precompute.activation.labels import assign_run_positions, normalize_run
from precompute.activation.subjects import SubjectReader
from precompute.datasets.exclusions import ExclusionLog
from precompute.datasets.options import normalize_task
from precompute.preprocessing.regions import MAX_REGIONS, create_numbered_names
from taskonomy_core.errors import TaskonomyError, format_truncated_list
from taskonomy_core.plotting.cortex import normalize_region
from taskonomy_core.study.manifest import ActivationSummary
from taskonomy_core.text import normalize_name

MIN_REGION_COVERAGE = 0.9
MIN_VOXEL_COVERAGE = 0.5  # masks differ between samples
LENGTH_TOLERANCE = 0.1  # within it, a run has the study's length
MEAN_OVER_RUNS = -1


class MatchedEstimates(NamedTuple):
    reader: SubjectReader
    """In the study's order of states and regions."""
    study_positions: np.ndarray
    """(run positions, states): the study's position whose group mean applies, or `MEAN_OVER_RUNS`."""
    run_minutes: dict[str, float]
    """Of the tasks whose runs differ in length from the study's."""
    exclusions: ExclusionLog


def match_estimates(estimates: ActivationEstimates, summary: ActivationSummary, regions: list[str]) -> MatchedEstimates:
    if not isinstance(estimates, ActivationEstimates):
        raise TaskonomyError(f"`estimates` must be ActivationEstimates; found {type(estimates).__name__}.")
    exclusions, state_indices = estimates.exclusions.copy(), _match_states(estimates, summary)
    rows = estimates.labels[estimates.labels["half"] == WHOLE_RUN]
    rows = rows.assign(state_index=rows["state"].map(state_indices), position=assign_run_positions(rows).positions)
    study_positions = np.full((rows["position"].max() + 1, len(summary.states)), MEAN_OVER_RUNS)
    run_minutes, connectivity_tasks = {}, []
    for own_task, task_rows in rows.groupby("task"):
        name = summary.states[task_rows["state_index"].iloc[0]].task
        task, minutes = summary.tasks[name], estimates.run_minutes[str(own_task)]
        known = list(map(normalize_run, task.run_labels))
        for position in task_rows["position"].unique():
            labels = set(map(normalize_run, task_rows.loc[task_rows["position"] == position, "run"].unique()))
            if len(labels) == 1 and labels <= set(known):
                study_positions[position, task_rows["state_index"]] = known.index(labels.pop())
        if abs(minutes / task.run_minutes - 1) > LENGTH_TOLERANCE:
            run_minutes[name] = minutes
        elif estimates.connectivity and "connectivity" in summary.channels and not task.is_split:
            connectivity_tasks.append(str(own_task))
    columns = match_regions(estimates.regions, regions, "The new data")
    exclusions.add("Regions of the study that the new data lack", regions[columns.argmin()], int((columns < 0).sum()))
    if len(unused := np.setdiff1d(np.arange(len(estimates.regions)), columns)):
        exclusions.add("Regions that the study lacks", estimates.regions[unused[0]], len(unused))
    reader = SubjectReader(estimates, rows, len(summary.states), columns, connectivity_tasks)
    return MatchedEstimates(reader, study_positions, run_minutes, exclusions)


def match_regions(given: tuple[str, ...], study_regions: list[str], source: str) -> np.ndarray:
    """For each region of the study, its index in `given` or -1."""
    if given == tuple(study_regions):
        return np.arange(len(given))
    indices = {normalize_region(name): index for index, name in enumerate(given)}
    columns = np.array([indices.get(normalize_region(name), -1) for name in study_regions])
    # Numbers that only count the columns shift when a region is missing.
    is_unnamed = any(set(names) == set(create_numbered_names(len(names))) for names in (given, study_regions))
    coverage = MIN_VOXEL_COVERAGE if len(study_regions) > MAX_REGIONS else MIN_REGION_COVERAGE
    if (is_unnamed and len(given) != len(study_regions)) or (columns >= 0).mean() < coverage:
        raise TaskonomyError(
            f"{source}: found {len(given):,} regions ({format_truncated_list(given, 2)}), but the study has "
            f"{len(study_regions):,} ({format_truncated_list(study_regions, 2)}), and {(columns >= 0).sum():,} names "
            "agree. Use the study's atlas or grid, and its names for the regions."
        )
    return columns


def _match_states(estimates: ActivationEstimates, summary: ActivationSummary) -> pd.Series:
    """By name in `estimates`, the index in the study. The study's name may have its task as a prefix."""
    indices: dict[tuple[str, str], int] = {}
    for index, state in enumerate(summary.states):
        for task in (state.task, summary.tasks[state.task].label):
            for name in (state.name, state.label, state.name.removeprefix(f"{state.task}_")):
                indices.setdefault((normalize_task(task), normalize_name(name)), index)
    matches = pd.Series(
        {
            state.name: indices.get((normalize_task(state.task), normalize_name(state.name)), -1)
            for state in estimates.states
        }
    )
    if unknown := [f"{state.name} of the task {state.task}" for state in estimates.states if matches[state.name] < 0]:
        raise TaskonomyError(
            f"The study has no state {format_truncated_list(unknown)}. It has "
            f"{format_truncated_list((f'{state.name} ({state.task})' for state in summary.states), 30)}. Use those "
            "names, or leave the others out with `exclude_states`."
        )
    if len(repeated := matches[matches.duplicated(keep=False)]):
        raise TaskonomyError(f"{format_truncated_list(repeated.index)} name one state of the study. Use one spelling.")
    return matches
