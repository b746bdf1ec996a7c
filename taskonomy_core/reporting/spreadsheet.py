"""Tables as CSV that is safe to open in a spreadsheet."""

from functools import cache

import pandas as pd

from taskonomy_core.study import Study
from taskonomy_core.study.model import SOURCE_JOINER

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def to_csv(study: Study, table: pd.DataFrame) -> bytes:
    """Every row carries the study's provenance, so that it survives being pasted elsewhere."""
    table = table.assign(provenance=study.manifest.provenance)
    for column in table.select_dtypes(exclude=["number", "bool"]):
        table[column] = table[column].map(cache(format_cell))
    # The byte order mark makes Excel read UTF-8.
    return table.to_csv(index=False, lineterminator="\n").encode("utf-8-sig")


def format_cell(value: object) -> object:
    if isinstance(value, tuple):
        value = SOURCE_JOINER.join(value)
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value
