"""Choosing the study, from those on disk or a table that the user uploads."""

from collections.abc import Callable
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator
from streamlit.runtime.uploaded_file_manager import UploadedFile

from taskonomy_core import load_study
from taskonomy_core.errors import TaskonomyError
from taskonomy_core.study import Study
from taskonomy_core.study.store import get_modification_stamp
from taskonomy_core.tables import AmbiguousTableError, import_table

from .tab import UPLOAD, Tab
from .widgets import escape_markdown, format_message

QUESTIONS = {
    "values": (
        "What are the numbers in {}?",
        {"distance": "Distances: lower is better", "affinity": "Affinities: higher is better"},
    ),
    "rows": ("What are the rows of {}?", {"targets": "Targets", "sources": "Sources"}),
}


def apply_picker(tab: Tab) -> None:
    """Compares values in place of using callbacks, which are lost when the next click interrupts their run."""
    tab.study_name = st.session_state.get(_get_picker_key(tab), tab.study_name)
    upload = st.session_state.get("upload")
    if isinstance(upload, UploadedFile) and upload != tab.upload:
        tab.open_upload(upload)


def show_picker(tab: Tab) -> DeltaGenerator:
    """Returns the placeholder for the study's title."""
    # The open study is the widget's default, so a browser that has not loaded the widget yet cannot report another.
    st.selectbox("Study", tab.study_names, tab.study_names.index(tab.study_name), key=_get_picker_key(tab))
    title = st.empty()
    st.expander("Open your own table").file_uploader(
        "CSV, TSV, Parquet or xlsx, with the columns target, sources and distance, or a matrix", key="upload"
    )
    return title


def _get_picker_key(tab: Tab) -> str:
    return f"study {tab.picker_revision}"


def open_study(tab: Tab, paths: dict[str, Path], name: str) -> Study:
    """For a table, also show in the current container how it was read, and ask whatever it leaves open."""
    if name == UPLOAD and (upload := tab.upload):
        load = partial(_load_upload, upload.file_id, upload.name, upload.getvalue())
        return _open_with_answers(upload.file_id, upload.name, load)
    stamp = get_modification_stamp(paths[name])
    return _open_with_answers(f"{name} {hash(stamp)}", name, partial(_load_file, paths[name], stamp))


def _open_with_answers(key: str, file_name: str, load: Callable[..., Study]) -> Study:
    """`key` identifies the file's content, so that the answers about one version never apply to another."""
    # Streamlit drops a widget's state in any run that does not show it.
    answers: dict[str, str] = st.session_state.setdefault("answers", {}).setdefault(key, {})

    def ask(option: str, selected: str | None) -> None:
        question, choices = QUESTIONS[option]
        widget_key = f"{option} of {key}"
        st.session_state[widget_key] = selected
        st.radio(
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
        raise TaskonomyError(f"This table can be read in two ways. {question}") from error
    if study.notes and (reading := study.manifest.table_reading):
        for option in QUESTIONS:
            if value := getattr(reading, option):
                ask(option, value)
        st.caption(format_message(" ".join(study.notes)))
    return study


@st.cache_resource(max_entries=16, show_spinner="Opening the study")
def _load_file(path: Path, stamp: object, **answers: Any) -> Study:
    """`stamp` is only part of the cache key: a rewritten study is read again."""
    return load_study(path, **answers)


@st.cache_resource(max_entries=1, show_spinner="Reading the table", scope="session")
def _load_upload(file_id: str, name: str, _content: bytes, **answers: Any) -> Study:
    return import_table(BytesIO(_content), name, **answers)
