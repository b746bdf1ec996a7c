"""The Export page, through Streamlit's AppTest."""

import re
import zipfile
from io import BytesIO
from unittest import mock

import pytest
from streamlit.runtime.scriptrunner import StopException

from taskonomy_core import TaskonomyError
from tests.app.pages import get_text, open_view
from tests.support import create_markup_table

BUILD_BUNDLE = "cognitive_taskonomy.app.views.export_download.build_bundle"
SMALL_BUNDLE = "export?formats=csv&figures=fig3a"


@pytest.fixture
def table(tmp_path):
    (tmp_path / "table").write_text(create_markup_table())
    return tmp_path / "table"


def build_bundle(app):
    app.button[0].click().run()
    assert not app.exception
    return app


def get_archive(app):
    return zipfile.ZipFile(BytesIO(app.session_state["bundle"][1]))


def has_download(app):
    return bool(app.get("download_button"))


@pytest.mark.parametrize(("study", "formats"), [("table", ""), ("table", "svg"), ("maps", "csv")])
def test_export_promises_exactly_what_the_zip_holds(study, formats, maps_only, table):
    figures = "&figures=fig3a&figures=recovery&figures=comparison" if formats == "svg" else ""
    app = build_bundle(open_view(f"export?formats={formats}{figures}", maps_only if study == "maps" else table))
    text, archive = get_text(app), get_archive(app)
    names, summary = archive.namelist(), re.search(r"The bundle of .*? a methods paragraph", text)[0]
    assert f"with {archive.read('report.html').count(b'<figure')} figure" in summary
    assert ("SVG" in summary) == any(name.endswith(".svg") for name in names)
    assert ("CSV" in summary) == any(name.endswith(".csv") for name in names)
    assert ("protocol" in summary) == ("protocol.pdf" in names)
    assert "Fig. 2:" not in text


def test_a_changed_choice_or_file_withdraws_the_download(table):
    app = open_view(SMALL_BUNDLE, table)
    assert not has_download(app)
    assert has_download(build_bundle(app)) and has_download(app.run())
    app.pills[0].select("fig4b").run()
    assert not has_download(app)
    assert "fig4b.csv" in get_archive(build_bundle(app)).namelist()
    table.write_text(create_markup_table().replace("1.1", "1.15"))
    assert not has_download(app.run())


@pytest.mark.parametrize(
    ("error", "reason"), [(TaskonomyError("No font."), "No font."), (OSError("Disk full"), "OSError: Disk full")]
)
def test_a_failed_build_shows_its_reason_and_can_be_retried(table, error, reason):
    app = open_view(SMALL_BUNDLE, table)
    with mock.patch(BUILD_BUNDLE, side_effect=error):
        build_bundle(app)
    assert f"The bundle could not be built. {reason}" in get_text(app)
    assert not has_download(app)
    assert has_download(build_bundle(app)) and not app.error


def test_an_interrupted_build_is_reported_once(table):
    app = open_view(SMALL_BUNDLE, table)
    with mock.patch(BUILD_BUNDLE, side_effect=StopException):
        build_bundle(app)
    assert "was interrupted" in get_text(app.run()) and not has_download(app)
    assert "was interrupted" not in get_text(app.run())
