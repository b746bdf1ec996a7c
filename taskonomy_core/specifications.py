"""The paper's findings on the HCP data under each specification, as benchmarks/specifications.py computed them."""

from importlib.resources import files

import pandas as pd

from taskonomy_core.loading import DATA_PACKAGE

FINDINGS_FILE = "findings.csv"
VERDICT_LABELS = {"supported": "**Yes**", "not supported": "No", "cannot tell": "Cannot tell"}


def read_findings() -> pd.DataFrame:
    """A row per specification and finding: a verdict with effect, low and high, or else a text."""
    with (files(DATA_PACKAGE) / FINDINGS_FILE).open(encoding="utf-8") as stream:
        return pd.read_csv(stream, dtype={"text": str})


def format_findings(findings: pd.DataFrame) -> str:
    """A Markdown table with a row per finding and a column per specification, then each column's description."""
    rows = [["Finding", *findings["specification"].unique()]]
    rows.append(["---"] * len(rows[0]))
    for finding, cells in findings.groupby("finding", sort=False):
        rows.append([finding, *map(_format_cell, cells.to_dict("records"))])
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    columns = findings[["specification", "description"]].drop_duplicates().to_numpy()
    return table + "\n" + "".join(f"- *{title}*: {description}.\n" for title, description in columns)


def _format_cell(cell: dict) -> str:
    if pd.isna(cell["verdict"]):
        return cell["text"]
    return f"{VERDICT_LABELS[cell['verdict']]}: {cell['effect']:z.2f} ({cell['low']:z.2f} to {cell['high']:z.2f})"
