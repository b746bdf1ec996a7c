"""Affinity: which single states transfer to which (Fig. 3A)."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import streamlit as st

from taskonomy_core.plotting import affinity_matrix

from ..session import Session
from ..widgets import (
    escape_markdown,
    format_message,
    select_target,
    show_answer,
    show_chart,
    show_choice,
    show_errors,
    show_figure,
    show_noise_toggle,
    show_numbers,
)

MEASURES = {"affinity": "Affinity", "distance": "Distance", "asymmetry": "Asymmetry"}
ORDERS = {"paradigm": "Paradigm", "clustering": "Clustering"}


def show_page(session: Session) -> None:
    study, view = session.study, session.view
    matrix = affinity_matrix.compute_affinity_matrix(study, view.measure, view.order, view.mark_noise)
    show_answer(matrix.answer)
    figure_column, controls_column = st.container(key="matrix").columns([3, 1], gap="medium")
    with figure_column:
        figure = affinity_matrix.draw_plotly(study, matrix, (view.target, view.source) if view.source else None)
        with st.container():
            show_chart(figure, "fig3a", on_click=partial(_select_cell, session, matrix.states))
            _show_selected_pair(session)
        st.caption(format_message(matrix.caption))
    with controls_column.container(key="matrix-controls"):
        _select_pair(session)
        definition = study.manifest.distance_definition
        captions = [
            "How a source compares with the others for that target",
            escape_markdown(definition[0].upper() + definition[1:]),
            "Where one direction beats the other",
        ]
        st.radio("Show", MEASURES, format_func=MEASURES.__getitem__, captions=captions, **session.bind("measure"))
        show_choice(session, "Order by", "order", ORDERS)
        show_noise_toggle(session)
    show_numbers(study, matrix.table, "fig3a")
    if "activations" in study.extras:
        st.subheader("Does transfer say more than similarity?", anchor=False)
        with show_errors():
            show_figure(session, "similarity")


def _select_cell(session: Session, states: list[str], point: Mapping[str, Any]) -> None:
    if point["curve_number"] == affinity_matrix.CLICK_TRACE:
        session.choose(target=states[point["y"]], source=states[point["x"]])


def _show_selected_pair(session: Session) -> None:
    study, view = session.study, session.view
    if not view.source:
        return
    with st.container(key="selected-pair", horizontal=True, gap="medium"):
        directions = affinity_matrix.get_both_directions(study, view.target, view.source)
        for row in directions.to_dict("records"):
            st.markdown(
                f"**{escape_markdown(study.labels[row['source']])} → "
                f"{escape_markdown(study.labels[row['target']])}**, source {row['rank']:.0f} of {row['of']}  \n"
                f"Distance {row['distance']:.4f}{_format_interval(row, 'distance', '.4f')}  \n"
                f"Affinity {row['affinity']:+.2f}{_format_interval(row, 'affinity', '+.2f')}"
            )
        if len(directions) < 2:
            st.caption("Not measured in both directions.")


def _select_pair(session: Session) -> None:
    study = session.study
    with st.container(border=True):
        select_target(session)
        st.selectbox(
            "Source",
            study.state_names,
            None,
            study.labels.__getitem__,
            placeholder="Or click a cell",
            **session.bind("source"),
        )
        session.show_page_link("source-sets", "Its source sets", sets="target")


def _format_interval(row: dict, name: str, format_spec: str) -> str:
    low, high = row[f"{name}_low"], row[f"{name}_high"]
    return "" if math.isnan(low) else f" ({low:{format_spec}} to {high:{format_spec}})"
