"""Claims: the paper's findings, each tested on the open study, and on the HCP data under each specification."""

import math
import re

import streamlit as st

from taskonomy_core.plotting.registry import FIGURES
from taskonomy_core.specifications import format_findings, read_findings
from taskonomy_core.statistics.claim_tests import NOT_TESTED

from ..session import Session
from ..widgets import (
    PAPER_LINK,
    compute_figure,
    format_message,
    show_answer,
    show_chart,
    show_errors,
    show_numbers,
)

BADGE_COLOURS = {"supported": "green", "not supported": "red", "cannot tell": "orange", NOT_TESTED: "gray"}
SPECIFICATIONS_NOTE = (
    "On the 100 HCP subjects of hcp23, whichever study is open. A specification is one way to train and analyse. "
    "Parentheses hold an effect's 95% interval. The fraction model is trained from scratch on the small subset of a "
    "target's data on which transfers adapt, which the paper calls the 1%."
)


def show_page(session: Session) -> None:
    with show_errors():
        _show_claims(session)
    st.subheader("Findings by specification", anchor=False)
    st.caption(SPECIFICATIONS_NOTE)
    st.container(key="findings").markdown(_keep_intervals_on_one_line(format_findings(read_findings())))


def _keep_intervals_on_one_line(markdown: str) -> str:
    return re.sub(r"(?<=\d) to (?=\S*\d\))", "\N{NO-BREAK SPACE}to\N{NO-BREAK SPACE}", markdown)


def _show_claims(session: Session) -> None:
    study, data = session.study, compute_figure(session, "claims")
    show_answer(data.answer, key="-claims", max_sentences=2)
    st.caption(f"The claims, equations and figure numbers are those of {PAPER_LINK}.")
    show_chart(FIGURES["claims"].drawing.draw_plotly(study, data), "claims", data.caption)
    for claim in data.table.to_dict("records"):
        with st.container(border=True, gap=None):
            st.markdown(f":{BADGE_COLOURS[claim['verdict']]}-badge[{claim['verdict']}] **{claim['claim']}**")
            is_tested = claim["verdict"] != NOT_TESTED
            st.caption(format_message(f"{_describe_effect(claim)} {claim['method']}" if is_tested else claim["note"]))
    show_numbers(study, data.table, "claims")


def _describe_effect(claim: dict) -> str:
    """Empty where the effect needs the noise and that is unknown, as the figure's caption says."""
    if math.isnan(claim["effect"]):
        return ""
    interval = "" if math.isnan(claim["low"]) else f", 95% interval {claim['low']:.2f} to {claim['high']:.2f}"
    p_clause = "" if math.isnan(claim["p"]) else ", p < 0.001" if claim["p"] < 0.001 else f", p = {claim['p']:.3f}"
    return f"Effect {claim['effect']:.2f}{interval}{p_clause}."
