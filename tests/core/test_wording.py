"""Missing data give no more confidence, and sentences are true to their numbers."""

import itertools
import re
import shutil
import zipfile
from dataclasses import replace
from io import BytesIO

import pandas as pd
import pytest

from taskonomy_core import allocate, load_study, statistics
from taskonomy_core.allocation.wording import describe_allocation
from taskonomy_core.errors import TaskonomyError
from taskonomy_core.plotting.affinity_matrix import compute_affinity_matrix
from taskonomy_core.plotting.allocation_frequency import compute_allocation_frequency
from taskonomy_core.plotting.budget_curve import compute_budget_curve
from taskonomy_core.plotting.claims import compute_claims_figure
from taskonomy_core.plotting.stability import compute_stability_figure
from taskonomy_core.plotting.target_subsets import compute_target_subsets
from taskonomy_core.reporting.archive import build_bundle
from taskonomy_core.reporting.methods import describe_methods
from tests.support import ROOT, SHIPPED, create_table_study, create_view, parse_table, run_cli


def assert_no_confidence(study, cause):
    assert statistics.intervals(study)["distinct"].isna().all()
    assert "supported" not in set(statistics.claims(study)["verdict"])
    for figure in (compute_claims_figure, compute_affinity_matrix):
        assert cause in figure(study).caption


@pytest.mark.parametrize(
    "damage",
    [
        lambda file: file.unlink(),
        lambda file: file.write_bytes(file.read_bytes()[:1000]),
        lambda file: pd.read_parquet(file).query("seed < 4").to_parquet(file),
    ],
    ids=["deleted", "truncated", "fewer rows"],
)
def test_without_whole_subject_losses_nothing_is_marked_or_supported(tmp_path, damage):
    directory = shutil.copytree(SHIPPED / "hcp-wm", tmp_path / "study")
    damage(directory / "subject_losses.parquet")
    assert_no_confidence(load_study(directory), "subject_losses.parquet is missing, damaged or incomplete")


def test_without_its_controls_a_format_1_study_marks_nothing():
    study = load_study(ROOT / "tests" / "core" / "format-1")
    study = replace(study, distances=study.distances.query("kind != 'pooled'"))
    assert statistics.intervals(study)["distinct"].isna().all()


def test_a_missing_row_is_named():
    pairs = [
        (seed, t, s) for seed in range(3) for t in "abcde" for s in "abcde" if t != s and (seed, t, s) != (1, "c", "d")
    ]
    rows = "".join(f"{seed},{t},{s},{1 + index % 7 / 10}\n" for index, (seed, t, s) in enumerate(pairs))
    assert_no_confidence(parse_table("seed,target,sources,distance\n" + rows), "d → c lacks 1 of 3")


def test_a_required_state_is_not_called_a_good_source_or_robust(working_memory):
    view = create_view(working_memory, budget=3, require=["WM_2bk_faces"])
    figure = compute_allocation_frequency(working_memory, view.scenario)
    assert "Apart from the required 2-back faces, supervised most often" in figure.answer
    assert figure.answer.count("2-back faces") == 1
    assert "whatever their quality" in figure.caption
    answer = compute_stability_figure(working_memory, view.scenario).answer
    assert "of the 2 supervised states that are not required" in answer
    assert "2-back faces" not in answer


def test_the_methods_give_the_program_that_was_solved(working_memory):
    choices = {"budget": 5, "weights": {"0-back body": 2}, "costs": {"0-back faces": 3}, "exclude": ["2-back tools"]}
    bundle = build_bundle(working_memory, figures=["fig4b"], formats=["csv"], **choices)
    text = zipfile.ZipFile(BytesIO(bundle.content)).read("methods.txt").decode()
    for phrase in (
        "budget of 5 and sets of up to 2",
        "Weights: 0-back body 2",
        "Costs: 0-back faces 3",
        "Excluded: 2-back tools",
        "weighted total excess distance",
    ):
        assert phrase in text


