"""Transfer tables from any field, opened as studies."""

from taskonomy_core.tables.convert import import_table
from taskonomy_core.tables.forms import AmbiguousTableError, Rows, Values

__all__ = ["AmbiguousTableError", "Rows", "Values", "import_table"]
