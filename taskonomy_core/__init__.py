"""Cognitive Taskonomy's studies and analyses. Needs neither torch nor streamlit."""

from taskonomy_core.errors import SolverError, TaskonomyError, UnavailableError
lazy from taskonomy_core.allocation import Allocation, Assignment, allocate
lazy from taskonomy_core.loading import load_study, save_study
lazy from taskonomy_core.planning import ProtocolPlan, plan_protocol
lazy from taskonomy_core.study import Study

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
