"""Cognitive Taskonomy's studies and analyses. Needs neither torch nor streamlit."""

from taskonomy_core.allocation import Allocation, Assignment, allocate
from taskonomy_core.errors import SolverError, TaskonomyError, UnavailableError
from taskonomy_core.loading import load_study, save_study
from taskonomy_core.study import Study
lazy from taskonomy_core.planning import ProtocolPlan, plan_protocol

__all__ = [
    "Allocation",
    "Assignment",
    "ProtocolPlan",
    "SolverError",
    "Study",
    "TaskonomyError",
    "UnavailableError",
    "allocate",
    "load_study",
    "plan_protocol",
    "save_study",
]
