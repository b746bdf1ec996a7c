"""The frame around every page: navigation, the study picker, provenance and the link."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import streamlit as st

from taskonomy_core.errors import TaskonomyError

from .session import Session
from .studies import list_studies
from .study_picker import select_study
from .views import affinity, allocation, claims, compare, export, home, protocol, representations, source_sets, trust
from .widgets import format_message, show_errors

PAGES: dict[str, tuple[str, str, Callable[[Session], None]]] = {
    "home": ("Home", ":material/home:", home.show_page),
    "protocol": ("Protocol", ":material/schedule:", protocol.show_page),
    "affinity": ("Affinity", ":material/grid_on:", affinity.show_page),
    "source-sets": ("Source sets", ":material/join:", source_sets.show_page),
    "allocation": ("Allocation", ":material/hub:", allocation.show_page),
    "representations": ("Representations", ":material/neurology:", representations.show_page),
    "trust": ("Trust", ":material/verified:", trust.show_page),
    "claims": ("Claims", ":material/fact_check:", claims.show_page),
    "compare": ("Compare", ":material/compare_arrows:", compare.show_page),
    "export": ("Export", ":material/download:", export.show_page),
}


def run(given_studies: list[str]) -> None:
    # A Material icon here would be fetched from Google's servers.
    st.set_page_config("Cognitive Taskonomy", "🧠", layout="wide", initial_sidebar_state=250)
    st.container(key="setup", height=1, border=False).html(
        Path(__file__).with_name("page.html"), unsafe_allow_javascript=True
    )
    session = Session()
    session.pages = {
        path: st.Page(
            partial(_show_page, title, show_page, session),
            title=title,
            icon=icon,
            url_path=path,
            default=path == "home",
        )
        for path, (title, icon, show_page) in PAGES.items()
    }
    page = st.navigation(list(session.pages.values()))
    link = session.pop_incoming_link()
    try:
        select_study(session, list_studies(given_studies), link)
    except TaskonomyError as error:
        st.error(format_message(str(error)), icon=":material/error:")
        return
    session.apply_link(link)
    page.run()
    session.write_link()


def _show_page(title: str, show_page: Callable[[Session], None], session: Session) -> None:
    manifest = session.study.manifest
    with st.container(horizontal=True, vertical_alignment="bottom", horizontal_alignment="distribute"):
        st.header("Cognitive Taskonomy" if title == "Home" else title, anchor=False, width="content")
        generated = manifest.provenance in ("surrogate", "simulated")
        st.badge(manifest.provenance_note, color="orange" if generated else "blue")
    # One container whatever it holds, so that a message does not shift the page and redraw its figures.
    with st.container():
        for message in session.pop_messages():
            st.warning(format_message(message), icon=":material/link_off:")
    with show_errors():
        show_page(session)
