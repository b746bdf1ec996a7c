"""Every page through Streamlit's AppTest, which needs no browser."""

import re
import shutil
import threading
from collections import Counter
from unittest import mock

import pytest

from cognitive_taskonomy.app.prefetch import THREAD_NAME
from taskonomy_core import allocate, load_study
from taskonomy_core.loading import SHIPPED
from taskonomy_core.plotting.contributions import compute_contributions_figure
from tests.app.pages import get_text, open_view
from tests.browser import PAGES
from tests.support import ROOT, create_markup_table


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


def test_the_users_first_study_is_the_default(maps_only):
    assert open_view("?", maps_only).sidebar.selectbox[0].options == ["maps", *SHIPPED]


@pytest.mark.parametrize("view", [view for view in PAGES if view.endswith(("?", "t-sne"))])
def test_every_page_says_that_a_design_is_uncorrected(view, uncorrected_study):
    app = open_view(view, uncorrected_study)
    assert (list(app.exception), list(app.error), list(app.warning)) == ([], [], [])
    assert "design is uncorrected" in app.main.markdown[0].value
    assert not re.search(r"\bthe 1%(?!\.)|nominally 1%", get_text(app))  # Claims ends a sentence with the paper's term


def test_compare_says_that_only_the_other_study_is_uncorrected(uncorrected_study, tmp_path):
    transfers = load_study(uncorrected_study).transfers
    transfers.assign(sources=transfers["sources"].str.join("+")).to_csv(
        tmp_path / "table", columns=["target", "sources", "distance"], index=False
    )
    app = open_view("compare?compare_with=uncorrected", tmp_path / "table", uncorrected_study)
    assert "uncorrected" not in app.main.markdown[0].value
    assert "design is uncorrected" in get_text(app)


@pytest.mark.parametrize("study", ["hcp23", "uncorrected", "format-1", "table"])
@pytest.mark.parametrize("page", ["trust", "claims"])
def test_trust_and_claims_link_the_paper_and_repeat_no_sentence(page, study, uncorrected_study, tmp_path):
    (tmp_path / "table").write_text(create_markup_table())
    app = open_view(f"{page}?study={study}", uncorrected_study, tmp_path / "table", ROOT / "tests/core/format-1")
    assert "(https://arxiv.org/abs/2606.26279)" in get_text(app)
    sentence_counts = Counter(re.findall(r"[A-Z][a-z ][^.|*]{20,}\.(?!\d)", get_text(app)))
    assert [sentence for sentence, count in sentence_counts.items() if count > 1] == []


def test_home_computes_the_recovery_curve_for_the_protocol_page(maps_only, tmp_path):
    directory = shutil.copytree(maps_only, tmp_path / "uncached")
    open_view("?", directory)
    for thread in threading.enumerate():
        if thread.name == THREAD_NAME:
            thread.join()
    with mock.patch("taskonomy_core.planning.search.ProtocolSearch.trace", side_effect=AssertionError):
        app = open_view("protocol?", directory)
    assert not app.exception and "The longest protocol takes" in get_text(app)
