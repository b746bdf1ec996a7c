"""Opening a page through Streamlit's AppTest, which needs no browser."""

from unittest import mock
from urllib.parse import parse_qs

from streamlit.testing.v1 import AppTest

SCRIPT = """
import streamlit as st
from cognitive_taskonomy.app import dashboard

navigate = st.navigation
st.navigation = lambda pages: navigate([pages[list(dashboard.PAGES).index({page!r})]])
try:
    dashboard.run({studies!r})
finally:
    st.navigation = navigate
"""


def open_view(view, *studies):
    page, _, query = view.partition("?")
    app = AppTest.from_string(SCRIPT.format(page=page or "home", studies=list(map(str, studies))), default_timeout=60)
    app.query_params.update(parse_qs(query, keep_blank_values=True))
    with mock.patch("streamlit.page_link"):  # the other pages are not in the navigation
        return app.run()


def get_text(app):
    elements = [*app.markdown, *app.caption, *app.info, *app.error, *app.warning]
    return " ".join(element.value for element in elements).replace("\\", "").replace("\N{WORD JOINER}", "")