def test_the_two_totals_of_the_optimum_have_different_names(working_memory):
    view = create_view(working_memory, budget=3)
    assert "a total distance of" in describe_allocation(working_memory, view.scenario, allocate(working_memory, 3, 2))
    curve = compute_budget_curve(working_memory, view.scenario)
    assert ("a held-out total distance of" in curve.answer, curve.axis_title) == (True, "Held-out total distance")


def test_an_imported_distance_is_not_defined_by_a_gold_model():
    study = parse_table("target,a,b,c\na,90,70,60\nb,50,80,55\nc,40,45,85\n", values="affinity")
    texts = [compute_affinity_matrix(study).caption, describe_methods(study), *study.list_facts().values()]
    assert not any("gold" in text for text in texts)
    assert all("Distance is 1 less the table's value, which is read as a percentage" in text for text in texts[:2])


@pytest.mark.parametrize("choices", [{}, {"budget": 0}, {"require": ["a", "b", "c"], "costs": {"a": 50}}])
def test_the_figures_announced_as_left_out_are_those_left_out(working_memory, choices):
    study = create_table_study({("a", "b"): 1.0, ("a", "c"): 2.0, ("b", "a"): 2.0, ("c", "a"): 3.0})
    view = create_view(study, formats=["csv"], **choices)
    announced = view.find_unavailable_figures(study, working_memory)
    assert "comparison" in announced
    assert announced.keys() == build_bundle(study, working_memory, **view.get_bundle_options()).left_out.keys()


def test_the_zip_holds_exactly_the_figures_that_are_not_announced_as_left_out(working_memory):
    figures = ["recovery", "recovery-curve", "protocols", "map-transfer", "fig2a"]
    view = create_view(working_memory, scan_minutes=1, figures=figures, formats=["csv"])
    announced, bundle = (
        view.find_unavailable_figures(working_memory),
        build_bundle(working_memory, **view.get_bundle_options()),
    )
    assert bundle.left_out == announced
    names = zipfile.ZipFile(BytesIO(bundle.content)).namelist()
    assert [name for name in names if name.endswith(".csv") or "protocol" in name] == ["map-transfer.csv"]


def test_export_replaces_only_a_bundle(tmp_path):
    arguments = ("export", "hcp-wm", "--figures", "fig3a", "--formats", "csv", "--out", tmp_path / "out.zip")
    assert [run_cli(*arguments).exit_code for _ in range(2)] == [0, 0]
    with zipfile.ZipFile(tmp_path / "out.zip", "a") as archive:
        archive.writestr("thesis.tex", "mine")
    before = (tmp_path / "out.zip").read_bytes()
    assert "not part of a bundle" in run_cli(*arguments).stderr
    assert (tmp_path / "out.zip").read_bytes() == before


def test_a_headline_shows_the_difference_that_it_reports():
    study = create_table_study({("a", "b"): 1.00504, ("a", "c"): 2.0, ("a", "bc"): 1.00496})
    assert re.search(r"distance of 1.00496; .* gives 1.00504", compute_target_subsets(study).answer)


def test_messages_name_states_by_their_labels(working_memory):
    with pytest.raises(TaskonomyError, match=r"^2-back tools cannot be both"):
        allocate(working_memory, 2, require=["WM_2bk_tools"], exclude=["WM_2bk_tools"])


def test_no_sentence_says_nan_where_nothing_varies():
    study = create_table_study(dict.fromkeys(itertools.permutations("abcde", 2), 1.0))
    bundle = zipfile.ZipFile(BytesIO(build_bundle(study, study, formats=[]).content))
    paragraphs = re.findall(
        r"<p>.*?</p>|<figcaption>.*?</figcaption>", bundle.read("report.html").decode().rpartition("<body>")[2]
    )
    assert len(paragraphs) > 10
    assert not [text for text in paragraphs if re.search(r"\bnan\b|`", text)]
