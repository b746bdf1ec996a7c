"""The one owner of a browser tab's open study and choices.

The address bar and the study picker display it. Every request repeats the URL as the browser last saw it, which may
be older than the user's last click, so the URL is input only when the user navigates: by a link, Back or Forward.
Streamlit's `bind="query-params"` does not fit: it adds no history entry, and drops an unknown study without a message.
"""

from dataclasses import dataclass, field

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx
from streamlit.runtime.uploaded_file_manager import UploadedFile

Link = dict[str, list[str]]

UPLOAD = "your upload"


@dataclass
class Tab:
    stored_names: list[str]
    """The studies on disk. The first is the default."""
    study_name: str
    upload: UploadedFile | None = None
    """The latest upload. The uploader itself is empty for a moment while one file replaces another."""
    choices: dict[str, Link] = field(default_factory=dict)
    """The URL parameters other than `study`, by `study_key`."""
    messages: list[str] = field(default_factory=list)
    page_path: str | None = None
    """None until the first run has selected a page."""
    picker_revision: int = 0
    """Incremented to replace the picker, and with it the value that the browser holds for it."""

    @property
    def study_names(self) -> list[str]:
        return [*self.stored_names, *([UPLOAD] if self.upload else [])]

    @property
    def study_key(self) -> str:
        """Tells apart two uploads, which share their name."""
        return self.upload.file_id if self.upload and self.study_name == UPLOAD else self.study_name

    def open_upload(self, upload: UploadedFile) -> None:
        self.upload, self.study_name = upload, UPLOAD
        self.picker_revision += 1

    def open_link(self, link: Link) -> None:
        default = self.stored_names[0]
        name = link.get("study", [default])[0]
        if name not in self.study_names:
            self.messages.append(f"The link's study, {name[:80]}, is not open here. Showing {default} instead.")
            name = default
        self.study_name = name
        self.choices[self.study_key] = {parameter: texts for parameter, texts in link.items() if parameter != "study"}
        self.picker_revision += 1

    def get_link(self) -> Link:
        return {"study": [self.study_name]} | self.choices.get(self.study_key, {})

    def write_url(self) -> None:
        """Unconditional, since the URL of the request may be stale. The browser ignores an unchanged URL."""
        st.query_params.from_dict(self.get_link())


def get_tab(stored_names: list[str]) -> Tab:
    return st.session_state.setdefault("tab", Tab(stored_names, stored_names[0]))


def read_url() -> Link:
    return {name: st.query_params.get_all(name) for name in st.query_params}


def is_history_navigation() -> bool:
    """Whether Back or Forward started this run. Streamlit 1.69 has no public API for this."""
    context = get_script_run_ctx()
    return context is not None and context.is_history_navigation
