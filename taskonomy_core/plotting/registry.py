"""Every figure by the name of its files. A new figure is a module and a line here."""

from collections.abc import Callable
from typing import Any, NamedTuple

from taskonomy_core.allocation.problem import build_problem
from taskonomy_core.allocation.scenario import Scenario
from taskonomy_core.allocation.sweeps import (
    compute_total_cost,
    list_grid_budgets,
    list_grid_set_sizes,
    require_allocation,
)
from taskonomy_core.noise.measurements import require_noise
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
from taskonomy_core.plotting.engines import Drawing, FigureData
from taskonomy_core.plotting.figure_options import FigureOptions
from taskonomy_core.statistics.claim_tests import require_testable_claim
from taskonomy_core.statistics.comparison import restrict_to_common
from taskonomy_core.statistics.extra_error import get_percent_scale
from taskonomy_core.study import Study


class FigureInputs(NamedTuple):
    study: Study
    options: FigureOptions
    other: Study | None = None


class FigureSpec(NamedTuple):
    title: str
    compute: Callable[[FigureInputs], FigureData]
    """Raises `UnavailableError` where the study has no data for the figure."""
    drawing: Drawing[Any]
    check: Callable[[FigureInputs], object] | None
    """Where `compute` is slow: raises as it would."""


def _create_spec[*Arguments, Data: FigureData](
    title: str,
    select: Callable[[FigureInputs], tuple[*Arguments]],
    compute: Callable[[Study, *Arguments], Data],
    drawing: Drawing[Data],
    check: Callable[[Study, *Arguments], object] | None = None,
) -> FigureSpec:
    """`select` returns the arguments that `compute` and `check` take after the study."""

    def bind[Result](function: Callable[[Study, *Arguments], Result]) -> Callable[[FigureInputs], Result]:
        return lambda inputs: function(inputs.study, *select(inputs))

    return FigureSpec(title, bind(compute), drawing, bind(check) if check else None)


def _select_nothing(inputs: FigureInputs) -> tuple[()]:
    return ()


def _select_target(inputs: FigureInputs) -> tuple[str]:
    return (inputs.options.target,)


def _select_scenario(inputs: FigureInputs) -> tuple[Scenario]:
    return (inputs.options.scenario,)


def _select_minutes_scenario(inputs: FigureInputs) -> tuple[Scenario]:
    return (inputs.options.get_minutes_scenario(inputs.study),)


def _select_request(inputs: FigureInputs) -> tuple[PlanRequest]:
    return (inputs.options.get_request(inputs.study),)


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


def _require_common_transfers(study: Study, other: Study | None) -> None:
    if other:
        comparison.pair_affinities(*restrict_to_common(study, other))


FIGURES = {
    "recovery": _create_spec("Recovery by map", _select_request, map_recovery.compute_map_recovery, forest.DRAWING),
    "recovery-curve": _create_spec(
        "Minutes against recovery",
        _select_request,
        recovery_curve.compute_recovery_curve,
        recovery_curve.DRAWING,
        require_plan,
    ),
    "protocols": _create_spec(
        "The plan against other protocols",
        _select_request,
        protocol_policies.compute_protocol_policies,
        forest.DRAWING,
        require_plan,
    ),
    "task-transfer": _create_spec(
        "Which task predicts which", _select_nothing, task_transfer.compute_task_transfer, task_transfer.DRAWING
    ),
    "map-transfer": _create_spec(
        "Affinity against transfer between maps", _select_nothing, map_transfer.compute_map_transfer, scatter.DRAWING
    ),
    "fig2a": _create_spec(
        "Fig. 2A: Masked examples", _select_target, masked_examples.compute_masked_examples, masked_examples.DRAWING
    ),
    "fig2b": _create_spec(
        "Fig. 2B: t-SNE",
        lambda inputs: (inputs.options.colour, inputs.options.highlight),
        embeddings.compute_embedding_map,
        embeddings.DRAWING,
    ),
    "fig2c": _create_spec(
        "Fig. 2C: Error by region", _select_target, region_errors.compute_region_errors, region_errors.DRAWING
    ),
    "fig2d": _create_spec(
        "Fig. 2D: Model connections", _select_nothing, connections.compute_connections, connections.DRAWING
    ),
    "fig3a": _create_spec(
        "Fig. 3A: Single-source affinity",
        lambda inputs: (inputs.options.measure, inputs.options.order, inputs.options.mark_noise),
        affinity_matrix.compute_affinity_matrix,
        affinity_matrix.DRAWING,
    ),
    "fig3b": _create_spec(
        "Fig. 3B: Source sets",
        lambda inputs: (inputs.options.mark_noise,),
        set_profiles.compute_set_profiles,
        set_profiles.DRAWING,
    ),
    "fig4a": _create_spec(
        "Fig. 4A: Grid of allocations",
        _select_scenario,
        allocation_grid.compute_allocation_grid,
        allocation_grid.DRAWING,
        _require_grid,
    ),
    "fig4b": _create_spec(
        "Fig. 4B: The allocation", _select_scenario, allocation_graph.compute_allocation_graph, allocation_graph.DRAWING
    ),
    "fig4c": _create_spec(
        "Fig. 4C: Allocation frequency",
        _select_scenario,
        allocation_frequency.compute_allocation_frequency,
        allocation_frequency.DRAWING,
        _require_grid,
    ),
    "extra-errors": _create_spec(
        "What the training data lose",
        _select_minutes_scenario,
        extra_errors.compute_extra_errors_figure,
        forest.DRAWING,
    ),
    "minutes": _create_spec(
        "Minutes against extra error",
        _select_minutes_scenario,
        minutes_curve.compute_minutes_figure,
        budget_curve.DRAWING,
        _require_any_minutes,
    ),
    "similarity": _create_spec(
        "Affinity against similarity", _select_nothing, similarity.compute_similarity_figure, scatter.DRAWING
    ),
    "replication": _create_spec(
        "Replication in two halves", _select_scenario, replication.compute_replication_figure, scatter.DRAWING
    ),
    "baselines": _create_spec(
        "Gold models and baselines", _select_nothing, baselines.compute_baselines_figure, forest.DRAWING
    ),
    "reliability": _create_spec(
        "Agreement between repeats", _select_nothing, reliability.compute_reliability_figure, forest.DRAWING
    ),
    "controls": _create_spec("Controls", _select_nothing, controls.compute_controls_figure, forest.DRAWING),
    "subsets": _create_spec(
        "One target’s sets", _select_target, target_subsets.compute_target_subsets, target_subsets.DRAWING
    ),
    "predictions": _create_spec(
        "Sets against Eq. 9", _select_target, set_predictions.compute_set_predictions, set_predictions.DRAWING
    ),
    "contributions": _create_spec(
        "What each source adds", _select_target, contributions.compute_contributions_figure, forest.DRAWING
    ),
    "stability": _create_spec(
        "The allocation over resamples",
        _select_scenario,
        stability.compute_stability_figure,
        forest.DRAWING,
        _require_resamples,
    ),
    "policies": _create_spec(
        "Budgets and simpler policies",
        _select_scenario,
        budget_curve.compute_budget_curve,
        budget_curve.DRAWING,
        _require_any_budget,
    ),
    "claims": _create_spec(
        "The paper’s claims", _select_nothing, claims.compute_claims_figure, forest.DRAWING, require_testable_claim
    ),
    "comparison": _create_spec(
        "Comparison with another study",
        lambda inputs: (inputs.other,),
        comparison.compute_comparison,
        scatter.DRAWING,
        _require_common_transfers,
    ),
}
