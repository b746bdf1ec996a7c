"""Whether an allocation can be told from a random one.

The optimum beats every random choice on the distances that chose it, even if they are pure noise. So the test splits
the distances X: with a draw Z of their noise, X + Z and X - Z are independent (data fission; Leiner et al., 2025).
A choice is made on one, and scored against the random choices on the other. It is the best of the greedy and the random
choices: that needs no solver, and can only understate what the optimum gains.
"""

from typing import NamedTuple

import numpy as np

from taskonomy_core.allocation.heuristics import fill_budget, order_greedily
from taskonomy_core.allocation.policies import draw_random_orders
from taskonomy_core.allocation.problem import Problem, build_problem
from taskonomy_core.allocation.result import Verdict
from taskonomy_core.allocation.scenario import Scenario
from taskonomy_core.caching import cache_per_study
from taskonomy_core.noise.estimates import SIGNIFICANCE_LEVEL, Estimates
from taskonomy_core.noise.measurements import get_transfer_estimates
from taskonomy_core.study import Study

NOISE_DRAWS = 4  # each is used with both signs


class Fission(NamedTuple):
    """What the test needs at any budget."""

    estimates: Estimates
    shifts: np.ndarray
    """(draws, transfers): the draws Z."""
    greedy_orders: np.ndarray
    """(draws, items): under X + Z."""


def compare_with_random(problem: Problem) -> Verdict | None:
    """For a feasible `problem`. None where every random order gives the same choice."""
    if problem.is_affordable(problem.allowed):
        return None
    random_choices = fill_budget(problem, draw_random_orders(problem))
    if (random_choices == random_choices[0]).all():
        return None
    if not (fission := _split_distances(problem.study, problem.with_budget(0).scenario)):
        return "not tested"
    estimates, gains, contrasts = fission.estimates, [], []
    for shift, greedy_choice in zip(fission.shifts, fill_budget(problem, fission.greedy_orders), strict=True):
        choosing = problem.with_distances(estimates.values + shift)
        choices = np.vstack([greedy_choice, random_choices])
        edges = choosing.assign(choices)
        objectives = choosing.get_assigned_penalties(choices, edges).sum(axis=1)
        if not len(random_edges := edges[1:][np.isfinite(objectives[1:])]):
            return "better"  # no random choice covers every target
        usage = _compute_usage(problem, random_edges) - _compute_usage(problem, edges[[objectives.argmin()]])
        contrast, constant = choosing.get_linear_objective(usage)
        gains.append(contrast @ (estimates.values - shift) + constant)
        contrasts.append(contrast / np.sqrt(len(fission.shifts)))
    # The mean of the draws' variances is at least the variance of their mean contrast.
    noise = tuple(
        part._replace(deviations=np.linalg.norm(part.deviations, keepdims=True))
        for part in estimates.combine(np.array(contrasts)).noise
    )
    gain = Estimates(np.array([np.mean(gains)]), noise)
    return "better" if gain.values[0] > 0 and gain.compute_p()[0] / 2 <= SIGNIFICANCE_LEVEL else "cannot tell"


@cache_per_study
def _split_distances(study: Study, scenario: Scenario) -> Fission | None:
    """None where the noise is unknown."""
    has_repeats = study.distances["seed"].nunique() > 1  # far quicker to find than the estimates
    if not has_repeats or not (estimates := get_transfer_estimates(study)).noise:
        return None
    shifts = estimates.draw_resamples(NOISE_DRAWS) - estimates.values
    shifts, problem = np.vstack([shifts, -shifts]), build_problem(study, scenario)
    return Fission(estimates, shifts, order_greedily(*map(problem.with_distances, estimates.values + shifts)))


def _compute_usage(problem: Problem, edges: np.ndarray) -> np.ndarray:
    """By transfer, the share of the rows of `edges` that assign it."""
    return np.bincount(edges.ravel() + 1, minlength=len(problem.rows) + 1)[1:] / len(edges)
