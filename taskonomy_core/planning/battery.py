"""A study's tasks and states as the planner sees them: names, run lengths and which features a run measures."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from taskonomy_core.caching import cache_per_study
from taskonomy_core.errors import TaskonomyError, UnavailableError, format_truncated_list
from taskonomy_core.loading import resolve_study_arguments
from taskonomy_core.planning.covariances import CrossValidation
from taskonomy_core.study import Study
from taskonomy_core.study.manifest import ActivationSummary
from taskonomy_core.text import normalize_name


@dataclass(frozen=True, eq=False)
class Battery:
    """A protocol is an integer array of run counts, in the order of `tasks`."""

    summary: ActivationSummary
    cross_validation: CrossValidation
    """With the noise of one estimate as it was measured."""

    @cached_property
    def tasks(self) -> list[str]:
        return list(self.summary.tasks)

    @cached_property
    def states(self) -> list[str]:
        return [state.name for state in self.summary.states]

    @cached_property
    def task_labels(self) -> dict[str, str]:
        return {name: task.label for name, task in self.summary.tasks.items()}

    @cached_property
    def state_tasks(self) -> np.ndarray:
        """Each state's task index."""
        return np.array([self.tasks.index(state.task) for state in self.summary.states])

    @cached_property
    def feature_tasks(self) -> np.ndarray:
        return np.tile(self.state_tasks, len(self.summary.channels))

    @cached_property
    def measured_protocol(self) -> np.ndarray:
        return np.array([task.run_count for task in self.summary.tasks.values()])

    def get_run_minutes(self, overrides: Mapping[str, float]) -> np.ndarray:
        return np.array([overrides.get(name, task.run_minutes) for name, task in self.summary.tasks.items()])

    def scale_to_minutes(self, run_minutes: np.ndarray) -> CrossValidation:
        """The noise variance of an estimate is taken as inversely proportional to its scan time."""
        measured = np.array([task.estimate_minutes for task in self.summary.tasks.values()])
        return self.cross_validation.scale_noise((measured / run_minutes)[self.feature_tasks])

    def create_observation(self, protocol: np.ndarray) -> np.ndarray:
        """(run positions, features). The first runs of all tasks share a position, and so do their second runs."""
        return np.arange(protocol.max())[:, None] < protocol[self.feature_tasks]

    def format_protocol(self, protocol: np.ndarray) -> dict[str, int]:
        return {task: int(count) for task, count in zip(self.tasks, protocol, strict=True) if count}

    def find_task(self, name_or_label: str, parameter: str) -> str:
        """By its name or label in any letter case, or by one of its states."""
        if name_or_label in self.summary.tasks:
            return name_or_label
        key = normalize_name(name_or_label)
        matches = {task for task, label in self.task_labels.items() if key in map(normalize_name, (task, label))} or {
            state.task for state in self.summary.states if key in map(normalize_name, (state.name, state.label))
        }
        if len(matches) != 1:
            raise TaskonomyError(
                f"`{parameter}`: The study has no task {name_or_label[:80]!r}. It has "
                f"{format_truncated_list(self.tasks, 30)}."
            )
        return matches.pop()


@cache_per_study
def load_battery(study: Study) -> Battery:
    """Raises `UnavailableError`, which says how to add the activation tables, for a study without them."""
    if study.manifest.provenance == "imported":
        raise UnavailableError(
            "An imported table holds distances only. Planning runs needs activation tables, which taskonomy precompute "
            "makes from time series or first-level estimates."
        )
    table = study.get_table("activation_covariances")
    if not study.manifest.activation:
        raise UnavailableError("manifest.json does not describe the activation tables. Restore it from a copy.")
    return Battery(study.manifest.activation, CrossValidation.from_table(table))


@resolve_study_arguments
def get_measured_runs(study: Study) -> dict[str, int]:
    """By task, how many runs the study's median subject had."""
    battery = load_battery(study)
    return battery.format_protocol(battery.measured_protocol)
