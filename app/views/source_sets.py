"""Source sets: which combinations help a target (Fig. 3B), with a drill-down."""

import streamlit as st

from taskonomy_core.plotting import set_profiles, target_subsets

from ..session import Session
from ..widgets import (
    scroll_to_top,
    select_target,
    show_answer,
    show_chart,
    show_choice,
    show_errors,
    show_figure,
    show_noise_toggle,
    show_numbers,
    show_table,
)

PANELS = {"profiles": "All targets", "target": "One target in detail"}


def show_page(session: Session) -> None:
    show_choice(session, "Show", "sets", PANELS, label_visibility="collapsed")
    with show_errors():
        (_show_profiles if session.view.sets == "profiles" else _show_target)(session)


def _show_profiles(session: Session) -> None:
    profiles = set_profiles.compute_set_profiles(session.study, session.view.mark_noise)
    show_answer(profiles.answer)
    st.caption("Compare cells along a row only: columns are not shared between targets. Click a row for its details.")
    show_chart(
        set_profiles.draw_plotly(session.study, profiles),
        "fig3b",
        profiles.caption,
        on_click=lambda point: session.choose(target=profiles.targets[point["y"]], sets="target"),
    )
    show_noise_toggle(session)
    show_numbers(session.study, profiles.table, "fig3b")


def _show_target(session: Session) -> None:
    study = session.study
    subsets = target_subsets.compute_target_subsets(study, session.view.target)
    show_answer(subsets.answer)
    scroll_to_top()
    show_chart(target_subsets.draw_plotly(study, subsets), "upset", subsets.caption)
    select_target(session)
    if (subsets.table["size"] > 1).any():
        st.subheader("What each source adds", anchor=False)
        with show_errors():
            show_figure(session, "contributions")
        st.subheader("Measured against predicted", anchor=False)
        with show_errors():
            show_figure(session, "predictions")
    show_table(study, subsets.table.drop(columns="target"))
    st.caption(
        "A size with only one set, such as the whole pool of the target's best single sources, has a distance but no "
        "affinity: there is nothing to compare it with."
    )
