"""The controls of the Allocation page."""

import math
from contextlib import suppress

import streamlit as st

from taskonomy_core.allocation.scenario import get_task_minutes
from taskonomy_core.allocation.sweeps import compute_total_cost
from taskonomy_core.allocation.wording import get_item_noun
from taskonomy_core.errors import UnavailableError

from ..session import Session
from ..widgets import open_expander, select_states
from .amounts_editor import show_amounts_editor

UNITS = {"states": "States", "minutes": "Minutes"}


def show_controls(session: Session) -> None:
    study, view = session.study, session.view
    _select_unit(session)
    if view.minutes is None:
        _show_budget_slider(session)
    else:
        _show_minutes_controls(session, view.minutes)
    if study.largest_set > 1:
        st.slider("Sources for one target, at most", 1, study.largest_set, **session.bind("max_sources"))
        st.toggle("Exactly that many", **session.bind("exact"))

    label = f"Force {get_item_noun(study, view.scenario)} in or out"
    if expander := open_expander(label, bool(view.require or view.exclude or view.source_only)):
        with expander:
            _select_items(session, "Always supervise", "require")
            _select_items(session, "Never supervise", "exclude")
            select_states(session, "Source only", "source_only", help="May be supervised, but need not be reached.")
    if expander := open_expander("Weights and costs", bool(view.weights or view.costs)):
        with expander:
            costs = view.scenario.replace(costs={}).get_costs(study) if _has_costs(session) else {}
            defaults = {"weights": dict.fromkeys(study.state_names, 1.0), "costs": costs}
            show_amounts_editor(session, "State", study.labels, defaults)
            st.caption(
                "A weight says how much a target matters. A cost is what it takes from the budget or the minutes."
            )


def _select_items(session: Session, label: str, name: str) -> None:
    """A picker of what is chosen: tasks or states. The view's field `name` holds states in both cases."""
    study, view = session.study, session.view
    if not view.scenario.chooses_tasks(study):
        return select_states(session, label, name)
    key = f"{name} tasks of {session.study_key}"
    st.session_state[key] = list(dict.fromkeys(study.tasks[state] for state in getattr(view, name)))

    def choose_states() -> None:
        session.choose(**{name: [state for state, task in study.tasks.items() if task in st.session_state[key]]})

    st.multiselect(
        label,
        study.task_labels,
        format_func=study.task_labels.__getitem__,
        placeholder="None",
        key=key,
        on_change=choose_states,
    )


def _has_costs(session: Session) -> bool:
    view = session.view
    return (
        view.minutes is None
        or set(session.study.task_labels) <= (get_task_minutes(session.study) | view.task_minutes).keys()
    )


def _get_unit(session: Session) -> str:
    return "states" if session.view.minutes is None else "minutes"


def _select_unit(session: Session) -> None:
    key = f"unit of {session.study_key}"

    def switch_unit() -> None:
        # A cost in one unit means nothing in the other, so each unit keeps its own.
        costs_by_unit = st.session_state.setdefault(f"costs by unit of {session.study_key}", {})
        costs_by_unit[_get_unit(session)] = session.view.costs
        minutes = None
        if st.session_state[key] == "minutes":
            minutes = 0.0
            with suppress(UnavailableError):
                minutes = session.view.get_minutes_scenario(session.study).budget
        session.choose(minutes=minutes, costs=costs_by_unit.get(st.session_state[key], {}))

    st.session_state[key] = _get_unit(session)
    st.segmented_control(
        "Budget in", UNITS, format_func=UNITS.__getitem__, required=True, key=key, on_change=switch_unit
    )


def _show_budget_slider(session: Session) -> None:
    view = session.view
    maximum = max(compute_total_cost(session.study, view.scenario), view.budget, 1.0)
    if all(amount.is_integer() for amount in (view.budget, *view.costs.values())):
        label = "Budget (total cost)" if view.costs else "Budget (supervised states)"
        st.slider(label, 0, int(maximum), **session.bind("budget", int(view.budget)))
    else:
        step = 10.0 ** (math.floor(math.log10(maximum)) - 2)
        st.slider(
            "Budget (total cost)",
            0.0,
            math.ceil(maximum / step) * step,
            step=step,
            format="%g",
            **session.bind("budget"),
        )


def _show_minutes_controls(session: Session, minutes: float) -> None:
    study, view, has_costs = session.study, session.view, _has_costs(session)
    if has_costs:
        maximum = math.ceil(max(compute_total_cost(study, view.scenario), minutes, 1))
        st.slider(
            "Minutes per subject",
            0.0,
            float(maximum),
            step=1.0 if maximum > 20 else 0.1,
            format="%g",
            **session.bind("minutes"),
        )
        item_kind = "tasks" if view.scenario.chooses_tasks(study) else "states"
        options = {"tasks": "Whole tasks", "states": "Single states"}
        st.segmented_control(
            "Choose", options, format_func=options.__getitem__, required=True, **session.bind("choose", item_kind)
        )
    if expander := open_expander("Minutes of each task", bool(view.task_minutes) or not has_costs):
        with expander:
            show_amounts_editor(session, "Task", study.task_labels, {"task_minutes": get_task_minutes(study)})
