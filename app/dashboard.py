"""The frame around every page: navigation, the study picker, provenance and the link."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import streamlit as st
from streamlit.navigation.page import StreamlitPage

from taskonomy_core.errors import TaskonomyError
from taskonomy_core.tables import AmbiguousTableError

from .session import Session
from .studies import list_studies
from .study_picker import apply_picker, open_study, show_picker
from .tab import Tab, get_tab, is_history_navigation, read_url
from .views import affinity, allocation, claims, compare, export, home, protocol, representations, source_sets, trust
from .widgets import escape_markdown, format_message, show_errors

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
PAGES_WITHOUT_TRANSFERS = ("home", "protocol", "export")
"""The pages that have something to show for a study with activation tables only."""


def run(given_studies: list[str]) -> None:
    # A Material icon here would be fetched from Google's servers.
    st.set_page_config("Cognitive Taskonomy", "🧠", layout="wide", initial_sidebar_state=250)
    st.container(key="script-setup", height=1, border=False).html(
        Path(__file__).with_name("page.html"), unsafe_allow_javascript=True
    )
    paths = list_studies(given_studies)
    tab = get_tab(list(paths))

    def show_page(path: str) -> None:
        _show_page(path, session)

    pages = {
        path: st.Page(partial(show_page, path), title=title, icon=icon, url_path=path, default=path == "home")
        for path, (title, icon, _) in PAGES.items()
    }
    page = _select_page(tab, list(pages.values()))
    try:
        with st.sidebar:
            title = show_picker(tab)
            session = Session(tab, pages, partial(open_study, tab, paths))
    except TaskonomyError as error:
        hint = " Answer in the sidebar." if isinstance(error.__cause__, AmbiguousTableError) else ""
        st.error(format_message(f"{error}{hint}"), icon=":material/error:")
        tab.write_url()
        return
    tab.write_url()
    title.caption(escape_markdown(session.study.manifest.title))
    page.run()


def _select_page(tab: Tab, pages: list[StreamlitPage]) -> StreamlitPage:
    """Update `tab` from the picker or from the URL, whichever the user changed."""
    apply_picker(tab)
    link = read_url()
    if has_navigated := tab.page_path is None or is_history_navigation():
        tab.open_link(link)
    elif not link:
        # The menu empties the URL parameters. Restored before `st.navigation`, they join the new page's history entry.
        tab.write_url()
    page = st.navigation(pages)
    if link and not has_navigated and page.url_path != tab.page_path:  # a link within a page
        tab.open_link(link)
    tab.page_path = page.url_path
    return page


def _show_page(path: str, session: Session) -> None:
    title, _, show_page = PAGES[path]
    manifest = session.study.manifest
    with st.container(horizontal=True, vertical_alignment="bottom", horizontal_alignment="distribute"):
        st.header("Cognitive Taskonomy" if title == "Home" else title, anchor=False, width="content")
        has_caveat = manifest.provenance in ("surrogate", "simulated") or manifest.design_note
        with st.container(key="provenance", width="content"):
            st.badge(manifest.provenance_note, color="orange" if has_caveat else "blue")
    # One container whatever it holds, so that a message does not shift the page and redraw its figures.
    with st.container():
        for message in session.pop_messages():
            st.warning(format_message(message), icon=":material/link_off:")
    with show_errors():
        if path not in PAGES_WITHOUT_TRANSFERS:
            session.study.require_transfers()
        show_page(session)
