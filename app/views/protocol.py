"""Protocol: which runs to scan for each participant's activation maps."""

import streamlit as st

from taskonomy_core.planning.plan import compute_plan, require_plan
from taskonomy_core.planning.request import PlanRequest
from taskonomy_core.planning.wording import (
    RECOVERY_DEFINITION,
    describe_caveats,
    describe_lost_maps,
    describe_plan,
    describe_ties,
    tabulate_alternatives,
    tabulate_maps,
)
from taskonomy_core.plotting import forest, recovery_curve
from taskonomy_core.plotting.map_recovery import compute_map_recovery

from ..session import Session
from ..widgets import escape_markdown, show_answer, show_chart, show_choice, show_errors, show_figure, show_numbers
from .protocol_controls import show_controls

PANELS = {
    "maps": "Maps",
    "chart": "Chart of the maps",
    "ties": "Near ties",
    "policies": "Other methods",
    "tasks": "Which task predicts which",
}
FIGURES = {"policies": "protocols", "tasks": "task-transfer"}


def show_page(session: Session) -> None:
    study = session.study
    request = session.view.get_request(study)
    answer_container = st.container(key="fixed-height-answer")
    figure_column, controls_column = st.columns([2, 1], gap="medium")
    with controls_column:
        show_controls(session, request)
    with answer_container:
        plan = compute_plan(study, request)
        show_answer(describe_plan(study, request, plan))
    figure_column.markdown(escape_markdown(f"{describe_lost_maps(plan)} {describe_caveats(study, plan)}"))
    if plan.status == "unmeasurable":
        return
    with figure_column, show_errors():
        curve = recovery_curve.compute_recovery_curve(study, request)
        show_chart(recovery_curve.draw_plotly(study, curve), "recovery-curve", f"{curve.answer} {curve.caption}")
    if plan.recovery is not None:
        show_choice(session, "Details", "protocol_panel", PANELS, label_visibility="collapsed")
        with show_errors():
            _show_details(session, request)


def _show_details(session: Session, request: PlanRequest) -> None:
    study, panel = session.study, session.view.protocol_panel
    plan = require_plan(study, request)
    if panel in FIGURES:
        show_figure(session, FIGURES[panel])
    elif panel == "chart":
        maps = compute_map_recovery(study, request)
        show_chart(forest.draw_plotly(study, maps), "recovery", maps.caption)
        show_numbers(study, maps.table, "recovery")
    elif panel == "maps":
        st.dataframe(tabulate_maps(plan), hide_index=True)
        st.caption(f"{RECOVERY_DEFINITION} The plain GLM estimate averages all measured runs of the map's own task.")
    elif plan.alternatives:
        show_answer(describe_ties(study, plan), key="-ties")
        st.dataframe(tabulate_alternatives(study, plan), hide_index=True)
        st.caption("A near tie is less than one point behind in held-out subjects, or its interval reaches 0.")
    else:
        st.caption(
            "A protocol of your own has no ranking." if request.runs else "No other protocol fills these minutes."
        )
