"""Building the bundle with a progress bar, and offering it for download.

The page's own run builds it: Streamlit's deferred download shows no progress, and fails silently after 180 s.
"""

import logging
from typing import Any, NamedTuple

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from taskonomy_core.errors import TaskonomyError
from taskonomy_core.study import Study
lazy from taskonomy_core.reporting.archive import build_bundle

from ..widgets import format_message

BUNDLE_KEY, IS_BUILDING_KEY, RETRY_KEY = "bundle", "is building", "retry build"
INTERRUPTED_MESSAGE = "The last build was interrupted by another click. Build the bundle again."


class BundleInputs(NamedTuple):
    """Studies compare by identity, so one that was rewritten on disk or uploaded again is another input."""

    study: Study
    other: Study | None
    options: dict[str, Any]


def show_bundle_button(placeholder: DeltaGenerator, inputs: BundleInputs) -> bool:
    """Offer the tab's bundle if it was built from `inputs`, else a new build. Returns whether one is requested."""
    was_interrupted = st.session_state.pop(IS_BUILDING_KEY, False)
    built_inputs, content = st.session_state.get(BUNDLE_KEY, (None, b""))
    if built_inputs == inputs:
        _show_download_button(placeholder, content)
        return False
    with placeholder.container():
        is_requested = st.button("Build the bundle", type="primary", icon=":material/folder_zip:")
        is_requested |= st.session_state.get(RETRY_KEY, False)
        if was_interrupted and not is_requested:
            st.warning(INTERRUPTED_MESSAGE, icon=":material/warning:")
    return is_requested


def build_with_progress(placeholder: DeltaGenerator, inputs: BundleInputs) -> None:
    """Replace the button in `placeholder` with a progress bar, and that with the download or the error."""

    def show_progress(share: float, text: str) -> None:
        placeholder.progress(share, format_message(text))

    st.session_state[IS_BUILDING_KEY] = True
    show_progress(0.0, "Starting")
    try:
        content = build_bundle(inputs.study, inputs.other, on_progress=show_progress, **inputs.options).content
    except Exception as error:  # Streamlit interrupts a run with a BaseException, which leaves IS_BUILDING_KEY set
        reason = str(error)
        if not isinstance(error, TaskonomyError):
            logging.getLogger(__name__).exception("build_bundle failed")
            reason = f"{type(error).__name__}: {error}"
        with placeholder.container():
            st.error(format_message(f"The bundle could not be built. {reason}"), icon=":material/error:")
            st.button("Try again", key=RETRY_KEY)
    else:
        st.session_state[BUNDLE_KEY] = (inputs, content)
        _show_download_button(placeholder, content)
    del st.session_state[IS_BUILDING_KEY]


def _show_download_button(placeholder: DeltaGenerator, content: bytes) -> None:
    placeholder.download_button(
        f"Download the bundle ({len(content) / 1e6:.1f} MB)",
        content,
        "taskonomy-bundle.zip",
        "application/zip",
        on_click="ignore",
        type="primary",
        icon=":material/download:",
    )
