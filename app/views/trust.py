"""Trust: replication in other subjects, the baselines, agreement between repeats, and the controls."""

import streamlit as st

from taskonomy_core.plotting.replication import describe_half_allocations
from taskonomy_core.statistics.replication import has_halves, solve_in_halves

from ..session import Session
from ..widgets import show_answer, show_errors, show_figure, show_numbers


def show_page(session: Session) -> None:
    study, view = session.study, session.view
    st.subheader("Do reconstruction affinities predict transfer between maps?", anchor=False)
    with show_errors():
        show_figure(session, "map-transfer")
    st.subheader(f"Do the affinities replicate in other {study.split_by}s?", anchor=False)
    with show_errors():
        show_figure(session, "replication")
    if has_halves(study):
        st.subheader("Do the chosen states replicate?", anchor=False)
        with show_errors():
            show_answer(describe_half_allocations(study, view.scenario), key="-half-allocations")
            show_numbers(study, solve_in_halves(study, view.scenario), "half-allocations")
            session.show_page_link("allocation", "Change the budget")
    for title, name in (
        ("Do the gold models beat simple baselines?", "baselines"),
        ("Do the repeats agree?", "reliability"),
        ("Do real sources beat the controls?", "controls"),
    ):
        st.subheader(title, anchor=False)
        with show_errors():
            show_figure(session, name)
