import html
import json
import os
import re
import subprocess
import time
import zipfile
from contextlib import suppress
from dataclasses import replace
from io import BytesIO
from xml.etree import ElementTree

import pandas as pd
import psutil
import pytest
from PIL import Image

from taskonomy_core import allocate
from taskonomy_core.allocation.branching import Relaxation
from taskonomy_core.errors import SolverError
from taskonomy_core.plotting.comparison import compute_comparison
from taskonomy_core.plotting.registry import FIGURES
from taskonomy_core.reporting.archive import build_bundle
from taskonomy_core.reporting.options import BundleKeywords, BundleOptions
from tests.browser import TASKONOMY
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
        "first 10% of the steps",
        "bank of at least 40",
        "Spearman",
    ):
        assert phrase in methods
    assert all(departure in methods for departure in training.departures)
    assert len(re.findall(rb"/Type /Page\b", bundle.read("protocol.pdf"))) == 1
    assert b"With 30 minutes per participant, scan" in bundle.read("protocol.txt")
    assert b"1U54MH091657" in bundle.read("data-terms.txt")


def test_progress_counts_the_figures_and_an_exception_cancels():
    study, calls = create_table_study({("a", "b"): 1.0, ("b", "a"): 2.0}), []
    figures = ["fig2a", "fig3a", "subsets"]  # the first is left out
    build_bundle(study, figures=figures, formats=["svg"], on_progress=lambda *arguments: calls.append(arguments))
    assert [round(3 * share) for share, _ in calls] == [0, 1, 1, 2, 3]
    assert calls[-1][1] == "One target’s sets (3 of 3 figures done)"

    def cancel(*_):
        raise InterruptedError

    with pytest.raises(InterruptedError):
        build_bundle(study, on_progress=cancel)
    assert not list_workers(psutil.Process())


def list_workers(process):
    """Without loky's resource trackers, which live as long as `process`."""
    workers = []
    for child in process.children():
        with suppress(psutil.NoSuchProcess):
            workers += [child] * any("LokyProcess" in argument for argument in child.cmdline())
    return workers


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def wait_until(condition, timeout_seconds=120):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.mark.skipif(os.process_cpu_count() < 2, reason="an export on one core has no worker")
def test_a_killed_export_leaves_no_process_and_no_file(tmp_path):
    command = [*TASKONOMY, "export", "hcp23", "--out", tmp_path / "bundle.zip"]
    export = psutil.Popen(command, env=os.environ | {"TMPDIR": str(tmp_path)}, stderr=subprocess.DEVNULL)
    try:
        wait_until(lambda: list_workers(export))
        children = export.children(recursive=True)
    finally:
        export.kill()
        export.wait()
    try:
        wait_until(lambda: not any(map(is_alive, children)))
    finally:
        for child in filter(is_alive, children):
            child.kill()
    assert list(tmp_path.iterdir()) == []


def test_the_typed_keywords_are_the_options():
    assert BundleKeywords.__optional_keys__ == BundleOptions.model_fields.keys()


@pytest.mark.parametrize("settings", [{"design_correction": False}, {"balance": "none"}])
def test_an_uncorrected_design_is_stated_in_every_file(working_memory, settings):
    training = working_memory.manifest.training
    training = training.model_copy(update={"settings": training.settings | settings})
    study = replace(working_memory, manifest=working_memory.manifest.model_copy(update={"training": training}))
    note = study.manifest.design_note
    assert "uncorrected" in note and not working_memory.manifest.design_note
    bundle = open_bundle(study, figures=["predictions"], formats=["svg", "csv"])
    assert note in " ".join(read_svg_texts(bundle.read("predictions.svg")))
    assert set(pd.read_csv(bundle.open("predictions.csv"))["design_note"]) == {note}
    assert all(note in bundle.read(file).decode() for file in ("captions.txt", "methods.txt"))
    assert note in html.unescape(bundle.read("report.html").decode().partition('<p class="provenance')[2][:500])
    assert "uncorrected" in compute_comparison(working_memory, study).axis_titles[1]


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
