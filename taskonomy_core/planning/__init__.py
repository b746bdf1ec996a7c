"""Which runs to scan for each participant's activation maps."""

from taskonomy_core.planning.battery import get_measured_runs
from taskonomy_core.planning.plan import plan_protocol
from taskonomy_core.planning.result import Alternative, MapRecovery, ProtocolPlan

__all__ = ["Alternative", "MapRecovery", "ProtocolPlan", "get_measured_runs", "plan_protocol"]
