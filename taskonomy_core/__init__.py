"""Cognitive Taskonomy's studies and analyses. Needs neither torch nor streamlit."""

from taskonomy_core.allocation import Allocation, Assignment, allocate
from taskonomy_core.errors import SolverError, TaskonomyError, UnavailableError
from taskonomy_core.loading import load_study
from taskonomy_core.study import Study, save_study

__all__ = [
    "Allocation",
    "Assignment",
    "SolverError",
    "Study",
    "TaskonomyError",
    "UnavailableError",
    "allocate",
    "load_study",
    "save_study",
]
