"""Selecting runs and defining the states."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from precompute.datasets.dataset import Dataset, Event, State
from precompute.datasets.options import Selection, normalize_subject, normalize_task
from taskonomy_core.errors import TaskonomyError, format_truncated_list


def select_runs(dataset: Dataset, selection: Selection) -> Dataset:
    """A new dataset. States are defined first, so that a merged state or a whole task can then be selected."""
    _require_known("tasks", selection.tasks, [run.task for run in dataset.runs], normalize_task)
    _require_known("subjects", selection.subjects, [run.subject for run in dataset.runs], normalize_subject)
    exclusions, runs = dataset.exclusions.copy(), []
    for run in dataset.runs:
        if selection.is_run_selected(run.subject, run.task):
            runs.append(run)
        else:
            exclusions.add("Runs that were not selected", run.location)
    dataset = _define_task_states(replace(dataset, runs=runs, exclusions=exclusions), selection.state_level == "task")
    dataset = _merge_states(dataset, selection.merge_states)
    states = _find_states(dataset.states, selection.states, "states") if selection.states else dataset.states
    excluded = _find_states(dataset.states, selection.exclude_states, "exclude_states")
    states = [state for state in states if state not in excluded]
    names, runs = {state.name for state in states}, []
    for run in dataset.runs:
        if not run.events:
            exclusions.add("Runs without events", run.location)
        elif names.isdisjoint(event.state for event in run.events):
            exclusions.add("Runs that were not selected", run.location)
        else:
            runs.append(run)
    return replace(
        dataset, states=states, runs=runs, keep_rare_states=dataset.keep_rare_states or bool(selection.states)
    )


def _define_task_states(dataset: Dataset, all_tasks: bool) -> Dataset:
    """Make one state of each task without any event or, with `all_tasks`, of every task."""
    with_events = {normalize_task(run.task) for run in dataset.runs if run.events}
    task_states: dict[str, State] = {}
    paradigms = {normalize_task(state.task): state.paradigm for state in dataset.states}
    runs = []
    for run in dataset.runs:
        key = normalize_task(run.task)
        is_eventless = key not in with_events and bool(key) and (all_tasks or key not in paradigms)
        if is_eventless or (all_tasks and run.events):
            paradigm = paradigms.get(key, run.task or "Task")
            state = task_states.setdefault(key, State(run.task or "task", "", paradigm, paradigm))
            onset = min((event.onset_seconds for event in run.events), default=0.0)
            end = max((event.onset_seconds + event.duration_seconds for event in run.events), default=math.inf)
            run = replace(run, events=[Event(onset, end - onset, state.name, is_block=False)])
        runs.append(run)
    eventless = frozenset(state.name for key, state in task_states.items() if key not in with_events)
    states = [*([] if all_tasks else dataset.states), *task_states.values()]
    return replace(dataset, states=states, runs=runs, optional_states=dataset.optional_states | eventless)


def _merge_states(dataset: Dataset, groups: Mapping[str, tuple[str, ...]]) -> Dataset:
    merged: dict[str, State] = {}
    for name, member_names in groups.items():
        members = _find_states(dataset.states, member_names, "merge_states")
        others = {
            text.casefold() for state in dataset.states if state not in members for text in (state.name, state.label)
        }
        if (
            not name.strip()
            or not members
            or name.casefold() in others
            or merged.keys() & {state.name for state in members}
        ):
            raise TaskonomyError(
                f"`merge_states` cannot define {name!r}: it needs a name that no other state has, and members that are "
                "in no other group."
            )
        merged |= dict.fromkeys((state.name for state in members), State("", name, members[0].paradigm, name))

    def rename(event: Event) -> Event:
        return event._replace(state=merged[event.state].name) if event.state in merged else event

    runs = [replace(run, events=list(map(rename, run.events))) for run in dataset.runs] if merged else dataset.runs
    return replace(
        dataset, runs=runs, states=list(dict.fromkeys(merged.get(state.name, state) for state in dataset.states))
    )


def _require_known(
    parameter: str, requested: Iterable[str], available: list[str], normalize: Callable[[str], str]
) -> None:
    known = set(map(normalize, available))
    if unknown := [name for name in requested if normalize(name) not in known]:
        raise TaskonomyError(
            f"The data have no {parameter.removesuffix('s')} {format_truncated_list(unknown)}. Choose `{parameter}` "
            f"from {format_truncated_list(dict.fromkeys(available), 30)}.",
            [{parameter: tuple(name for name in requested if name not in unknown) or None}],
        )


def _find_states(states: list[State], requested: tuple[str, ...], parameter: str) -> list[State]:
    """A state goes by its name, its label or its trial type."""
    names = {state: {text.casefold() for text in (state.name, state.label, state.trial_type)} for state in states}
    if unknown := [name for name in requested if not any(name.casefold() in known for known in names.values())]:
        remaining = () if parameter == "merge_states" else tuple(name for name in requested if name not in unknown)
        raise TaskonomyError(
            f"The data have no state {format_truncated_list(unknown)}. Choose `{parameter}` from "
            f"{format_truncated_list((state.name for state in states), 40)}.",
            [{parameter: remaining or None}, {parameter: None}],
        )
    return [state for state in states if names[state] & set(map(str.casefold, requested))]
