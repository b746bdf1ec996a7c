"""A study: its manifest, its tables, and how both are stored."""

from taskonomy_core.study.manifest import Manifest
from taskonomy_core.study.model import Study
from taskonomy_core.study.store import save_study

__all__ = ["Manifest", "Study", "save_study"]
