"""Rows, columns and seeds that summarize the others: totals, averages, standard deviations and extremes."""

import re

import numpy as np
import pandas as pd

from taskonomy_core.tables.forms import Entry
from taskonomy_core.text import normalize_heading, normalize_name

MIN_VALUES = 4  # fewer could equal an aggregate by chance
MAX_ROUNDING_SHARE = 0.1  # of the spread of the aggregated values; coarser rounding also matches by chance
MAX_DECIMALS = 9
MAX_TRAILING_MARGINS = 4  # on one edge, among those that are known by their values alone

_AGGREGATE = (
    r"(totals?|sum|mean|average|avg|median|all|overall|variance|stde?v?(_?[ps])?"
    r"|(std|st|standard)_?(dev(iation)?|err(or)?))"
)
_MARGIN_NAME = re.compile(rf"((grand|row|col|column|overall)_)?{_AGGREGATE}(_(result|of_\w+|\w*distance|\w*affinity))?")
_POSSIBLE_TASK_NAMES = {"sum", "mean", "average", "median", "all", "std", "variance"}
_PROBABLE_TASK_NAMES = {"sd", "se", "sem", "var", "min", "max", "minimum", "maximum", "range", "count", "n"}
_EXTREMES = ["min", "max", "median"]


def find_margins(entries: list[Entry]) -> set[str]:
    """The name keys of the margins: by name or, in any language, by last rows or columns that aggregate the rest.

    A name such as `sum` is a task if it stands on both edges and its values aggregate nothing. One such as `max` or
    `sem` is a task unless its values do.
    """
    table = pd.DataFrame(entries)[["target", "sources", "value"]]
    table[["target", "sources"]] = table[["target", "sources"]].map(normalize_name)
    edges = [list(table[column].unique()) for column in ("target", "sources")]
    named = {name for edge in edges for name in edge if _MARGIN_NAME.fullmatch(normalize_heading(name))}
    margins = named - (_POSSIBLE_TASK_NAMES & set(edges[0]) & set(edges[1]))
    named |= _PROBABLE_TASK_NAMES & {*edges[0], *edges[1]}
    for axis, across, edge, opposite in (("target", "sources", *edges), ("sources", "target", *edges[::-1])):
        excluded = named | margins | {opposite[-1]}
        # The corner of two margins aggregates either one, so a name on both edges is not compared with itself.
        margins |= _find_aggregates(table[~table[across].isin(excluded)].set_index(across), axis, edge, named - margins)
    return margins


def find_summary_seeds(entries: list[Entry]) -> set[str]:
    """The seeds that are no repeat: by name or, among those that are no number, by aggregating the other seeds."""
    seeds = list(dict.fromkeys(entry.seed for entry in entries))
    keys = {seed: normalize_heading(seed) for seed in seeds}
    named = {seed for seed, key in keys.items() if _MARGIN_NAME.fullmatch(key) or key in _PROBABLE_TASK_NAMES}
    if len(named) == len(seeds):  # then the averages are all that the table holds
        return {seed for seed in seeds if keys[seed] not in ("mean", "average", "avg")} if len(seeds) > 1 else set()
    unnumbered = [seed for seed in seeds if seed not in named and not re.search(r"\d", seed)]
    if not unnumbered or len(seeds) - len(named) < 3:
        return named
    table = pd.DataFrame(entries)
    table.index = pd.Index(table.groupby(["kind", "target", "sources"]).ngroup())
    return named | _find_aggregates(table[~table["seed"].isin(named)], "seed", unnumbered, set())


def _find_aggregates(table: pd.DataFrame, column: str, names: list[str], suspects: set[str]) -> set[str]:
    """Those of `suspects` and of the last `names` whose values aggregate the rest, for each value of the index."""
    is_named = {name: name in suspects or bool(_MARGIN_NAME.fullmatch(normalize_heading(name))) for name in names}
    named = {name for name in names if is_named[name]}
    unnamed = [name for name in names if not is_named[name]]

    def select_aggregates(candidates: set[str], summaries: set[str]) -> set[str]:
        others = table.loc[~table[column].isin(summaries), "value"]
        return {
            name
            for name in candidates
            if _is_aggregate(table.loc[table[column] == name, "value"].groupby(level=0).mean(), others, is_named[name])
        }

    trailing: set[str] = set()
    for count in range(1, min(MAX_TRAILING_MARGINS, len(unnamed)) + 1):
        if select_aggregates({unnamed[-count]}, named | set(unnamed[-count:])):
            candidates = set(unnamed[-count:])
            trailing = candidates if select_aggregates(candidates, named | candidates) == candidates else trailing
    return trailing | select_aggregates(named & suspects, named | trailing)


def _is_aggregate(own: pd.Series, others: pd.Series, is_named: bool) -> bool:
    """Whether `own` holds one statistic of `others`, grouped by index, to within their rounding."""
    others = others[np.isfinite(others)]
    groups = others.groupby(level=0)
    aligned = groups.agg(["mean", "sum", "count", "std", "sem", "var", *_EXTREMES])
    aligned = aligned.assign(population_std=groups.std(ddof=0), range=aligned["max"] - aligned["min"], own=own)
    aligned = aligned.dropna(subset="own")
    if len(aligned) < (1 if is_named else MIN_VALUES):
        return False
    rounding = max(_get_rounding_step(values) for values in (aligned["own"], others))
    if not (is_named or rounding < MAX_ROUNDING_SHARE * aligned["std"].mean()):
        return False
    # A real task may tie with the best or worst of the others everywhere, so those count only under such a name.
    names = ["mean", "std", "population_std", "sem", *(["var", "count", "range", *_EXTREMES] if is_named else [])]
    tolerances = dict.fromkeys(names, rounding) | {"sum": rounding * aligned["count"]}
    return any(((aligned["own"] - aligned[name]).abs() <= limit).all() for name, limit in tolerances.items())


def _get_rounding_step(values: pd.Series) -> float:
    exact = (decimals for decimals in range(MAX_DECIMALS) if np.allclose(values, values.round(decimals), 0, 1e-12))
    return 10.0 ** -next(exact, MAX_DECIMALS)
