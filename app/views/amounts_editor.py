"""A table in which the user types weights, costs or minutes."""

import math

import pandas as pd
import streamlit as st

from taskonomy_core.allocation.scenario import MAX_AMOUNT
from taskonomy_core.errors import TaskonomyError
from taskonomy_core.text import parse_numbers

from ..session import Session

TITLES = {"weights": "Weight", "costs": "Cost", "task_minutes": "Minutes"}
TITLES |= {"map_weights": "Weight", "run_minutes": "Minutes", "runs": "Runs"}


def show_amounts_editor(
    session: Session, title: str, labels: dict[str, str], defaults: dict[str, dict[str, float]]
) -> None:
    """`defaults` has a column for each of the view's fields; the view holds only the values that differ from them.

    The editor keeps its key and its data while the user types, since a new one loses the focus and the scroll
    position. The cells are text, because a number column drops a decimal comma silently.
    """
    state, state_key, keys = st.session_state, f"{list(defaults)} editor of {session.study_key}", list(labels)

    def get_amounts() -> dict[str, dict[str, float]]:
        return {name: getattr(session.view, name) for name in defaults}

    editor = state.get(state_key, {"revision": 0})
    if editor.get("key") not in state or (editor["amounts"], editor["defaults"]) != (get_amounts(), defaults):
        columns = {name: {**defaults[name], **amounts} for name, amounts in get_amounts().items()}
        cells = {
            name: [f"{values[key]:g}" if key in values else "" for key in keys] for name, values in columns.items()
        }
        revision = editor["revision"] + 1
        editor = state[state_key] = {
            "revision": revision,
            "key": f"{state_key} {revision}",
            "table": pd.DataFrame({title: list(labels.values()), **cells}),
            "initial": get_amounts(),
            "amounts": get_amounts(),
            "defaults": defaults,
        }

    def apply_edits() -> None:
        amounts = {name: dict(values) for name, values in editor["initial"].items()}
        for row, edits in state[editor["key"]]["edited_rows"].items():
            for name, text in edits.items():
                key = keys[int(row)]
                try:
                    (amount,) = parse_numbers([(int(row) + 1, (text or "").strip())], TITLES[name], "a number")
                    if amount < 0 or amount > MAX_AMOUNT:
                        raise TaskonomyError(f"It must be from 0 to {MAX_AMOUNT:g}.")
                except TaskonomyError as error:
                    session.add_message(f"{text} for {labels[key]} was not used. {error}")
                    continue
                amounts[name][key] = amount
                if math.isnan(amount) or amount == defaults[name].get(key):
                    del amounts[name][key]
        session.choose(**amounts)
        editor["amounts"] = get_amounts()

    st.data_editor(
        editor["table"],
        hide_index=True,
        height=250,
        disabled=[title],
        column_config={name: st.column_config.TextColumn(TITLES[name], alignment="right") for name in defaults},
        key=editor["key"],
        on_change=apply_edits,
    )
