"""What a choice of training data would recover of individual maps, were it used as a scanning protocol."""

from typing import NamedTuple

from taskonomy_core.allocation.result import Allocation
from taskonomy_core.errors import UnavailableError
from taskonomy_core.planning import get_measured_runs, plan_protocol
from taskonomy_core.planning.wording import describe_recovery
from taskonomy_core.study import Study


class AllocationRecovery(NamedTuple):
    """The shares are those of `ProtocolPlan`."""

    recovery: float | None
    low: float | None
    high: float | None
    text: str


def compute_map_recovery(study: Study, allocation: Allocation) -> AllocationRecovery | None:
    """For all measured runs of `allocation.tasks`. None where it has no task, or one without activation tables."""
    try:
        measured_runs = get_measured_runs(study)
    except UnavailableError:
        return None
    if not allocation.tasks or not set(allocation.tasks) <= measured_runs.keys():
        return None
    plan = plan_protocol(study, runs={task: measured_runs[task] for task in allocation.tasks})
    text = (
        f"For individual maps, scanning only these tasks in full takes {plan.minutes:.1f} minutes. "
        f"{describe_recovery(plan)}"
    )
    return AllocationRecovery(plan.recovery, plan.low, plan.high, text)
