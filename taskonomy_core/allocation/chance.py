"""Whether an allocation can be told from a random one.

The optimum beats every random choice on the distances that chose it, even if they are pure noise. So the test splits
the distances X: with a draw Z of their noise, X + Z and X - Z are independent (data fission; Leiner et al., 2025).
A choice is made on one, and scored against the random choices on the other. It is the best of the greedy and the random
choices: that needs no solver, and can only understate what the optimum gains.
"""

import numpy as np

from taskonomy_core.allocation.policies import (
    assign_choices,
    draw_random_orders,
    fill_budget,
    order_greedily,
    sum_penalties,
)
from taskonomy_core.allocation.problem import Problem, build_problem
from taskonomy_core.allocation.result import Verdict
from taskonomy_core.allocation.scenario import Scenario
from taskonomy_core.caching import cache_per_study
from taskonomy_core.noise.estimates import SIGNIFICANCE_LEVEL, Estimates, Noise
from taskonomy_core.noise.measurements import get_transfer_estimates
from taskonomy_core.study import Study

NOISE_DRAWS = 4  # each is used with both signs


def compare_with_random(problem: Problem) -> Verdict | None:
    """For a feasible `problem`. None where every random order gives the same choice."""
    random_choices = fill_budget(problem, draw_random_orders(problem))
    if len(np.unique(random_choices, axis=0)) == 1:
        return None
    has_repeats = problem.study.distances["seed"].nunique() > 1  # far quicker to find than the estimates
    if not has_repeats or not (estimates := get_transfer_estimates(problem.study)).noise:
        return "not tested"
    shifts, orders = _draw_shifts(problem.study, problem.with_budget(0).scenario)
    gains, contrasts = [], []
    for shift, greedy_choice in zip(shifts, fill_budget(problem, orders), strict=True):
        choosing = problem.with_distances(estimates.values + shift)
        choices = np.vstack([greedy_choice, random_choices])
        edges = assign_choices(choosing, choices)
        objectives = sum_penalties(choosing, choices, edges)
        if not len(random_edges := edges[1:][np.isfinite(objectives[1:])]):
            return "better"  # no random choice covers every target
        usage = _compute_usage(problem, random_edges) - _compute_usage(problem, edges[[objectives.argmin()]])
        contrast, constant = choosing.get_linear_objective(usage)
        gains.append(contrast @ (estimates.values - shift) + constant)
        contrasts.append(contrast / np.sqrt(len(shifts)))
    # The mean of the draws' variances is at least the variance of their mean contrast.
    noise = tuple(
        Noise(np.linalg.norm(part.deviations, keepdims=True), part.degrees_of_freedom)
        for part in estimates.combine(np.array(contrasts)).noise
    )
    gain, _, _, p = Estimates(np.array([np.mean(gains)]), noise).to_frame().iloc[0]
    return "better" if gain > 0 and p / 2 <= SIGNIFICANCE_LEVEL else "cannot tell"


@cache_per_study
def _draw_shifts(study: Study, scenario: Scenario) -> tuple[np.ndarray, np.ndarray]:
    """The draws Z, and the greedy order under each. Neither depends on the budget."""
    problem, estimates = build_problem(study, scenario), get_transfer_estimates(study)
    shifts = estimates.draw_resamples(NOISE_DRAWS) - estimates.values
    shifts = np.vstack([shifts, -shifts])
    return shifts, np.array([order_greedily(problem.with_distances(estimates.values + shift)) for shift in shifts])


def _compute_usage(problem: Problem, edges: np.ndarray) -> np.ndarray:
    """By transfer, the share of the rows of `edges` that assign it."""
    return np.bincount(edges[edges >= 0], minlength=len(problem.rows)) / len(edges)
