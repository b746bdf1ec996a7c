"""Claims: the paper's findings, each tested on the open study, and on the HCP data under each specification."""

import math
from typing import Any

import streamlit as st

from taskonomy_core.specifications import format_findings, read_findings
from taskonomy_core.statistics import claims
from taskonomy_core.statistics.claim_tests import NOT_TESTED

from ..session import Session
from ..widgets import format_message, show_errors, show_figure

BADGES: dict[str, Any] = {"supported": "green", "not supported": "red", "cannot tell": "orange", NOT_TESTED: "gray"}
SPECIFICATIONS_NOTE = (
    "On the 100 HCP subjects of hcp23, whichever study is open. Effects have 95% intervals. The paper's own procedure, "
    "with a new decoder for each transfer, has not been measured and may give other findings."
)


def show_page(session: Session) -> None:
    with show_errors():
        _show_claims(session)
    st.subheader("Findings by specification", anchor=False)
    st.caption(SPECIFICATIONS_NOTE)
    st.markdown(format_findings(read_findings()))


def _show_claims(session: Session) -> None:
    with show_figure(session, "claims"):
        for claim in claims(session.study).to_dict("records"):
            with st.container(border=True, gap=None):
                st.markdown(f":{BADGES[claim['verdict']]}-badge[{claim['verdict']}] **{claim['claim']}**")
                st.caption(
                    format_message(claim["note"] if claim["verdict"] == NOT_TESTED else _describe_finding(claim))
                )


def _describe_finding(claim: dict) -> str:
    if math.isnan(claim["effect"]):
        return f"Its effect is measured beyond the noise. {claim['note']}"
    interval = "" if math.isnan(claim["low"]) else f", 95% interval {claim['low']:.2f} to {claim['high']:.2f}"
    p = "" if math.isnan(claim["p"]) else ", p < 0.001" if claim["p"] < 0.001 else f", p = {claim['p']:.3f}"
    return f"Effect {claim['effect']:.2f}{interval}{p}. {claim['method']}"
