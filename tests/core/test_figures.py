import matplotlib
import numpy as np
import pandas as pd
import pytest

from taskonomy_core import UnavailableError, allocate, load_study, plotting
from taskonomy_core.affinity import compute_single_source_matrix
from taskonomy_core.allocation.scenario import Scenario
from taskonomy_core.allocation.wording import describe_change
from taskonomy_core.plotting.affinity_matrix import compute_affinity_matrix, get_both_directions
from taskonomy_core.plotting.allocation_graph import compute_allocation_graph
from taskonomy_core.plotting.budget_curve import compute_budget_curve
from taskonomy_core.plotting.cortex import match_glasser_regions
from taskonomy_core.plotting.embeddings import compute_embedding_map
from taskonomy_core.plotting.matplotlib_tools import find_fallback_fonts
from taskonomy_core.plotting.ring import to_graph
from taskonomy_core.plotting.set_profiles import compute_set_profiles
from taskonomy_core.plotting.target_subsets import compute_target_subsets
from tests.support import create_markup_table, create_table_study, create_view, parse_table

SINGLES = {("a", "b"): 1.0, ("a", "c"): 3.0, ("a", "d"): 2.0, ("b", "a"): 4.0, ("b", "c"): 2.0, ("c", "a"): 1.0}
STUDY = create_table_study(SINGLES | {("a", "bc"): 0.5, ("a", "bd"): 1.5, ("a", "cd"): 2.5, ("a", "bcd"): 0.75})


def test_matrix_rows_are_targets_and_asymmetry_is_the_difference():
    assert compute_affinity_matrix(STUDY, measure="distance").values[:2, :2].tolist()[1][0] == 4
    asymmetry = compute_affinity_matrix(STUDY, measure="asymmetry").values
    assert (asymmetry[0, 1], asymmetry[1, 0]) == pytest.approx((1.5**0.5 + 1, -(1.5**0.5) - 1))
    assert get_both_directions(STUDY, "a", "b")[["distance", "rank", "of"]].to_numpy().tolist() == [
        [1, 1, 3],
        [4, 2, 2],
    ]


def test_clustering_brings_planted_groups_together():
    group = dict(zip("abcdef", [0, 1, 0, 1, 0, 1], strict=True))
    study = create_table_study({(t, s): 1.0 + (group[t] != group[s]) for t in group for s in group if s != t})
    matrix = compute_affinity_matrix(study, order="clustering")
    assert {frozenset(matrix.states[:3]), frozenset(matrix.states[3:])} == {frozenset("ace"), frozenset("bdf")}
    assert len(matrix.tree) == 5


def test_profiles_run_from_the_best_members_to_the_weakest():
    profiles = compute_set_profiles(STUDY)
    assert profiles.table["sources"].str.join("").tolist() == ["bd", "bc", "cd"]
    np.testing.assert_allclose(profiles.values[2], [[0, 1.5**0.5, -(1.5**0.5)]])
    assert profiles.answer.startswith("For 1 of 1 targets")
    with pytest.raises(UnavailableError):
        compute_set_profiles(create_table_study(SINGLES))


def test_the_whole_pool_has_a_distance_and_no_affinity():
    subsets = compute_target_subsets(STUDY)
    assert subsets.pool == ["b", "d", "c"]
    whole = subsets.table.iloc[-1]
    assert (whole["distance"], whole["predicted"], pd.isna(whole["affinity"])) == (0.75, 2, True)


def test_a_target_has_31_subsets_and_both_references(hcp23):
    subsets = compute_target_subsets(hcp23)
    assert subsets.shown["size"].value_counts().to_dict() == {1: 5, 2: 10, 3: 10, 4: 5, 5: 1}
    assert subsets.references["fraction"] > subsets.references["gold"] == 1


def test_nodes_keep_their_positions_and_edges_follow_the_solution(hcp23):
    small, large = (compute_allocation_graph(hcp23, Scenario(budget=budget, max_sources=2)) for budget in (3, 12))
    assert [node[:3] for node in small.drawing.nodes] == [node[:3] for node in large.drawing.nodes]
    assert {node.state for node in large.drawing.nodes if node.supervised} == set(allocate(hcp23, 12, 2).supervised)
    graph = to_graph(STUDY, allocate(STUDY, 2, 2, exclude=["a"]))
    assert sorted(graph.edges) == [("b", "a"), ("c", "a")]


