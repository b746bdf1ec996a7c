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
MARGIN_NAME = re.compile(rf"((grand|row|col|column|overall)_)?{_AGGREGATE}(_(result|of_\w+|\w*distance|\w*affinity))?")
_POSSIBLE_TASK_NAMES = {"sum", "mean", "average", "median", "all", "std", "variance"}
_PROBABLE_TASK_NAMES = {"sd", "se", "sem", "var", "min", "max", "minimum", "maximum", "range", "count", "n"}


def find_margins(entries: list[Entry]) -> set[str]:
    """The name keys of the margins: by name or, in any language, by last rows or columns that aggregate the rest.

    A name such as `sum` is a task if it stands on both edges and its values aggregate nothing. One such as `max` or
    `sem` is a task unless its values do, or it alone keeps the table from having the same tasks on both edges.
    """
    table = pd.DataFrame(entries)[["target", "sources", "value"]]
    table[["target", "sources"]] = table[["target", "sources"]].map(normalize_name)
    edges = [list(table[column].unique()) for column in ("target", "sources")]
    named = {name for edge in edges for name in edge if MARGIN_NAME.fullmatch(normalize_heading(name))}
    margins = named - (_POSSIBLE_TASK_NAMES & set(edges[0]) & set(edges[1]))
    named |= _PROBABLE_TASK_NAMES & {*edges[0], *edges[1]}
    if (unpaired := set(edges[0]) ^ set(edges[1])) <= named:
        margins |= unpaired
    for axis, across, edge, opposite in (
        ("target", "sources", edges[0], edges[1]),
        ("sources", "target", edges[1], edges[0]),
    ):
        excluded = named | margins | {opposite[-1]}  # where two margins cross, the value may aggregate either
        margins |= _find_aggregates(table[~table[across].isin(excluded)].set_index(across), axis, edge, named - margins)
    return margins


def find_summary_seeds(entries: list[Entry]) -> set[str]:
    """The seeds that are no repeat: by name or, among those that are no number, by aggregating the other seeds."""
    seeds = list(dict.fromkeys(entry.seed for entry in entries))
    keys = {seed: normalize_heading(seed) for seed in seeds}
    named = {seed for seed, key in keys.items() if MARGIN_NAME.fullmatch(key) or key in _PROBABLE_TASK_NAMES}
    if len(named) == len(seeds):  # then the averages are all that the table holds
        return {seed for seed in seeds if keys[seed] not in ("mean", "average", "avg")} if len(seeds) > 1 else set()
    unnumbered = [seed for seed in seeds if seed not in named and not re.search(r"\d", seed)]
    if not unnumbered or len(seeds) - len(named) < 3:
        return named
    table = pd.DataFrame(entries).set_index(["kind", "target", "sources"])
    return named | _find_aggregates(table[~table["seed"].isin(named)], "seed", unnumbered, set())


def _find_aggregates(table: pd.DataFrame, column: str, names: list[str], suspects: set[str]) -> set[str]:
    """Those of `suspects` and of the last `names` whose values aggregate the rest, for each value of the index."""
    table = table[np.isfinite(table["value"])]
    groups, values = pd.factorize(table.index)[0], table["value"].to_numpy()
    codes, distinct_names = pd.factorize(table[column])
    named = {name for name in names if name in suspects or MARGIN_NAME.fullmatch(normalize_heading(name))}
    unnamed = [name for name in names if name not in named]

    def select_rows(selected: set[str]) -> np.ndarray:
        return distinct_names.isin(selected)[codes]

    def is_aggregate(name: str, summaries: set[str]) -> bool:
        return _is_aggregate(groups, values, select_rows({name}), ~select_rows(summaries), name in named)

    trailing: set[str] = set()
    for count in range(1, min(MAX_TRAILING_MARGINS, len(unnamed)) + 1):
        candidates = set(unnamed[-count:])
        if all(is_aggregate(name, named | candidates) for name in candidates):
            trailing = candidates
    return trailing | {name for name in named & suspects if is_aggregate(name, named | trailing)}


def _is_aggregate(
    groups: np.ndarray, values: np.ndarray, is_own: np.ndarray, is_other: np.ndarray, is_named: bool
) -> bool:
    """Whether the own values are one statistic of the other values of their group, to within their rounding."""
    own, own_groups = values[is_own], groups[is_own]
    if len(set(own_groups)) < (1 if is_named else MIN_VALUES):
        return False
    is_other = is_other & np.isin(groups, own_groups)
    others, other_groups = values[is_other], groups[is_other]

    def sum_by_group(weights: np.ndarray | None) -> np.ndarray:
        return np.bincount(other_groups, weights, groups.max() + 1)

    with np.errstate(all="ignore"):
        count, total = sum_by_group(None), sum_by_group(others)
        squares = sum_by_group((others - (total / count)[other_groups]) ** 2)
        std = np.sqrt(squares / (count - 1))
        statistics = [total / count, std, np.sqrt(squares / count), std / np.sqrt(count)]
    rounding, spreads = max(map(_get_rounding_step, (own, others))), std[np.isfinite(std)]
    if is_named:  # a real task may tie with the best or worst of the others everywhere, so these need a name
        quantiles = pd.Series(others).groupby(other_groups).agg(["min", "median", "max"]).reindex(range(len(count)))
        lowest, median, highest = quantiles.to_numpy().T
        statistics += [std**2, count, lowest, median, highest, highest - lowest]
    elif not (len(spreads) and rounding < MAX_ROUNDING_SHARE * spreads.mean()):
        return False
    is_sum = (np.abs(own - total[own_groups]) <= rounding * count[own_groups]).all()
    return is_sum or any((np.abs(own - statistic[own_groups]) <= rounding).all() for statistic in statistics)


def _get_rounding_step(values: np.ndarray) -> float:
    exact = (decimals for decimals in range(MAX_DECIMALS) if np.allclose(values, values.round(decimals), 0, 1e-12))
    return 10.0 ** -next(exact, MAX_DECIMALS)
