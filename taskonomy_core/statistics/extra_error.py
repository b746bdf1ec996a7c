"""What a choice of training data loses, in percent of the error of each target's best model."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple, Unpack

import numpy as np
import pandas as pd

from taskonomy_core.allocation.problem import Problem, build_problem
from taskonomy_core.allocation.references import find_references
from taskonomy_core.allocation.result import Allocation
from taskonomy_core.allocation.scenario import Scenario, ScenarioOptions, create_scenario
from taskonomy_core.allocation.sweeps import compute_total_cost, create_allocations, list_curve_budgets
from taskonomy_core.allocation.wording import MINUTES_PURPOSE, describe_budget, describe_gap, prepend_caveat
from taskonomy_core.caching import cache_per_study
from taskonomy_core.errors import UnavailableError
from taskonomy_core.loading import resolve_study_arguments
from taskonomy_core.noise.estimates import Estimates
from taskonomy_core.noise.measurements import compute_measurements, get_transfer_estimates
from taskonomy_core.study import Study
from taskonomy_core.text import join_with_and

MAX_CURVE_SOLVES = 200
MINUTES_RESOLUTION = 1e-5  # as a share; choices whose minutes differ by less are one point of the curve


class ExtraErrors(NamedTuple):
    table: pd.DataFrame
    """As `estimate_extra_errors` documents it."""
    mean: dict[str, float]
    """The columns extra_error, low and high for the mean over the table's targets."""


class MinutesCurve(NamedTuple):
    table: pd.DataFrame
    """As `trace_minutes_curve` documents it."""
    is_complete: bool
    """Whether every optimal choice was found."""


@resolve_study_arguments
def estimate_extra_errors(study: Study, allocation: Allocation) -> pd.DataFrame:
    """Return each remaining state's extra error over its best model at that set size, its own included.

    Parameters
    ----------
    study : Study
    allocation : Allocation
        From `allocate` on `study`.

    Returns
    -------
    pandas.DataFrame
        A row per state that is not supervised, worst first: target, sources, and extra_error in percent with its 95%
        interval low and high. ``attrs["mean"]`` holds those three for their mean. The intervals are missing where the
        noise is unknown, and take both models as given.
    """
    result = compute_extra_errors(study, allocation)
    result.table.attrs["mean"] = result.mean
    return result.table


def compute_extra_errors(study: Study, allocation: Allocation) -> ExtraErrors:
    keys = [(assignment.target, tuple(assignment.sources)) for assignment in allocation.assignments]
    transfers, targets = get_transfer_estimates(study), [target for target, _ in keys]
    references = find_references(study, targets, transfers.values, allocation.max_sources, allocation.exact)
    if not (references.distances > 0).all():
        raise UnavailableError("Extra error in percent needs each target's own distance, on the table's diagonal.")
    index, is_transfer = compute_measurements(study).index, references.rows >= 0
    rows = [index["transfer", *key] for key in keys]
    excess = transfers.map(lambda values: values[:, rows] - is_transfer * values[:, references.rows])
    excess = Estimates(excess.values - ~is_transfer * references.distances, excess.noise)
    estimates, columns = excess.map(lambda values: 100 * values / references.distances), {"value": "extra_error"}
    table = pd.DataFrame(keys, columns=["target", "sources"]).join(
        estimates.to_frame().drop(columns="p").rename(columns=columns)
    )
    table = table.sort_values("extra_error", ascending=False, ignore_index=True)
    mean = estimates.combine(np.full((1, len(keys)), 1 / max(len(keys), 1))).to_frame().drop(columns="p")
    return ExtraErrors(table, {str(name): float(value) for name, value in mean.rename(columns=columns).iloc[0].items()})


@resolve_study_arguments
def trace_minutes_curve(
    study: Study, max_sources: int | None = None, *, minutes: float = 0, **options: Unpack[ScenarioOptions]
) -> pd.DataFrame:
    """Return every choice of training data that is the best for some number of minutes.

    Parameters
    ----------
    study : Study
    max_sources, minutes, **options
        As for `allocate`. `minutes` is one more budget to solve, which matters only if the curve is incomplete.

    Returns
    -------
    pandas.DataFrame
        A row per choice, from the shortest to the first with the lowest error: minutes, tasks, extra_error (in percent,
        as a weighted mean over all targets, with 0 for those that are supervised), and is_knee. The knee lies furthest
        below the line from the first choice to the last: beyond it, a minute gains less than the average minute does.
        ``attrs["is_complete"]`` is false where finding all would take over 200 solves, or a solve ended unproven.
    """
    result = find_minutes_curve(study, create_scenario(study, None, max_sources, minutes, **options))
    table = result.table.copy(deep=False)
    table.attrs["is_complete"] = result.is_complete
    return table


