"""What a page gets in one run: the open study, and the tab's choices as a `View` of it."""

from collections.abc import Callable
from typing import Any

import streamlit as st
from streamlit.navigation.page import StreamlitPage

from taskonomy_core.errors import TaskonomyError
from taskonomy_core.study import Study

from .tab import Tab
from .view import View


class Session:
    def __init__(self, tab: Tab, pages: dict[str, StreamlitPage], open_study: Callable[[str], Study]) -> None:
        """`open_study` takes a name in the picker, and shows how a table was read."""
        self.open_study, self._tab, self._pages = open_study, tab, pages
        self.study_name, self.study_key = tab.study_name, tab.study_key
        self.study = open_study(self.study_name)
        self._parse_choices()

    @property
    def view(self) -> View:
        """Follows the tab, since a widget's callback holds the `Session` of an earlier run."""
        if self._tab.choices[self.study_key] != self._choices:
            self._parse_choices()
        return self._view

    def _parse_choices(self) -> None:
        """Drop the choices that do not suit the study, each with a message."""
        choices = self._tab.choices.setdefault(self.study_key, {})
        self._view, messages = View.from_link(self.study, choices)
        self._choices = self._view.to_link(self.study)
        if self._tab.choices[self.study_key] is choices:  # else a newer run has replaced them meanwhile
            self._tab.choices[self.study_key] = self._choices
            self._tab.messages += messages

    def list_other_names(self) -> list[str]:
        return [name for name in self._tab.study_names if name != self.study_name]

    def get_other_name(self) -> str | None:
        """The study that the user chose to compare with, if it is open."""
        return name if (name := self.view.compare_with) in self.list_other_names() else None

    def choose(self, **choices: Any) -> None:
        try:
            self._view = self.view.replace(self.study, **choices)
        except TaskonomyError as error:
            return self.add_message(str(error))
        self._tab.choices[self.study_key] = self._choices = self._view.to_link(self.study)

    def bind(self, name: str, widget_value: Any = None) -> dict[str, Any]:
        """Arguments that tie a widget to one choice of the view. `widget_value` is that choice in the widget's type."""
        key = f"{name} of {self.study_key}"
        value = getattr(self.view, name) if widget_value is None else widget_value
        st.session_state[key] = list(value) if isinstance(value, tuple) else value
        return {"key": key, "on_change": lambda: self.choose(**{name: st.session_state[key]})}

    def add_message(self, message: str) -> None:
        self._tab.messages.append(message)

    def pop_messages(self) -> list[str]:
        messages, self._tab.messages = self._tab.messages, []
        return messages

    def show_page_link(self, page: str, label: str, **choices: str) -> None:
        link = self._tab.get_link() | {name: [value] for name, value in choices.items()}
        st.page_link(self._pages[page], label=label, icon=":material/arrow_forward:", query_params=link)
