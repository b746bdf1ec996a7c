"""One browser tab's study and choices. The choices outlive a change of page, and the URL always holds them."""

from collections.abc import Callable
from typing import Any

import streamlit as st
from streamlit.navigation.page import StreamlitPage

from taskonomy_core.errors import TaskonomyError
from taskonomy_core.study import Study

from .view import View

Link = dict[str, list[str]]


class Session:
    study: Study
    study_name: str
    study_key: str
    """Tells apart two uploads, which share their name."""
    available: dict[str, Callable[[], Study]]
    """How to open each study on disk, by its name in the picker."""
    pages: dict[str, StreamlitPage]

    @property
    def view(self) -> View:
        return self._views[self.study_key]

    @property
    def _views(self) -> dict[str, View]:
        return st.session_state.setdefault("views", {})

    def get_other_name(self, default: str = "") -> str:
        """The study to compare with."""
        name = self.view.compare_with
        return name if name and name in self.available and name != self.study_name else default

    def choose(self, **choices: Any) -> None:
        try:
            self._views[self.study_key] = self.view.replace(self.study, **choices)
        except TaskonomyError as error:
            self.add_message(str(error))

    def bind(self, name: str, shown: Any = None) -> dict[str, Any]:
        """Arguments that tie a widget to one choice of the view. `shown` is that choice in the widget's own type."""
        key = f"{name} of {self.study_key}"
        value = getattr(self.view, name) if shown is None else shown
        st.session_state[key] = list(value) if isinstance(value, tuple) else value
        return {"key": key, "on_change": lambda: self.choose(**{name: st.session_state[key]})}

    def add_message(self, message: str) -> None:
        st.session_state.setdefault("messages", []).append(message)

    def pop_messages(self) -> list[str]:
        return st.session_state.pop("messages", [])

    def pop_incoming_link(self) -> Link | None:
        """The URL's parameters, once, if the user brought them: by a link, Back or Forward.

        Streamlit empties them at a change of page.
        """
        link = _read_url_parameters()
        if not link or link == st.session_state.get("link"):
            return None
        st.session_state["link"] = link
        return link

    def apply_link(self, link: Link | None) -> None:
        """Adopt the view of `link`, or check the present one against a study that may have changed on disk."""
        if link is None and self.study_key in self._views:
            try:
                self.view.replace(self.study)
                return
            except TaskonomyError:
                link = self.view.to_link(self.study)
        choices = {name: texts for name, texts in (link or {}).items() if name != "study"}
        self._views[self.study_key], messages = View.from_link(self.study, choices)
        for message in messages:
            self.add_message(message)

    def get_link(self) -> Link:
        return {"study": [self.study_name]} | self.view.to_link(self.study)

    def write_link(self) -> None:
        st.session_state["link"] = link = self.get_link()
        if link != _read_url_parameters():
            st.query_params.from_dict(link)

    def show_page_link(self, page: str, label: str, **choices: str) -> None:
        link = self.get_link() | {name: [value] for name, value in choices.items()}
        st.page_link(self.pages[page], label=label, icon=":material/arrow_forward:", query_params=link)


def _read_url_parameters() -> Link:
    return {name: st.query_params.get_all(name) for name in st.query_params}
