"""The controls of the Protocol page."""

import math

import streamlit as st

from taskonomy_core.errors import TaskonomyError
from taskonomy_core.planning.battery import Battery, load_battery
from taskonomy_core.planning.contrasts import parse_contrasts
from taskonomy_core.planning.plan import compute_plan
from taskonomy_core.planning.request import MAX_RUNS, PlanRequest
from taskonomy_core.planning.space import create_space

from ..session import Session
from ..widgets import open_expander
from .amounts_editor import show_amounts_editor

MODES = {"plan": "Best protocol", "score": "My own"}
MIN_SLIDER_MAXIMUM = 4  # of the slider of runs


def show_controls(session: Session, request: PlanRequest) -> None:
    battery, view = load_battery(session.study), session.view
    _select_mode(session, battery, request)
    if request.runs:
        show_amounts_editor(session, "Task", battery.task_labels, {"runs": dict.fromkeys(battery.tasks, 0)})
    else:
        _show_limits(session, battery, request)
    _select_contrasts(session, battery)
    if not request.runs and (
        expander := open_expander("Force tasks in or out", bool(request.require or request.exclude))
    ):
        with expander:
            for label, name, tasks in (
                ("Always scan", "require_tasks", request.require),
                ("Never scan", "exclude_tasks", request.exclude),
            ):
                st.multiselect(
                    label,
                    battery.tasks,
                    format_func=battery.task_labels.__getitem__,
                    placeholder="None",
                    **session.bind(name, tasks),
                )
    if expander := open_expander("Weights of the maps", bool(view.map_weights)):
        with expander:
            labels = {contrast.name: contrast.label for contrast in parse_contrasts(battery.summary, view.contrasts)}
            show_amounts_editor(session, "Map", labels, {"map_weights": dict.fromkeys(labels, 1.0)})
    if expander := open_expander("Minutes of one run", bool(view.run_minutes)):
        with expander:
            measured_minutes = {name: task.run_minutes for name, task in battery.summary.tasks.items()}
            show_amounts_editor(session, "Task", battery.task_labels, {"run_minutes": measured_minutes})


def _select_mode(session: Session, battery: Battery, request: PlanRequest) -> None:
    """The user's own protocol starts from the planned one."""
    key = f"protocol mode of {session.study_key}"

    def switch_mode() -> None:
        planned_runs = compute_plan(session.study, request).runs or battery.format_protocol(battery.measured_protocol)
        session.choose(runs=planned_runs if st.session_state[key] == "score" else {})

    st.session_state[key] = "score" if request.runs else "plan"
    st.segmented_control(
        "Protocol", MODES, format_func=MODES.__getitem__, required=True, key=key, on_change=switch_mode
    )


def _show_limits(session: Session, battery: Battery, request: PlanRequest) -> None:
    minutes = request.minutes or 0.0
    space = create_space(battery, request.replace(exclude=()), minutes)
    maximum = float(math.ceil(max(space.upper @ space.run_minutes, minutes, 1)))
    step = 1.0 if maximum > 20 else 0.1
    st.slider("Minutes per participant", 0.0, maximum, step=step, format="%g", **session.bind("scan_minutes", minutes))
    run_count = int(space.upper.max())
    slider_maximum = min(max(MIN_SLIDER_MAXIMUM, 2 * int(battery.measured_protocol.max()), run_count), MAX_RUNS)
    st.slider("Runs of one task, at most", 1, slider_maximum, **session.bind("max_runs", run_count))


def _select_contrasts(session: Session, battery: Battery) -> None:
    summary, key = battery.summary, session.bind("contrasts")["key"]
    labels = {name: name for name in summary.contrasts} | {state.name: state.label for state in summary.states}

    def choose_contrasts() -> None:
        """Removing a contrast removes its weight."""
        texts = st.session_state[key]
        try:
            names = {contrast.name for contrast in parse_contrasts(summary, texts)}
        except TaskonomyError as error:
            return session.add_message(str(error))
        weights = {name: weight for name, weight in session.view.map_weights.items() if name in names}
        session.choose(contrasts=texts, map_weights=weights)

    st.multiselect(
        "Maps that matter",
        dict.fromkeys([*labels, *session.view.contrasts]),
        format_func=lambda name: labels.get(name, name),
        placeholder="All states",
        accept_new_options=True,
        wrap=True,
        help="Choose states or stored contrasts, or type your own, such as name=A - (B + C) / 2.",
        key=key,
        on_change=choose_contrasts,
    )
