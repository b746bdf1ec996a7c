"""Every page through Streamlit's AppTest, which needs no browser."""

import re
from unittest import mock
from urllib.parse import parse_qs

import pytest
from streamlit.testing.v1 import AppTest

from taskonomy_core import allocate
from tests.browser import PAGES
from tests.support import ROOT, create_markup_table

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
    app.query_params.update(parse_qs(query))
    with mock.patch("streamlit.page_link"):  # the other pages are not in the navigation
        return app.run()


def get_text(app):
    elements = [*app.markdown, *app.caption, *app.info, *app.error, *app.warning]
    return " ".join(element.value for element in elements).replace("\\", "").replace("\N{WORD JOINER}", "")


@pytest.mark.parametrize("view", PAGES)
def test_every_view_opens_on_the_default_study(view):
    app = open_view(view)
    assert (list(app.exception), list(app.error), list(app.warning), list(app.info)) == ([], [], [], [])
    assert len(get_text(app)) > 200
    assert not re.search(r"\bnan\b|WM_\w+", get_text(app))
    assert app.query_params["study"] in ("hcp23", ["hcp23"])


@pytest.mark.parametrize("study", ["table", "format-1"])
@pytest.mark.parametrize("view", PAGES)
def test_every_view_opens_or_says_why_not_on_a_sparse_study(view, study, tmp_path):
    (tmp_path / "table").write_text(create_markup_table())
    app = open_view(view, tmp_path / study if study == "table" else ROOT / "tests/core" / study)
    assert (list(app.exception), list(app.error), list(app.warning)) == ([], [], [])
    assert "`" not in get_text(app).replace("`taskonomy dashboard`", "")


def test_the_controls_plan_a_protocol(hcp23):
    app = open_view("allocation?")
    assert "That spends 8 of 8" in get_text(app)
    app = open_view("allocation?minutes=30")
    app.slider[0].set_value(20.0).run()
    assert f"That takes {allocate(hcp23, max_sources=2, minutes=20).spent:.1f} minutes" in get_text(app)
