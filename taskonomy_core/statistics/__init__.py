"""Which of a study's answers can be trusted. Every function takes a study and returns a table."""

from taskonomy_core.statistics.agreement import reliability
from taskonomy_core.statistics.claim_tests import claims
from taskonomy_core.statistics.comparison import compare
from taskonomy_core.statistics.control_contrasts import controls
from taskonomy_core.statistics.extra_error import estimate_extra_errors, trace_minutes_curve
from taskonomy_core.statistics.gold_quality import compare_with_baselines
from taskonomy_core.statistics.replication import compare_half_allocations, compare_halves
from taskonomy_core.statistics.robustness import policies, stability
from taskonomy_core.statistics.shapley import contributions
from taskonomy_core.statistics.similarity import compare_with_similarity
from taskonomy_core.statistics.uncertainty import intervals

__all__ = [
    "claims",
    "compare",
    "compare_half_allocations",
    "compare_halves",
    "compare_with_baselines",
    "compare_with_similarity",
    "contributions",
    "controls",
    "estimate_extra_errors",
    "intervals",
    "policies",
    "reliability",
    "stability",
    "trace_minutes_curve",
]