@cache_per_study
def find_minutes_curve(study: Study, scenario: Scenario) -> MinutesCurve:
    base = build_problem(study, scenario)
    scale, (allocations, is_complete) = get_percent_scale(base), _trace_frontier(base)
    rows = [
        (solution.spent, tuple(solution.tasks), scale * solution.objective)
        for solution in allocations
        if solution.objective is not None
    ]
    if not rows:
        raise UnavailableError("No number of minutes has a solution under these constraints.")
    table = pd.DataFrame(rows, columns=["minutes", "tasks", "extra_error"]).sort_values(["minutes", "extra_error"])
    table = table[table["extra_error"] < table["extra_error"].cummin().shift(fill_value=math.inf)]
    table = table.reset_index(drop=True)
    minutes, errors = table["minutes"].to_numpy(), table["extra_error"].to_numpy()
    below_chord = np.interp(minutes, minutes[[0, -1]], errors[[0, -1]]) - errors
    is_knee = (table.index == below_chord.argmax()) & (below_chord > 1e-9)
    return MinutesCurve(table.assign(is_knee=is_knee), is_complete)


def _trace_frontier(base: Problem) -> tuple[list[Allocation], bool]:
    """The optimum at every budget, and whether none is missing.

    A solution holds from the minutes that it spends up to its budget, so the next budget to solve is just below those.
    """
    solved: dict[float, Allocation] = {}
    budgets = sorted({*list_curve_budgets(base.study, base.scenario), base.scenario.budget})
    while budgets and len(solved) + len(budgets) <= MAX_CURVE_SOLVES:
        solved |= zip(budgets, create_allocations(list(map(base.with_budget, budgets))), strict=True)
        if any(solution.status == "feasible" for solution in solved.values()):
            break
        covered = [(solution.spent or 0, budget) for budget, solution in solved.items()]
        below = {spent * (1 - MINUTES_RESOLUTION) for spent, _ in covered}
        budgets = sorted(budget for budget in below if budget and not any(a <= budget <= b for a, b in covered))
    return list(solved.values()), not budgets


def get_percent_scale(problem: Problem) -> float:
    """The factor from the objective to the weighted mean extra error over all targets, in percent."""
    if not (problem.references.distances > 0).all() or not problem.weights.any():
        raise UnavailableError("Extra error in percent needs each target's own distance, and a weight above 0.")
    return 100 / float(problem.weights @ problem.references.distances)


def describe_training_data(study: Study, scenario: Scenario, allocation: Allocation) -> str:
    """The choice of training data, its minutes, its extra error and what it is for."""
    if allocation.spent is None:
        return f"There is no solution. {allocation.reason}"
    if scenario.chooses_tasks(study):
        names = [study.task_labels[task] for task in allocation.tasks]
    else:
        names = [study.full_labels[state] for state in allocation.supervised]
    total = compute_total_cost(study, scenario)
    sentences = [
        f"With {describe_budget(scenario)}, train on {join_with_and(names, 12) or 'nothing'}. That takes "
        f"{allocation.spent:.1f} minutes of {total:.1f}."
    ]
    with suppress(UnavailableError):
        extra_errors = compute_extra_errors(study, allocation)
        if len(errors := extra_errors.table):
            worst = errors.iloc[0]
            label, error = study.full_labels[worst["target"]], format_extra_error(worst.to_dict())
            average = "as an unweighted mean" if scenario.is_weighted else "on average"
            sentences.append(
                f"Against each one's best model, the extra error of the other {len(errors)} states is "
                f"{format_extra_error(extra_errors.mean)} {average}. The worst served is {label}, at {error}."
                if len(errors) > 1
                else f"Against its best model, the extra error of {label} is {error}."
            )
    return prepend_caveat(allocation, f"{' '.join(sentences)}{describe_gap(allocation)} {MINUTES_PURPOSE}")


def format_extra_error(row: Mapping[Any, Any]) -> str:
    has_interval = row["high"] - row["low"] > 1e-9  # a transfer that is its target's best model has none
    interval = f" (95% interval {row['low']:+.1f}% to {row['high']:+.1f}%)" if has_interval else ""
    return f"{row['extra_error']:+.1f}%{interval}"


def compute_target_seconds(study: Study) -> float | None:
    """The data of each remaining state that its transfer was adapted on, in seconds per training subject."""
    if not (training := study.manifest.training):
        return None
    data, frames = training.data, training.subset_share.frames * np.mean(list(training.data.training_frames.values()))
    return float(
        frames * data.tr_seconds / (data.training_subjects if data.split_by == "subject" else data.participant_count)
    )


def describe_target_data(study: Study) -> str:
    if (seconds := compute_target_seconds(study)) is None or not (training := study.manifest.training):
        return ""
    data = training.data
    subject_count = data.training_subjects if data.split_by == "subject" else data.participant_count
    return (
        f"The transfers still assume a little data of each remaining state, which the minutes do not include: "
        f"{seconds * subject_count:.0f} s each, or {seconds:.1f} s per subject over {subject_count} training "
        f"subject{'s' * (subject_count != 1)}. Error is that of reconstructing masked fMRI signal; it says nothing "
        "about the power of a contrast."
    )
