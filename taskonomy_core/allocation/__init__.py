"""Budget-constrained allocation (Eq. 8)."""

from taskonomy_core.allocation.result import Allocation, Assignment
from taskonomy_core.allocation.scenario import Scenario
from taskonomy_core.allocation.solve import allocate

__all__ = ["Allocation", "Assignment", "Scenario", "allocate"]
