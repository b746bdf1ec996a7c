import json
import re
import zipfile
from io import BytesIO
from xml.etree import ElementTree

import pandas as pd
import pytest
from PIL import Image

from taskonomy_core import allocate
from taskonomy_core.allocation.branching import Relaxation
from taskonomy_core.errors import SolverError
from taskonomy_core.plotting.registry import FIGURES
from taskonomy_core.reporting.archive import build_bundle
from tests.support import MARKUP_NAMES, create_markup_table, create_table_study, parse_table


def open_bundle(study, other=None, **choices):
    return zipfile.ZipFile(BytesIO(build_bundle(study, other, **choices).content))


def read_svg_texts(content):
    return ["".join(element.itertext()) for element in ElementTree.fromstring(content).iterfind(".//{*}text")]


def test_every_figure_in_every_format_carries_its_provenance(hcp23, working_memory):
    bundle = open_bundle(hcp23, working_memory, budget=5)
    for name in FIGURES:
        assert bundle.read(f"{name}.pdf").startswith(b"%PDF")
        assert "Measured fMRI" in " ".join(read_svg_texts(bundle.read(f"{name}.svg")))
        image = Image.open(bundle.open(f"{name}.png"))
        assert round(image.info["dpi"][0]) == 300
        assert round(image.width / 300 * 25.4) in (89, 120, 183)
        assert set(pd.read_csv(bundle.open(f"{name}.csv"))["provenance"]) == {"measured"}
    roles = pd.read_csv(bundle.open("fig4b.csv"))
    assert roles.loc[roles["role"] == "supervised", "state"].tolist() == allocate(hcp23, 5, 2).supervised
    assert json.loads(bundle.read("settings.json"))["view"]["budget"] == 5
    methods, training = bundle.read("methods.txt").decode(), hcp23.manifest.training
    for phrase in (
        "arXiv:2606.26279",
        "5 steps at 0.00015",
        "first 3% of the steps",
        "bank of at least 40",
        "Spearman",
    ):
        assert phrase in methods
    assert all(departure in methods for departure in training.departures)
    assert len(re.findall(rb"/Type /Page\b", bundle.read("protocol.pdf"))) == 1
    assert b"With 30 minutes per participant, scan" in bundle.read("protocol.txt")
    assert b"1U54MH091657" in bundle.read("data-terms.txt")


def test_a_panel_without_data_is_left_out_with_its_reason(working_memory):
    bundle = open_bundle(working_memory, figures=["fig2a", "fig2d"], formats=["csv"])
    assert [name for name in bundle.namelist() if name.startswith("fig")] == ["fig2d.csv"]
    assert b"holds no example signals" in bundle.read("report.html")


def test_without_a_solver_the_other_figures_are_still_drawn(monkeypatch):
    def fail(*_):
        raise SolverError("The solver failed.")

    monkeypatch.setattr(Relaxation, "solve", fail)
    bundle = build_bundle(create_table_study({("a", "b"): 1.0, ("b", "a"): 2.0}))
    assert bundle.figures == ["fig3a", "subsets"]
    assert "solver failed" in bundle.left_out["fig4b"]


def test_names_stay_text():
    bundle = open_bundle(parse_table(create_markup_table()), formats=["svg", "csv"])
    assert set(read_svg_texts(bundle.read("fig3a.svg"))) >= set(MARKUP_NAMES)
    assert set(pd.read_csv(bundle.open("fig3a.csv"))["target"]) == {
        f"'{n}" if n[0] in "=@" else n for n in MARKUP_NAMES
    }
    assert b"<b>bold" not in bundle.read("report.html")


@pytest.mark.parametrize("distances", [{("a", "b"): 1.0}, {("a", "bc"): 1.0}, {("a", "b"): 0.0, ("b", "a"): 0.0}])
def test_the_smallest_tables_can_be_drawn(distances):
    names = open_bundle(create_table_study(distances), formats=["png"], order="clustering", budget=2).namelist()
    assert {"fig4a.png", "fig4b.png", "fig4c.png"} <= set(names)
