"""Compare: the open study against another split, preset, atlas or site."""

import streamlit as st

from taskonomy_core.plotting import scatter
from taskonomy_core.plotting.comparison import compute_comparison

from ..session import Session
from ..widgets import show_answer, show_chart, show_errors, show_table


def show_page(session: Session) -> None:
    results = st.container()
    other_names = session.list_other_names()
    name = session.get_other_name() or other_names[0]
    st.selectbox("Compare with", other_names, width=320, **session.bind("compare_with", name))
    table_reading_container = st.container()
    st.caption("To add studies of your own, give them all to the command `taskonomy dashboard`.")
    with results, show_errors():
        with table_reading_container:
            other = session.open_study(name)
        with st.spinner("Computing"):
            data = compute_comparison(session.study, other)
        show_answer(data.answer)
        show_chart(scatter.draw_plotly(session.study, data), "comparison", data.caption)
        show_table(session.study, data.table)
