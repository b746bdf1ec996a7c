"""Allocation: the training data of reconstruction models, within a number of states (Fig. 4) or of minutes."""

from contextlib import suppress

import streamlit as st

from taskonomy_core.allocation import Allocation
from taskonomy_core.allocation.sweeps import solve_cached
from taskonomy_core.allocation.wording import (
    describe_allocation,
    describe_change,
    get_objective_name,
    tabulate_alternatives,
    tabulate_roles,
)
from taskonomy_core.errors import UnavailableError
from taskonomy_core.plotting import allocation_graph, forest
from taskonomy_core.plotting.extra_errors import compute_extra_errors_figure
from taskonomy_core.statistics.extra_error import describe_training_data
from taskonomy_core.statistics.map_recovery import compute_map_recovery

from ..session import Session
from ..widgets import escape_markdown, show_answer, show_chart, show_choice, show_errors, show_figure, show_table
from .allocation_controls import show_controls

NEXT_BEST = 5
PANELS = {
    "assignments": "Assignments",
    "next-best": "Next best",
    "stability": "How sure is it?",
    "budgets": "Budgets and policies",
    "grid": "Grid",
    "frequency": "Who gets chosen",
}
SWEEPS = {"stability": "stability", "budgets": "policies", "grid": "fig4a", "frequency": "fig4c"}


def show_page(session: Session) -> None:
    study, view = session.study, session.view
    answer_container = st.container(key="fixed-height-answer")
    figure_column, controls_column = st.columns([2, 1], gap="medium")
    with controls_column:
        show_controls(session)
    scenario = view.scenario
    allocation = solve_cached(study, scenario)
    with answer_container:
        show_answer(
            (describe_training_data if scenario.in_minutes else describe_allocation)(study, scenario, allocation)
        )
    if allocation.status != "infeasible":
        with figure_column:
            if scenario.in_minutes and (recovery := compute_map_recovery(study, allocation)):
                st.markdown(escape_markdown(f"{recovery.text} To plan for these maps, use the Protocol page."))
            _show_solution(session)
        controls_column.caption(escape_markdown(_describe_last_change(session, allocation)))
    elif (limit := allocation.smallest_budget) is not None:
        name, label = ("minutes", f"{limit:g} minutes") if scenario.in_minutes else ("budget", f"a budget of {limit:g}")
        figure_column.button(f"Use {label}", type="primary", on_click=lambda: session.choose(**{name: limit}))

    show_choice(session, "Details", "panel", PANELS, label_visibility="collapsed")
    with show_errors():
        _show_details(session, allocation)


def _show_solution(session: Session) -> None:
    """With minutes, the extra errors where there are any, else the graph."""
    study, scenario = session.study, session.view.scenario
    if scenario.in_minutes:
        with suppress(UnavailableError):
            errors = compute_extra_errors_figure(study, scenario)
            return show_chart(forest.draw_plotly(study, errors), "extra-errors", errors.caption)
    graph = allocation_graph.compute_allocation_graph(study, scenario)
    show_chart(allocation_graph.draw_plotly(study, graph), "fig4b", graph.caption)


def _describe_last_change(session: Session, allocation: Allocation) -> str:
    key = f"allocations of {session.study_key}"
    current = (allocation, get_objective_name(session.view.scenario))
    study, previous, latest = st.session_state.get(key, (None, None, None))
    if study is not session.study:
        previous = None
    elif current != latest:
        previous = latest
    st.session_state[key] = (session.study, previous, current)
    if not previous:
        return ""
    objective_name = current[1] if previous[1] == current[1] else None
    return describe_change(study, previous[0], allocation, objective_name, session.view.scenario)


def _show_details(session: Session, allocation: Allocation) -> None:
    study, view = session.study, session.view
    if view.panel == "budgets" and view.minutes is not None:
        show_figure(session, "minutes")
    elif view.panel in SWEEPS:
        show_figure(session, SWEEPS[view.panel])
    elif allocation.status == "infeasible":
        st.caption("Nothing to list until there is a solution.")
    elif view.panel == "assignments":
        show_table(study, tabulate_roles(study, allocation))
    else:
        show_table(study, tabulate_alternatives(study, view.scenario, NEXT_BEST))
        st.caption(
            f"The gap is how much more {get_objective_name(view.scenario)} a choice costs. A small "
            "gap means a near tie."
        )
