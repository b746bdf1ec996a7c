"""Choosing the study, from those on disk or a table that the user uploads."""

from collections.abc import Callable
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import streamlit as st

from taskonomy_core import load_study
from taskonomy_core.errors import TaskonomyError
from taskonomy_core.study import Study
from taskonomy_core.study.store import get_modification_stamp
from taskonomy_core.tables import AmbiguousTableError, import_table

from .session import Link, Session
from .widgets import escape_markdown

UPLOAD = "your upload"
QUESTIONS = {
    "values": (
        "What are the numbers in {}?",
        {"distance": "Distances: lower is better", "affinity": "Affinities: higher is better"},
    ),
    "rows": ("What are the rows of {}?", {"targets": "Targets", "sources": "Sources"}),
}


def select_study(session: Session, available: dict[str, Path], link: Link | None) -> None:
    state = st.session_state
    session.available = {name: partial(_open_file, name, path) for name, path in available.items()}
    names = [*available, *([UPLOAD] if state.get("upload") else [])]
    if link:
        state["study"] = link.get("study", names)[0]
        if state["study"] not in names:
            session.add_message(
                f"The link's study, {state['study'][:80]}, is not open here. Showing {names[0]} instead."
            )
    if state.get("study") not in names:
        state["study"] = names[0]
    with st.sidebar:
        name = st.selectbox("Study", names, key="study")
        title = st.empty()
        with st.expander("Open your own table"):
            st.file_uploader(
                "CSV, TSV, Parquet or xlsx, with the columns target, sources and distance, or a matrix",
                key="upload",
                on_change=lambda: state.update(study=UPLOAD),
            )
    if name == UPLOAD:
        upload, key = state["upload"], state["upload"].file_id
        study = _open_with_answers(key, upload.name, partial(_load_upload, key, upload.name, upload.getvalue()), True)
    else:
        study, key = _open_file(name, available[name], correctable=True), name
    title.caption(escape_markdown(study.manifest.title))
    session.study, session.study_name, session.study_key = study, name, key


def _open_file(name: str, path: Path, correctable: bool = False) -> Study:
    return _open_with_answers(name, name, partial(_load_file, path, get_modification_stamp(path)), correctable)


def _open_with_answers(key: str, file_name: str, load: Callable[..., Study], correctable: bool) -> Study:
    """Ask the user whatever the table leaves open. With `correctable`, also offer to change what was inferred."""
    # Streamlit drops a widget's state in any run that does not show it.
    answers: dict[str, str] = st.session_state.setdefault("answers", {}).setdefault(key, {})

    def ask(option: str, selected: str | None) -> None:
        question, choices = QUESTIONS[option]
        widget_key = f"{option} of {key}"
        st.session_state[widget_key] = selected
        st.sidebar.radio(
            question.format(escape_markdown(file_name)),
            choices,
            None,
            choices.__getitem__,
            key=widget_key,
            on_change=lambda: answers.update({option: st.session_state[widget_key]}),
        )

    try:
        study = load(**answers)
    except TaskonomyError as error:
        missing = {error.option: None} if isinstance(error, AmbiguousTableError) else {}
        for option, answer in (answers | missing).items():
            ask(option, answer)
        if not isinstance(error, AmbiguousTableError):
            raise
        question = QUESTIONS[error.option][0].format(file_name)
        raise TaskonomyError(f"This table can be read in two ways. In the sidebar: {question}") from error
    if correctable and study.notes and (reading := study.manifest.table_reading):
        for option in QUESTIONS:
            if value := getattr(reading, option):
                ask(option, value)
        st.sidebar.caption(escape_markdown(study.notes[0]))
    return study


@st.cache_resource(max_entries=16, show_spinner="Opening the study")
def _load_file(path: Path, stamp: object, **answers: Any) -> Study:
    """`stamp` is only part of the cache key: a rewritten study is read again."""
    return load_study(path, **answers)


@st.cache_resource(max_entries=1, show_spinner="Reading the table", scope="session")
def _load_upload(file_id: str, name: str, _content: bytes, **answers: Any) -> Study:
    return import_table(BytesIO(_content), name, **answers)
