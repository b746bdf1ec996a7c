"""The labels of maps: their states, and the position of each run among a subject's runs of a task."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

import pandas as pd

from precompute.datasets import hcp
from precompute.datasets.dataset import State
from precompute.datasets.options import get_session as get_session_suffix
from precompute.datasets.options import normalize_subject, normalize_task, strip_session
from taskonomy_core.errors import TaskonomyError
from taskonomy_core.study.manifest import ActivationState
from taskonomy_core.text import normalize_name

LABEL_COLUMNS = ["subject", "run", "task", "state"]


class RunPositions(NamedTuple):
    positions: pd.Series
    """For each row of the labels."""
    run_labels: dict[str, list[str]]
    """By task and position; empty where the subjects' runs share no labels."""


def normalize_labels(labels: pd.DataFrame, source: str) -> pd.DataFrame:
    """One spelling for each subject, run, task and state. `labels` holds text, and its index locates a row."""
    for column in LABEL_COLUMNS:
        if len(empty := labels.index[labels[column] == ""]):
            raise TaskonomyError(f"{source} {empty[0]}: the {column} is empty. Fill it in or remove the row.")
    sessions = labels["subject"].map(get_session_suffix)
    labels = labels.assign(
        subject=labels["subject"].map(strip_session), run=(sessions + " " + labels["run"]).str.strip()
    )
    normalizers: dict[str, Callable[[str], str]] = {
        "subject": normalize_subject,
        "run": normalize_run,
        "task": normalize_task,
        "state": normalize_name,
    }
    for column, normalize in normalizers.items():
        labels[column] = labels[column].groupby(labels[column].map(normalize)).transform("first")
    if (is_repeated := labels.duplicated(LABEL_COLUMNS, keep=False)).any():
        repeated = labels[is_repeated]
        subject, run, task, state = key = repeated[LABEL_COLUMNS].iloc[0].tolist()
        first, second, *_ = repeated.index[(repeated[LABEL_COLUMNS] == key).all(axis=1)]
        raise TaskonomyError(
            f"{source}s {first} and {second} are both of subject {subject}, task {task}, run {run} and state {state}. "
            "Keep one, or give each run its own label."
        )
    return labels


def normalize_run(run: str) -> str:
    """run-01, 01 and a spreadsheet's 1.0 are one run."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", re.sub(r"\b(run|dir)[-_ ]?", "", normalize_name(run).removesuffix(".0")))


def define_states(labels: pd.DataFrame, known: Iterable[State] = hcp.STATES) -> tuple[pd.Series, list[ActivationState]]:
    """Each row's state name, and the states. A name that occurs in several tasks gets each task as a prefix."""
    pairs = labels[["task", "state"]].drop_duplicates()
    is_shared = set(pairs.loc[pairs["state"].duplicated(), "state"])
    catalogue = {state.name: state for state in known}
    ranks = {name: rank for rank, name in enumerate(catalogue)}
    states = {}
    for task, state in sorted(pairs.itertuples(index=False), key=lambda pair: ranks.get(pair[1], len(ranks))):
        name = f"{task}_{state}" if state in is_shared else state
        paradigm, label = (entry.paradigm, entry.label) if (entry := catalogue.get(name)) else (task, name)
        states[task, state] = ActivationState(name=name, task=task, label=label, paradigm=paradigm)
    if len({state.name for state in states.values()}) < len(states):
        raise TaskonomyError("Two states have one name once their tasks are put before them. Rename one.")
    names = [states[pair].name for pair in zip(labels["task"], labels["state"], strict=True)]
    task_ranks = {task: rank for rank, task in enumerate(dict.fromkeys(state.task for state in states.values()))}
    return pd.Series(names, labels.index), sorted(states.values(), key=lambda state: task_ranks[state.task])


def assign_run_positions(labels: pd.DataFrame) -> RunPositions:
    """By label where a task's subjects share their labels, so that a missing first run does not shift the second."""
    positions, run_labels = pd.Series(0, labels.index), {}
    for task, rows in labels.groupby("task", sort=False):
        ordered = sorted(rows["run"].unique(), key=_get_natural_key)
        ranks = rows["run"].map({run: rank for rank, run in enumerate(ordered)})
        is_shared = len(ordered) <= rows.groupby("subject")["run"].nunique().max()
        positions[rows.index] = ranks if is_shared else ranks.groupby(rows["subject"]).rank("dense").astype(int) - 1
        run_labels[str(task)] = ordered if is_shared else []
    return RunPositions(positions, run_labels)


def _get_natural_key(text: str) -> list[tuple[int, str]]:
    return [(int(part), "") if part.isdecimal() else (-1, part) for part in re.split(r"(\d{1,18})", text.casefold())]
