"""Allocations solved again over resamples, and compared with simpler policies."""

from typing import Literal, NamedTuple, Unpack

import numpy as np
import pandas as pd

from taskonomy_core.allocation.heuristics import fill_budget
from taskonomy_core.allocation.policies import RANDOM, list_orders
from taskonomy_core.allocation.problem import build_problem
from taskonomy_core.allocation.scenario import AllocationOptions, Scenario, create_scenario
from taskonomy_core.allocation.sweeps import (
    equalize_difficulty,
    list_choices,
    list_curve_budgets,
    map_sweeps,
    require_allocation,
)
from taskonomy_core.caching import cache_per_study
from taskonomy_core.errors import UnavailableError
from taskonomy_core.loading import resolve_study_arguments
from taskonomy_core.noise.measurements import compute_measurements, get_transfer_estimates, require_noise
from taskonomy_core.study import Study

RESAMPLES = 80
OPTIMUM = "Optimum"

Halves = Literal["subjects", "seeds", "nothing"]


class Stability(NamedTuple):
    table: pd.DataFrame
    """As `stability` documents it."""
    regrets: tuple[float, ...]
    """By resample, the objective of the study's own solution less that of the resample's optimum."""


class PolicyScores(NamedTuple):
    table: pd.DataFrame
    """As `policies` documents it."""
    halves: Halves
    """What was split into the half that chooses and the half that scores."""


@resolve_study_arguments
def stability(
    study: Study, budget: float | None = None, max_sources: int | None = None, **options: Unpack[AllocationOptions]
) -> pd.DataFrame:
    """Return how often each state is chosen when the distances are moved by the study's own noise.

    Parameters
    ----------
    study : Study
    budget, max_sources, **options
        As for `allocate`.

    Returns
    -------
    pandas.DataFrame
        A row per state: supervised, required (by name, or with its task), chosen_share, and
        chosen_share_as_source if all targets were equally hard.
        ``attrs["regrets"]`` holds what the study's own solution loses against each resample's best.
    """
    result = resample_allocations(study, create_scenario(study, budget, max_sources, **options))
    table = result.table.copy(deep=False)
    table.attrs["regrets"] = list(result.regrets)
    return table


@cache_per_study
def resample_allocations(study: Study, scenario: Scenario) -> Stability:
    supervised = np.isin(study.state_names, require_allocation(study, scenario).supervised)
    require_noise(study)
    base, resamples = build_problem(study, scenario), get_transfer_estimates(study).draw_resamples(RESAMPLES)
    problems = [list(map(base.with_distances, rows)) for rows in (resamples, equalize_difficulty(study, resamples))]
    choices, as_sources = map_sweeps(lambda sweep: list_choices(sweep, 0.75), problems)
    own_choice = np.bincount(base.state_items, supervised) > 0
    table = pd.DataFrame(
        {
            "state": study.state_names,
            "supervised": supervised,
            "required": base.required[base.state_items],
            "chosen_share": choices.mean(axis=0)[base.state_items],
            "chosen_share_as_source": as_sources.mean(axis=0)[base.state_items],
        }
    ).sort_values(["chosen_share", "chosen_share_as_source"], ascending=False, ignore_index=True)
    regrets = tuple(
        max(problem.compute_objective(own_choice) - problem.compute_objective(choice), 0.0)
        for problem, choice in zip(problems[0], choices, strict=True)
    )
    return Stability(table, regrets)


@resolve_study_arguments
def policies(
    study: Study, max_sources: int | None = None, *, budget: float | None = None, **options: Unpack[AllocationOptions]
) -> pd.DataFrame:
    """Return the objective of the optimum and of simpler policies at every budget.

    Each chooses on one half of the held-out subjects and is scored on the other, both ways round.

    Parameters
    ----------
    study : Study
    max_sources, budget, **options
        As for `allocate`. With `minutes`, the budgets are minutes, and the policies are random choices, the shortest
        tasks and greedy coverage.

    Returns
    -------
    pandas.DataFrame
        A row per policy and budget: total_distance, with low and high (5% and 95%) for random choices, and valid_share,
        how often the policy covers every target. ``attrs["halves"]`` says what was halved: subjects, seeds or nothing.
    """
    if budget is None and options.get("minutes") is None:
        budget = 0
    result = score_policies(study, create_scenario(study, budget, max_sources, **options))
    table = result.table.copy(deep=False)
    table.attrs["halves"] = result.halves
    return table


@cache_per_study
def score_policies(study: Study, scenario: Scenario) -> PolicyScores:
    halves, folds = _split_distances(study)
    base, budgets = (
        build_problem(study, scenario),
        sorted({*list_curve_budgets(study, scenario), scenario.budget} - {0}),
    )

    def score_fold(fold: tuple[np.ndarray, np.ndarray]) -> dict[str, np.ndarray]:
        """By policy: (budgets, choices)."""
        choosing, scoring = map(base.with_distances, fold)
        problems = list(map(choosing.with_budget, budgets))
        choices = {OPTIMUM: list_choices(problems, 0.75)[:, None]}
        choices |= {
            name: np.array([fill_budget(problem, orders) for problem in problems])
            for name, orders in list_orders(choosing).items()
        }
        scores, capacities = {}, np.array([[problem.capacity] for problem in problems])
        for name, chosen in choices.items():
            objectives = scoring.get_assigned_penalties(chosen, choosing.assign(chosen)).sum(axis=2)
            scores[name] = np.where(chosen @ base.costs <= capacities, objectives, np.inf)
        return scores

    by_fold = map_sweeps(score_fold, folds) if budgets else [{OPTIMUM: np.empty((0, 1))}]
    table = pd.concat(
        _summarize(name, budgets, np.mean([fold[name] for fold in by_fold], axis=0)) for name in by_fold[0]
    )
    solvable = table.loc[(table["policy"] == OPTIMUM) & (table["valid_share"] > 0), "budget"]
    if solvable.empty:
        raise UnavailableError("No budget has a solution under these constraints.")
    return PolicyScores(table[table["budget"].isin(solvable)].reset_index(drop=True), halves)


def _split_distances(study: Study) -> tuple[Halves, list[tuple[np.ndarray, np.ndarray]]]:
    measurements, transfer_count = compute_measurements(study), len(study.transfers)
    units: dict[Halves, np.ndarray | None] = {"subjects": measurements.by_subject, "seeds": measurements.by_seed}
    for name, replicates in units.items():
        if replicates is not None and len(replicates) > 1 and np.isfinite(replicates).all():
            even, odd = (replicates[first::2, :transfer_count].mean(axis=0) for first in (0, 1))
            return name, [(even, odd), (odd, even)]
    return "nothing", [(measurements.estimates.values[:transfer_count],) * 2]


def _summarize(policy: str, budgets: list[float], totals: np.ndarray) -> pd.DataFrame:
    valid = pd.DataFrame(totals).replace(np.inf, np.nan)
    low, high = (valid.quantile(share, axis=1) if policy == RANDOM else np.nan for share in (0.05, 0.95))
    columns = {"total_distance": valid.median(axis=1), "low": low, "high": high}
    return pd.DataFrame({"policy": policy, "budget": budgets, **columns, "valid_share": valid.notna().mean(axis=1)})
