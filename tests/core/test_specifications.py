import numpy as np
import pandas as pd
import pytest

from benchmarks.specifications import SPECIFICATIONS, compute_findings, exclude_state
from taskonomy_core.specifications import format_findings, read_findings
from tests.app.test_pages import get_text, open_view
from tests.support import ROOT


def test_the_table_has_a_row_per_finding_and_a_column_per_specification():
    rows = [
        ("A", "first", "Directed", "supported", 0.3, 0.1, 0.5, np.nan),
        ("A", "first", "Wins", np.nan, np.nan, np.nan, np.nan, "2 of 3"),
        ("B", "second", "Directed", "cannot tell", -0.001, -0.2, 0.2, np.nan),
        ("B", "second", "Wins", np.nan, np.nan, np.nan, np.nan, "1 of 3"),
    ]
    columns = ["specification", "description", "finding", "verdict", "effect", "low", "high", "text"]
    assert format_findings(pd.DataFrame(rows, columns=columns)).splitlines() == [
        "| Finding | A | B |",
        "| --- | --- | --- |",
        "| Directed | **Yes**: 0.30 (0.10 to 0.50) | Cannot tell: 0.00 (-0.20 to 0.20) |",
        "| Wins | 2 of 3 | 1 of 3 |",
        "",
        "- *A*: first.",
        "- *B*: second.",
    ]


def test_excluding_a_state_drops_exactly_its_transfers(hcp23):
    kept = exclude_state(hcp23, "MOTOR_t").transfers
    assert (kept["size"] == 1).sum() == 22 * 21
    assert "MOTOR_t" not in {*kept["target"], *kept["sources"].explode()}
    assert len(kept.merge(hcp23.transfers)) == len(kept)


def test_the_stored_findings_are_current(hcp23):
    """If not, run benchmarks/specifications.py."""
    findings = read_findings()
    stored, expected = findings[findings["specification"] == SPECIFICATIONS[0].title], compute_findings(hcp23, hcp23)
    assert stored["verdict"].dropna().tolist() == expected["verdict"].dropna().tolist()
    assert stored["effect"].tolist() == pytest.approx(expected["effect"].tolist(), abs=0.005, nan_ok=True)
    assert format_findings(findings) in (ROOT / "data/README.md").read_text("utf-8")


def test_the_claims_page_shows_the_table_for_any_study():
    text = get_text(open_view("claims?", ROOT / "tests/core/format-1"))
    assert format_findings(read_findings()).strip() in text.replace("\N{NO-BREAK SPACE}", " ")
