"""Every figure in plotly, on a matplotlib page and in the user's axes."""

import base64
import inspect
import json
import subprocess
import sys
from annotationlib import Format

import matplotlib
import numpy as np
import pytest
from matplotlib.collections import PathCollection, QuadMesh
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from taskonomy_core import TaskonomyError, plotting
from taskonomy_core.plotting.engines import draw_figure
from taskonomy_core.plotting.palette import MISSING_COLOUR
from taskonomy_core.plotting.registry import FIGURES
from tests.support import create_table_study, create_view, parse_table

SINGLE_PANEL_PLOTS = {
    *("plot_affinity_matrix", "plot_allocation", "plot_claims", "plot_connections", "plot_contributions"),
    *("plot_embeddings", "plot_extra_errors", "plot_protocol_policies", "plot_recovery_curve"),
    *("plot_set_predictions", "plot_task_transfer"),
}


def list_matplotlib_numbers(figure):
    """Every coordinate and cell value of the marks in `figure`."""
    arrays = []
    for axes in figure.axes:
        arrays += [line.get_xydata() for line in axes.lines]
        arrays += [image.get_array() for image in axes.images]
        arrays += [
            [bar.get_width(), bar.get_height()]
            for container in axes.containers
            for bar in container
            if isinstance(bar, matplotlib.patches.Rectangle)
        ]
        for collection in axes.collections:
            if isinstance(collection, QuadMesh):
                arrays.append(collection.get_array())
            elif isinstance(collection, PathCollection):
                arrays.append(np.ma.getdata(collection.get_offsets()))
            else:
                arrays += [path.vertices for path in collection.get_paths()]
    return get_finite_values(np.concatenate([np.ma.filled(np.ma.asarray(a, float), np.nan).ravel() for a in arrays]))


def list_plotly_numbers(figure):
    """The cell values, and the coordinates and interval limits of every trace that has a hover text or a legend."""
    arrays = []
    for trace in figure.data:
        if trace.type == "heatmap":
            arrays.append(trace.z if trace.customdata is None else trace.customdata)  # `z` may be its logarithm
        elif trace.name == "Range of these sets":  # in a panel that only plotly has
            arrays.append(trace.y)
        elif trace.hoverinfo != "skip":
            is_click_layer = trace.type == "scatter" and str(trace.marker.symbol) == "square"
            arrays += [values for values in (trace.x, trace.y) if values is not None and not is_click_layer]
            if trace.error_x.array is not None:
                arrays += [trace.x + trace.error_x.array, trace.x - trace.error_x.arrayminus]
    return get_finite_values(np.concatenate([np.asarray(values, float).ravel() for values in arrays]))


def get_finite_values(values):
    return np.unique(values[np.isfinite(values)])


@pytest.mark.parametrize("name", plotting.__all__)
def test_both_engines_draw_the_same_numbers(name, hcp23, working_memory):
    plot, before = getattr(plotting, name), dict(matplotlib.rcParams)
    parameters = inspect.signature(plot, annotation_format=Format.STRING).parameters
    arguments = [working_memory] if name == "plot_comparison" else [30] * ("minutes" in parameters)
    interactive, page = plot(hcp23, *arguments), plot(hcp23, *arguments, engine="matplotlib")
    assert "Measured fMRI" in interactive.layout.annotations[-1].text
    assert any("Measured fMRI" in text.get_text() for text in page.texts)
    expected, actual = list_plotly_numbers(interactive), list_matplotlib_numbers(page)
    assert len(expected) > 2
    indices = np.searchsorted(actual, expected - 1e-9).clip(max=len(actual) - 1)
    np.testing.assert_allclose(actual[indices], expected, rtol=0, atol=1e-9)

    assert ("axes" in parameters) == (name in SINGLE_PANEL_PLOTS)
    if "axes" in parameters:
        figure = Figure()
        left, right = figure.subplots(1, 2)
        assert plot(hcp23, *arguments, axes=right) is figure
        assert (left.has_data(), right.has_data(), figure.legends, figure.texts) == (False, True, [], [])
        assert "Measured fMRI" in " ".join(right.texts[-1].get_text().split())
    assert dict(matplotlib.rcParams) == before


def test_there_is_a_plot_function_for_every_registered_figure():
    assert len({getattr(plotting, name).__module__ for name in plotting.__all__}) == len(FIGURES)


def decode_arrays(value):
    if "bdata" not in value:
        return value
    shape = [int(length) for length in value.get("shape", "-1").split(",")]
    array = np.frombuffer(base64.b64decode(value["bdata"]), value["dtype"]).reshape(shape)
    return np.where(np.isnan(array), None, array.round(9)).tolist()


@pytest.mark.parametrize("name", FIGURES)
def test_skipping_validation_changes_no_chart(name, hcp23, working_memory):
    data, drawing = create_view(hcp23, budget=5).compute_figure(name, hcp23, working_memory), FIGURES[name].drawing
    figures = drawing.draw_plotly(hcp23, data), draw_figure(hcp23, data, drawing, "plotly")
    actual, expected = (
        json.loads(figure.to_json(), object_hook=decode_arrays, parse_float=lambda text: round(float(text), 9))
        for figure in figures
    )
    assert actual == expected


def test_a_returned_figure_accepts_shorthands():
    figure = plotting.plot_affinity_matrix(create_table_study({("a", "b"): 1.0, ("b", "a"): 2.0}))
    assert figure.update_layout(title="Mine").to_dict()["layout"]["title"] == {"text": "Mine"}


@pytest.mark.parametrize(
    ("plot", "expected"),
    [
        (plotting.plot_affinity_matrix, [[1, 0, 0, 0], [0, 1, 0, 0], [1, 1, 1, 1], [1, 1, 1, 1]]),
        (plotting.plot_set_profiles, [[0, 0, 0], [0, 0, 1]]),
    ],
)
def test_both_engines_fill_a_missing_cell_with_the_same_grey(plot, expected):
    sources = {"a": ["b", "c", "d", "bc", "bd", "cd"], "b": ["a", "c", "d", "ac", "ad"]}
    study = create_table_study({(t, s): 1.0 + index for t in sources for index, s in enumerate(sources[t])})
    (layer,) = (t for t in plot(study).data if t.type == "heatmap" and MISSING_COLOUR in str(t.colorscale))
    np.testing.assert_array_equal(np.isfinite(layer.z), expected)
    mesh = plot(study, engine="matplotlib").findobj(QuadMesh)[0]
    colours = np.apply_along_axis(to_hex, -1, mesh.to_rgba(mesh.get_array()))
    np.testing.assert_array_equal(colours == MISSING_COLOUR.lower(), expected)


def test_names_stay_text_in_the_users_axes():
    study = parse_table("target,sources,distance\n$\\nope$,b,1\nb,$\\nope$,2\n")
    axes = Figure().subplots()
    plotting.plot_affinity_matrix(study, axes=axes).draw_without_rendering()  # mathtext would raise
    assert "$\\nope$" in [label.get_text() for label in axes.get_yticklabels()]
    with pytest.raises(TaskonomyError, match="`axes` must be one matplotlib Axes; found ndarray"):
        plotting.plot_affinity_matrix(study, axes=Figure().subplots(2))


def test_the_registry_does_not_import_matplotlib():
    code = "import sys, taskonomy_core.plotting.registry; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
