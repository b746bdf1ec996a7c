"""A `plot_*` function for every figure. Each module computes its numbers once, and draws them with either engine."""

lazy from taskonomy_core.plotting.affinity_matrix import plot_affinity_matrix
lazy from taskonomy_core.plotting.allocation_frequency import plot_allocation_frequency
lazy from taskonomy_core.plotting.allocation_graph import plot_allocation
lazy from taskonomy_core.plotting.allocation_grid import plot_allocation_grid
lazy from taskonomy_core.plotting.baselines import plot_baselines
lazy from taskonomy_core.plotting.budget_curve import plot_budget_curve
lazy from taskonomy_core.plotting.claims import plot_claims
lazy from taskonomy_core.plotting.comparison import plot_comparison
lazy from taskonomy_core.plotting.connections import plot_connections
lazy from taskonomy_core.plotting.contributions import plot_contributions
lazy from taskonomy_core.plotting.controls import plot_controls
lazy from taskonomy_core.plotting.embeddings import plot_embeddings
lazy from taskonomy_core.plotting.extra_errors import plot_extra_errors
lazy from taskonomy_core.plotting.map_recovery import plot_map_recovery
lazy from taskonomy_core.plotting.map_transfer import plot_map_transfer
lazy from taskonomy_core.plotting.masked_examples import plot_masked_examples
lazy from taskonomy_core.plotting.minutes_curve import plot_minutes_curve
lazy from taskonomy_core.plotting.protocol_policies import plot_protocol_policies
lazy from taskonomy_core.plotting.recovery_curve import plot_recovery_curve
lazy from taskonomy_core.plotting.region_errors import plot_region_errors
lazy from taskonomy_core.plotting.reliability import plot_reliability
lazy from taskonomy_core.plotting.replication import plot_replication
lazy from taskonomy_core.plotting.set_predictions import plot_set_predictions
lazy from taskonomy_core.plotting.set_profiles import plot_set_profiles
lazy from taskonomy_core.plotting.similarity import plot_similarity
lazy from taskonomy_core.plotting.stability import plot_stability
lazy from taskonomy_core.plotting.target_subsets import plot_target_subsets
lazy from taskonomy_core.plotting.task_transfer import plot_task_transfer

__all__ = [
    "plot_affinity_matrix",
    "plot_allocation",
    "plot_allocation_frequency",
    "plot_allocation_grid",
    "plot_baselines",
    "plot_budget_curve",
    "plot_claims",
    "plot_comparison",
    "plot_connections",
    "plot_contributions",
    "plot_controls",
    "plot_embeddings",
    "plot_extra_errors",
    "plot_map_recovery",
    "plot_map_transfer",
    "plot_masked_examples",
    "plot_minutes_curve",
    "plot_protocol_policies",
    "plot_recovery_curve",
    "plot_region_errors",
    "plot_reliability",
    "plot_replication",
    "plot_set_predictions",
    "plot_set_profiles",
    "plot_similarity",
    "plot_stability",
    "plot_target_subsets",
    "plot_task_transfer",
]
