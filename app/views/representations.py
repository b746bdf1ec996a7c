"""Representations: what the models learned (Fig. 2)."""

import streamlit as st

from ..session import Session
from ..widgets import select_states, select_target, show_choice, show_figure

TITLES = {"t-sne": "t-SNE", "examples": "Masked examples", "regions": "Error by region", "connections": "Connections"}
FIGURE_NAMES = {"t-sne": "fig2b", "examples": "fig2a", "regions": "fig2c", "connections": "fig2d"}


def show_page(session: Session) -> None:
    panel = session.view.representation
    show_choice(session, "Show", "representation", TITLES, label_visibility="collapsed")
    with show_figure(session, FIGURE_NAMES[panel]):
        if panel == "t-sne":
            with st.container(horizontal=True, gap="large"):
                show_choice(session, "Colour by", "colour", {"paradigm": "Paradigm", "state": "State"})
                select_states(session, "Highlight", "highlight")
        elif panel != "connections":
            select_target(session)
