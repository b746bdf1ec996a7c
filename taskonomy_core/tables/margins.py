"""Rows and columns of totals or averages, which name no task."""

import re

import numpy as np
import pandas as pd

from taskonomy_core.tables.forms import Entry
from taskonomy_core.text import normalize_heading, normalize_name

MIN_VALUES = 4  # fewer could equal an aggregate by chance
MAX_ROUNDING_SHARE = 0.1  # of the spread of the aggregated values; coarser rounding also matches by chance
MAX_DECIMALS = 9

_AGGREGATE = r"(totals?|sum|mean|average|avg|median|all|overall)"
_MARGIN_NAME = re.compile(rf"((grand|row|col|column|overall)_)?{_AGGREGATE}(_(result|of_\w+|\w*distance|\w*affinity))?")
_POSSIBLE_TASK_NAMES = {"sum", "mean", "average", "median", "all"}


def find_margins(entries: list[Entry]) -> set[str]:
    """The name keys of the margins: by name or, in any language, by a last row or column that aggregates the rest.

    A name such as `sum` or `all` is a task if it stands on both edges and its values aggregate nothing.
    """
    table = pd.DataFrame(entries)[["target", "sources", "value"]]
    table[["target", "sources"]] = table[["target", "sources"]].map(normalize_name)
    edges = [list(table[column].unique()) for column in ("target", "sources")]
    named = {name for edge in edges for name in edge if _MARGIN_NAME.fullmatch(normalize_heading(name))}
    ambiguous = named & _POSSIBLE_TASK_NAMES & set(edges[0]) & set(edges[1])
    margins = named - ambiguous
    for axis, across, edge in (("target", "sources", edges[0]), ("sources", "target", edges[1])):
        candidates = ambiguous | {edge[-1]}
        excluded = named | {edges[0][-1], edges[1][-1]}
        for name in candidates - margins:
            others = table[~table[axis].isin(named | {name}) & ~table[across].isin(excluded)]
            own = table[table[axis] == name].groupby(across)["value"].mean()
            if _is_aggregate(own, others.set_index(across)["value"], name in named):
                margins.add(name)
    return margins


def _is_aggregate(own: pd.Series, others: pd.Series, is_named: bool) -> bool:
    """Whether `own` holds the means or the sums of `others`, grouped by index, to within their rounding."""
    others = others[np.isfinite(others)]
    aligned = others.groupby(level=0).agg(["mean", "sum", "count", "std"]).assign(own=own).dropna(subset="own")
    if len(aligned) < (1 if is_named else MIN_VALUES):
        return False
    rounding = max(_get_rounding_step(values) for values in (aligned["own"], others))
    if not (is_named or rounding < MAX_ROUNDING_SHARE * aligned["std"].mean()):
        return False
    tolerances = {"mean": rounding, "sum": rounding * aligned["count"]}
    return any(((aligned["own"] - aligned[name]).abs() <= limit).all() for name, limit in tolerances.items())


def _get_rounding_step(values: pd.Series) -> float:
    exact = (decimals for decimals in range(MAX_DECIMALS) if np.allclose(values, values.round(decimals), 0, 1e-12))
    return 10.0 ** -next(exact, MAX_DECIMALS)
