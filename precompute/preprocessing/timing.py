"""The TR of each run, and checks on the units of time."""

import math
from collections import defaultdict
from collections.abc import Iterable, Set
from itertools import chain

from precompute.datasets.dataset import Run
from precompute.datasets.exclusions import ExclusionLog
from taskonomy_core.errors import TaskonomyError, format_truncated_list

PLAUSIBLE_TR_SECONDS = (0.01, 30)
TR_TOLERANCE = 1e-3


def resolve_tr(run: Run, given: float | None, header_step: float | None, exclusions: ExclusionLog) -> float:
    """`given` wins over a sidecar or table, and that over the series' header."""
    stated = [value for value in (given, run.tr_seconds, header_step) if value is not None]
    if not stated:
        raise TaskonomyError(
            f"{run.location} has no TR. Give it in seconds as `tr_seconds`, or as RepetitionTime in the BIDS sidecar, "
            "or in the tr column of a table of runs."
        )
    if not PLAUSIBLE_TR_SECONDS[0] <= stated[0] <= PLAUSIBLE_TR_SECONDS[1]:
        raise TaskonomyError(
            f"{run.location} has a TR of {stated[0]:g}, which cannot be seconds (milliseconds, perhaps). "
            "Correct it, or give the TR in seconds as `tr_seconds`."
        )
    if others := [value for value in stated if not math.isclose(value, stated[0], rel_tol=TR_TOLERANCE)]:
        source = "the user" if given else "the sidecar or table"
        exclusions.add(
            f"TR conflicts: {stated[0]:g} s from {source} is used, not the file's {others[0]:g}", run.location
        )
    return round(stated[0], 6)


def refuse_milliseconds(run: Run, run_seconds: float) -> None:
    """An onset of 0 looks the same in any unit, so it proves nothing."""
    onsets = [event.onset_seconds for event in run.events if event.onset_seconds > 0]
    if onsets and min(onsets) > run_seconds and max(onsets) > max(1000, 5 * run_seconds):
        raise TaskonomyError(
            f"The events of {run.location} start at "
            f"{format_truncated_list((f'{onset:g}' for onset in sorted(onsets)), 3)}, beyond the run's {run_seconds:g} "
            "s. They look like milliseconds; give seconds from the first frame."
        )


def group_by_tr(timed: Iterable[tuple[Run, float]]) -> dict[float, list[Run]]:
    """The TR with the most states comes first."""
    groups: dict[float, list[Run]] = defaultdict(list)
    for run, tr in timed:
        groups[next((known for known in groups if math.isclose(known, tr, rel_tol=TR_TOLERANCE)), tr)].append(run)
    return dict(sorted(groups.items(), key=lambda group: (-len(_get_states(group[1])), -len(group[1]))))


def select_one_tr(timed: list[tuple[Run, float]], optional_states: Set[str], exclusions: ExclusionLog) -> list[Run]:
    """The runs to use. Those of `optional_states` are left out where their TR differs; any other mixture is refused."""
    groups = group_by_tr(timed)
    required = {tr: [run for run in runs if not _get_states([run]) <= optional_states] for tr, runs in groups.items()}
    required = {tr: runs for tr, runs in required.items() if runs}
    if len(required) > 1:
        _refuse_mixed_trs(required)
    used = groups.get(next(iter(required or groups), 0), [])
    for run in (run for runs in groups.values() if runs is not used for run in runs):
        exclusions.add("Runs of a task without events whose TR differs from the other tasks'", run.location)
    return used


def _get_states(runs: list[Run]) -> set[str]:
    return {event.state for run in runs for event in run.events}


def _refuse_mixed_trs(groups: dict[float, list[Run]]) -> None:
    tasks = {tr: tuple(sorted({run.task for run in runs})) for tr, runs in groups.items()}
    if sum(map(len, tasks.values())) == len(set(chain(*tasks.values()))):
        description = "; ".join(f"{tr:g} s ({', '.join(names)})" for tr, names in sorted(tasks.items()))
        raise TaskonomyError(
            f"The tasks have different TRs, so their windows would cover different times: {description}. Choose "
            "`tasks` with one TR.",
            [{"tasks": names} for names in tasks.values()],
        )
    examples = "; ".join(f"{tr:g} s in {len(runs)} run(s), such as {runs[0].location}" for tr, runs in groups.items())
    remedies = []
    for runs in groups.values():
        others = [run for group in groups.values() if group is not runs for run in group]
        for name, field in (("subjects", "subject"), ("tasks", "task")):
            if pure := {getattr(run, field) for run in runs} - {getattr(run, field) for run in others}:
                remedies.append({name: tuple(sorted(pure))})
    raise TaskonomyError(
        f"Runs of one task have different TRs: {examples}. Choose `subjects` with one TR, or correct it with "
        "`tr_seconds`.",
        remedies,
    )
