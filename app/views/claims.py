"""Claims: the paper's findings, each tested on the open study."""

import math
from typing import Any

import streamlit as st

from taskonomy_core.statistics import claims
from taskonomy_core.statistics.claim_tests import NOT_TESTED

from ..session import Session
from ..widgets import format_message, show_figure

BADGES: dict[str, Any] = {"supported": "green", "not supported": "red", "cannot tell": "orange", NOT_TESTED: "gray"}


def show_page(session: Session) -> None:
    with show_figure(session, "claims"):
        for claim in claims(session.study).to_dict("records"):
            with st.container(border=True, gap=None):
                st.markdown(f":{BADGES[claim['verdict']]}-badge[{claim['verdict']}] **{claim['claim']}**")
                st.caption(
                    format_message(claim["note"] if claim["verdict"] == NOT_TESTED else _describe_finding(claim))
                )


def _describe_finding(claim: dict) -> str:
    interval = "" if math.isnan(claim["low"]) else f", 95% interval {claim['low']:.2f} to {claim['high']:.2f}"
    p = "" if math.isnan(claim["p"]) else ", p < 0.001" if claim["p"] < 0.001 else f", p = {claim['p']:.3f}"
    return f"Effect {claim['effect']:.2f}{interval}{p}. {claim['method']}"
