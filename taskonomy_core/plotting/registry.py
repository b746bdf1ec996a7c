"""Every figure by the name of its files. A new figure is a module and a line here."""

from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple

from taskonomy_core.allocation.problem import build_problem
from taskonomy_core.allocation.scenario import Scenario
from taskonomy_core.allocation.sweeps import (
    compute_total_cost,
    list_grid_budgets,
    list_grid_set_sizes,
    require_allocation,
)
from taskonomy_core.planning.plan import require_plan
from taskonomy_core.planning.request import PlanRequest
from taskonomy_core.plotting import (
    affinity_matrix,
    allocation_frequency,
    allocation_graph,
    allocation_grid,
    baselines,
    budget_curve,
    claims,
    comparison,
    connections,
    contributions,
    controls,
    embeddings,
    extra_errors,
    forest,
    map_recovery,
    map_transfer,
    masked_examples,
    minutes_curve,
    protocol_policies,
    recovery_curve,
    region_errors,
    reliability,
    replication,
    scatter,
    set_predictions,
    set_profiles,
    similarity,
    stability,
    target_subsets,
    task_transfer,
)
from taskonomy_core.plotting.engines import FigureData
from taskonomy_core.statistics.claim_tests import require_testable_claim
from taskonomy_core.statistics.comparison import restrict_to_common
from taskonomy_core.statistics.extra_error import get_percent_scale
from taskonomy_core.statistics.measurements import require_noise
from taskonomy_core.study import Study


class FigureSpec(NamedTuple):
    title: str
    compute: Callable[..., FigureData]
    """Takes a study and, by name, attributes of `BundleOptions` or `other`. Raises `UnavailableError`."""
    drawing: ModuleType
    """Has `draw_plotly` and `draw_matplotlib`, which take the study and the computed data."""
    check: Callable[..., object] | None = None
    """Where `compute` is slow: called like it, and raises as it would."""


def _require_grid(study: Study, scenario: Scenario) -> None:
    """The largest budget is the likeliest to work; with exact set sizes, so is the smallest size."""
    size = 1 if scenario.exact else list_grid_set_sizes(study)[-1]
    require_allocation(study, scenario.replace(budget=list_grid_budgets(study, scenario)[-1], max_sources=size))


def _require_resamples(study: Study, scenario: Scenario) -> None:
    require_allocation(study, scenario)
    require_noise(study)


def _require_any_budget(study: Study, scenario: Scenario) -> None:
    require_allocation(study, scenario.replace(budget=compute_total_cost(study, scenario)))


def _require_any_minutes(study: Study, minutes_scenario: Scenario) -> None:
    get_percent_scale(build_problem(study, minutes_scenario))
    _require_any_budget(study, minutes_scenario)


def _require_common_transfers(study: Study, other: Study) -> None:
    comparison.pair_affinities(*restrict_to_common(study, other))


def _require_recovery(study: Study, request: PlanRequest) -> None:
    require_plan(study, request)


FIGURES = {
    "recovery": FigureSpec("Recovery by map", map_recovery.compute_map_recovery, forest),
    "recovery-curve": FigureSpec(
        "Minutes against recovery", recovery_curve.compute_recovery_curve, recovery_curve, _require_recovery
    ),
    "protocols": FigureSpec(
        "The plan against other protocols", protocol_policies.compute_protocol_policies, forest, _require_recovery
    ),
    "task-transfer": FigureSpec("Which task predicts which", task_transfer.compute_task_transfer, task_transfer),
    "map-transfer": FigureSpec("Affinity against transfer between maps", map_transfer.compute_map_transfer, scatter),
    "fig2a": FigureSpec("Fig. 2A: Masked examples", masked_examples.compute_masked_examples, masked_examples),
    "fig2b": FigureSpec("Fig. 2B: t-SNE", embeddings.compute_embedding_map, embeddings),
    "fig2c": FigureSpec("Fig. 2C: Error by region", region_errors.compute_region_errors, region_errors),
    "fig2d": FigureSpec("Fig. 2D: Model connections", connections.compute_connections, connections),
    "fig3a": FigureSpec("Fig. 3A: Single-source affinity", affinity_matrix.compute_affinity_matrix, affinity_matrix),
    "fig3b": FigureSpec("Fig. 3B: Source sets", set_profiles.compute_set_profiles, set_profiles),
    "fig4a": FigureSpec(
        "Fig. 4A: Grid of allocations", allocation_grid.compute_allocation_grid, allocation_grid, _require_grid
    ),
    "fig4b": FigureSpec("Fig. 4B: The allocation", allocation_graph.compute_allocation_graph, allocation_graph),
    "fig4c": FigureSpec(
        "Fig. 4C: Allocation frequency",
        allocation_frequency.compute_allocation_frequency,
        allocation_frequency,
        _require_grid,
    ),
    "extra-errors": FigureSpec("What the training data lose", extra_errors.compute_extra_errors_figure, forest),
    "minutes": FigureSpec(
        "Minutes against extra error", minutes_curve.compute_minutes_figure, budget_curve, _require_any_minutes
    ),
    "similarity": FigureSpec("Affinity against similarity", similarity.compute_similarity_figure, scatter),
    "replication": FigureSpec("Replication in two halves", replication.compute_replication_figure, scatter),
    "baselines": FigureSpec("Gold models and baselines", baselines.compute_baselines_figure, forest),
    "reliability": FigureSpec("Agreement between repeats", reliability.compute_reliability_figure, forest),
    "controls": FigureSpec("Controls", controls.compute_controls_figure, forest),
    "subsets": FigureSpec("One target’s sets", target_subsets.compute_target_subsets, target_subsets),
    "predictions": FigureSpec("Sets against Eq. 9", set_predictions.compute_set_predictions, set_predictions),
    "contributions": FigureSpec("What each source adds", contributions.compute_contributions_figure, forest),
    "stability": FigureSpec(
        "The allocation over resamples", stability.compute_stability_figure, forest, _require_resamples
    ),
    "policies": FigureSpec(
        "Budgets and simpler policies", budget_curve.compute_budget_curve, budget_curve, _require_any_budget
    ),
    "claims": FigureSpec("The paper’s claims", claims.compute_claims_figure, forest, require_testable_claim),
    "comparison": FigureSpec(
        "Comparison with another study", comparison.compute_comparison, scatter, _require_common_transfers
    ),
}