def test_what_changed():
    before, after = allocate(STUDY, 1, 2, require=["a"]), allocate(STUDY, 2, 2)
    assert (before.supervised, after.supervised) == (["a"], ["b", "c"])
    assert (
        describe_change(STUDY, before, after, "total distance")
        == "Last change: added b and c; removed a; total distance -4.5000."
    )


def test_the_budget_curve():
    table = compute_budget_curve(STUDY, create_view(STUDY).scenario).table
    by_policy = table.groupby("policy")
    assert by_policy.get_group("Optimum")["total_distance"].tolist() == [5, 0.5, 0, 0]
    assert by_policy.get_group("Greedy coverage")["above_optimum"].tolist() == [0, 0.5, 0, 0]
    assert by_policy.get_group("Random")["valid_share"].iloc[0] == pytest.approx(0.5, abs=0.1)  # only a and c cover all


@pytest.mark.parametrize("spelling", ["L_V1_ROI", "L_V1", "Left_V1"])
def test_left_v1_is_painted_at_the_back_of_the_left_hemisphere(spelling):
    painted = match_glasser_regions(["R_V1", spelling]).paint(pd.Series([0.0, 1.0]))
    views = 4 * np.nonzero(painted == 1)[1] / painted.shape[1]
    assert np.abs(views - 1).max() < 0.4  # where the two left views meet, back to back
    assert match_glasser_regions(["region_001", spelling]) is None


@pytest.mark.parametrize("options", [{"order": "name"}, {"measure": 1}, {"engine": "bokeh"}])
def test_a_bad_plot_parameter_is_named(options):
    with pytest.raises(ValueError, match=f"`{next(iter(options))}` must be one of"):
        plotting.plot_affinity_matrix(STUDY, **options)


def test_distances_are_never_faded_since_paler_means_worse(hcp23):
    affinity, distance = (compute_affinity_matrix(hcp23, measure).marks for measure in ("affinity", "distance"))
    assert ((affinity == 0).any(), (distance == 0).any()) == (True, False)
    np.testing.assert_array_equal(affinity == 1, distance == 1)


def test_highlighted_states_are_named_and_never_grey(hcp23):
    other, *highlighted = compute_embedding_map(hcp23, highlight=hcp23.state_names[3:12]).groups
    assert [group.name for group in highlighted] == [hcp23.labels[state] for state in hcp23.state_names[3:12]]
    assert other.faded
    assert all(np.ptp(matplotlib.colors.to_rgb(group.colour)) > 0.2 for group in highlighted)


def test_an_unchosen_source_is_listed():
    roles = compute_allocation_graph(STUDY, Scenario(budget=1)).table.set_index("state")["role"]
    assert (len(roles), roles["d"]) == (4, "not used")


def test_a_name_that_the_default_font_lacks_is_drawn_with_one_that_has_it(recwarn):
    if not find_fallback_fonts(frozenset("记忆")):
        pytest.skip("needs a Chinese font")
    study = parse_table("target,sources,distance\n记忆,b,1\nb,记忆,2\n")
    assert plotting.plot_affinity_matrix(study, engine="matplotlib")._repr_png_().startswith(b"\x89PNG")
    assert not [warning for warning in recwarn if "missing from" in str(warning.message)]


def test_a_study_and_an_allocation_display_as_escaped_tables():
    study = parse_table(create_markup_table())
    assert repr(study) == "<Study 'table.csv': 6 states, 30 transfers, imported>"
    assert "<th>Transfers</th>" in study._repr_html_()
    assert "&lt;b&gt;bold" in allocate(study, 1)._repr_html_()
    assert "<b>" not in allocate(study, 6)._repr_html_()


def test_a_dataframe_is_read_like_its_file():
    long = STUDY.transfers[["target", "sources", "distance"]]
    pd.testing.assert_frame_equal(load_study(long.sample(frac=1, random_state=0)).transfers, STUDY.transfers)
    singles = create_table_study(SINGLES)
    matrix = compute_single_source_matrix(singles, column="distance").rename_axis(index="target", columns="source")
    for frame in (matrix, matrix.T, matrix.rename_axis(None)):
        pd.testing.assert_frame_equal(load_study(frame, values="distance").transfers, singles.transfers)
