"""Every page through Streamlit's AppTest, which needs no browser."""

import re
import zipfile
from io import BytesIO
from unittest import mock
from urllib.parse import parse_qs

import numpy as np
import pandas as pd
import pytest
from streamlit.testing.v1 import AppTest

from precompute import ActivationEstimates, ActivationModel
from taskonomy_core import allocate, save_study
from taskonomy_core.plotting.contributions import compute_contributions_figure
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
    app.query_params.update(parse_qs(query, keep_blank_values=True))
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


@pytest.fixture(scope="module")
def maps_only(tmp_path_factory):
    """A study with activation tables and no transfers."""
    rng = np.random.default_rng(0)
    rows = [(s, run, task, f"{task}{state}") for s in range(20) for run in (1, 2) for task in "abc" for state in "12"]
    labels = pd.DataFrame(rows, columns=["subject", "run", "task", "state"])
    stable = rng.standard_normal((20, 1, 1, 30)) + rng.standard_normal((20, 1, 6, 30))
    values = (stable + rng.standard_normal((20, 2, 6, 30))).reshape(len(labels), -1)
    study = ActivationModel().fit(ActivationEstimates.from_arrays(values, labels, run_minutes=5)).study_
    save_study(study, directory := tmp_path_factory.mktemp("studies") / "maps")
    return directory


@pytest.mark.parametrize("view", PAGES)
def test_every_view_shows_the_maps_or_names_the_missing_transfers(view, maps_only):
    app = open_view(view, maps_only)
    assert (list(app.exception), list(app.error), list(app.warning)) == ([], [], [])
    assert ("no transfers" in get_text(app)) != view.startswith("protocol")
    assert bool(re.search(r"scan \d run", get_text(app))) == view.startswith(("?", "protocol", "export"))


def test_home_lists_the_chosen_states_once():
    assert get_text(open_view("?")).count("budget of 8") == 1


def test_the_diagram_gives_the_share_of_data_that_the_study_used(hcp23):
    with mock.patch("streamlit.image") as show_image:
        open_view("?")
    assert f"only {100 * hcp23.manifest.training.subset_share.windows:.1f}% of its data" in show_image.call_args.args[0]


def test_the_table_under_the_shapley_plot_is_of_its_target(hcp23):
    assert set(compute_contributions_figure(hcp23, "MOTOR_t").table["target"]) == {"MOTOR_t"}


@pytest.mark.parametrize(("study", "formats"), [("table", ""), ("table", "svg"), ("maps", "csv")])
def test_export_promises_exactly_what_the_zip_holds(study, formats, maps_only, tmp_path):
    (tmp_path / "table").write_text(create_markup_table())
    path = maps_only if study == "maps" else tmp_path / "table"
    figures = "&figures=fig3a&figures=recovery&figures=comparison" if formats == "svg" else ""
    with mock.patch("streamlit.download_button") as show_button:
        text = get_text(open_view(f"export?formats={formats}{figures}", path))
    archive = zipfile.ZipFile(BytesIO(show_button.call_args.args[1]()))
    names, promise = archive.namelist(), re.search(r"The bundle of .*? a methods paragraph", text)[0]
    assert f"with {archive.read('report.html').count(b'<figure')} figure" in promise
    assert ("SVG" in promise) == any(name.endswith(".svg") for name in names)
    assert ("CSV" in promise) == any(name.endswith(".csv") for name in names)
    assert ("protocol" in promise) == ("protocol.pdf" in names)
    assert "Fig. 2:" not in text
