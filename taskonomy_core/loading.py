"""Opening whatever the user calls a study: a study directory or a table of transfers."""

import inspect
import json
from annotationlib import Format
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any, cast, get_args

import numpy as np
import pandas as pd

from taskonomy_core.errors import TaskonomyError, require_choice
from taskonomy_core.study import Study, store
from taskonomy_core.study.store import MANIFEST_FILE, read_study
from taskonomy_core.tables import Rows, Values, import_table

DATA_PACKAGE = "cognitive_taskonomy.data"
SHIPPED = ("hcp23", "hcp23-paper", "hcp-wm")


def get_shipped_path(name: str) -> Path:
    return Path(next(iter(import_module(DATA_PACKAGE).__path__)), "studies", name)


def find_study(path: str | Path) -> Path:
    """A shipped study may be given by name, unless the user has something of that name."""
    path = Path(path).expanduser()
    return get_shipped_path(str(path)) if str(path) in SHIPPED and not path.exists() else path


def load_study(path: str | Path | pd.DataFrame, *, values: Values | None = None, rows: Rows | None = None) -> Study:
    """Open a study or a table of transfers.

    Parameters
    ----------
    path : path or pandas.DataFrame
        A study directory; the name of a shipped study ("hcp23", "hcp23-paper", "hcp-wm"); or a table, as CSV, TSV,
        Parquet, xlsx or a DataFrame. A table has the columns target, sources and distance, or is a matrix.
    values : {"distance", "affinity"}, optional
        What a table's numbers are. Wins over its headings.
    rows : {"targets", "sources"}, optional
        What a matrix's rows are. Wins over its corner cell, or the name of a DataFrame's index.

    Returns
    -------
    Study
    """
    for name, value, choices in (("values", values, Values), ("rows", rows, Rows)):
        if value is not None:
            require_choice(name, value, get_args(choices))
    if isinstance(path, pd.DataFrame):
        return import_table(_serialize_frame(path), "DataFrame", values, rows)
    if not isinstance(path, str | PathLike):
        raise TaskonomyError(f"`path` must be a path, a study's name or a DataFrame; found {type(path).__name__}.")
    path = find_study(path)
    if path.is_dir():
        return read_study(path)
    if not path.exists():
        raise TaskonomyError(f"{path} does not exist. Give a study directory or a table of transfer distances.")
    if path.name in (MANIFEST_FILE, "distances.parquet") and path.with_name(MANIFEST_FILE).exists():
        # Read alone, a study's table would lose its provenance.
        return read_study(path.parent)
    with path.open("rb") as stream:
        return import_table(stream, str(path), values, rows)


def resolve_study(value: object, parameter: str = "study") -> Study:
    if isinstance(value, Study):
        return value
    if isinstance(value, str | Path | pd.DataFrame):
        return load_study(value)
    hint = " Give its attribute study_." if hasattr(value, "study_") else ""
    raise TaskonomyError(f"`{parameter}` must be a Study, or its name or path; found {type(value).__name__}.{hint}")


def resolve_study_arguments[Function: Callable[..., Any]](function: Function) -> Function:
    """Let each parameter of `function` that is annotated as a `Study` take whatever `load_study` opens."""
    signature = inspect.signature(function, annotation_format=Format.STRING)
    parameters = [p for p in signature.parameters.values() if p.annotation in ("Study", "Study | None")]

    @wraps(function)
    def call_with_studies(*args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(*args, **kwargs)
        for parameter in parameters:
            if (value := bound.arguments.get(parameter.name, parameter.default)) is not parameter.default:
                bound.arguments[parameter.name] = resolve_study(value, parameter.name)
        return function(*bound.args, **bound.kwargs)

    return cast(Function, call_with_studies)


save_study = resolve_study_arguments(store.save_study)


def _serialize_frame(frame: pd.DataFrame) -> BytesIO:
    """As text, so that it is read exactly like a file. An index that only counts the rows is left out."""

    def format_cell(cell: object) -> object:
        if isinstance(cell, list | tuple | set | frozenset | np.ndarray):
            return json.dumps(list(map(str, cell)), ensure_ascii=False)
        return cell

    is_matrix = set(frame.index) & set(frame.columns) or not pd.api.types.is_integer_dtype(frame.index)
    keep_index = bool(is_matrix or frame.index.name)
    if not frame.index.name and frame.columns.name:
        opposite = {"source": "target", "target": "source"}
        frame = frame.rename_axis(opposite.get(str(frame.columns.name).casefold().removesuffix("s")))
    return BytesIO(frame.map(format_cell).to_csv(sep="\t", index=keep_index).encode())
