"""Fig. 3A: directed single-source transfer."""

from dataclasses import dataclass
from typing import get_args

import numpy as np
import pandas as pd
import plotly.graph_objects as go
lazy from matplotlib.axes import Axes
lazy from matplotlib.collections import LineCollection, QuadMesh
lazy from matplotlib.colors import to_rgba_array
lazy from matplotlib.figure import Figure
lazy from matplotlib.patches import Rectangle
lazy from scipy.cluster import hierarchy

from taskonomy_core.affinity import compute_incoming_distance, compute_outgoing_affinity, compute_single_source_matrix
from taskonomy_core.caching import cache_per_study
from taskonomy_core.errors import UnavailableError, require_choice
from taskonomy_core.plotting.engines import AnyFigure, Drawing, Engine, UserAxes, draw_figure
from taskonomy_core.plotting.noise_marks import describe_marks, get_marks
from taskonomy_core.plotting.options import Measure, Order
from taskonomy_core.plotting.palette import (
    DIVERGING,
    GREY,
    MAX_LABELLED_STATES,
    SEQUENTIAL,
    find_paradigm_blocks,
    get_opacities,
    get_paradigm_colours,
    get_state_colours,
    sort_by_paradigm,
)
from taskonomy_core.plotting.plot_functions import define_plot
from taskonomy_core.plotting.plotly_tools import (
    LEGEND_ON_TOP,
    Spec,
    create_axis,
    create_click_layer,
    create_colour_axis,
    create_figure,
    create_hover,
    create_legend_traces,
    create_missing_layers,
    create_noise_layers,
    create_state_axis,
    escape_html,
    get_label_width,
)
from taskonomy_core.statistics.uncertainty import (
    compute_asymmetries,
    compute_source_strengths,
    intervals,
    list_single_source_pairs,
)
from taskonomy_core.study import Study
lazy from taskonomy_core.plotting.matplotlib_tools import (
    DOUBLE_COLUMN_MM,
    create_page,
    draw_heatmap,
    draw_noise_marks,
    draw_paradigm_legend,
    label_states,
)

MEASURE_TITLES: dict[Measure, str] = {
    "affinity": "Affinity (higher is better)",
    "distance": "Distance (lower is better)",
    "asymmetry": "Affinity minus that of the reverse",
}
FENCE_IQRS = 1.5


@dataclass(frozen=True)
class AffinityMatrix:
    measure: Measure
    states: list[str]
    values: np.ndarray
    """(targets, sources)"""
    marks: np.ndarray
    limits: tuple[float, float]
    colours: tuple[str, ...]
    outgoing: np.ndarray
    outgoing_colours: list[str]
    outgoing_opacities: list[float]
    incoming: np.ndarray
    blocks: list[tuple[str, int, int]]
    tree: list[tuple[list[float], list[float]]]
    """Positions and heights of each branch; empty unless ordered by clustering."""
    table: pd.DataFrame
    answer: str
    caption: str


def compute_affinity_matrix(
    study: Study, measure: Measure = "affinity", order: Order = "paradigm", mark_noise: bool = True
) -> AffinityMatrix:
    require_choice("measure", measure, get_args(Measure))
    require_choice("order", order, get_args(Order))
    affinity = compute_single_source_matrix(study)
    if affinity.isna().all(axis=None):
        raise UnavailableError("The study has no transfers from a single source.")
    states, tree = _cluster_states(affinity) if order == "clustering" else (sort_by_paradigm(study), [])
    table = _tabulate_pairs(study)

    def pivot(column: str) -> pd.DataFrame:
        return table.pivot(index="target", columns="source", values=column).reindex(index=states, columns=states)

    values = pivot(measure).to_numpy(float)
    test_column, reference_name = (
        ("asymmetry_distinct", "their reverse") if measure == "asymmetry" else ("distinct", "their row's mean")
    )
    strengths = compute_source_strengths(study).reindex(states)
    shown = values[np.isfinite(values)]
    limits = compute_colour_limits(shown, is_centred=measure != "distance")
    clipped_count = np.count_nonzero((shown < limits[0]) | (shown > limits[1]))
    clipping_note = (
        f" The colour scale spans {limits[0]:.3g} to {limits[1]:.3g}; {clipped_count} outlying cell(s) take its end "
        "colours."
    )
    return AffinityMatrix(
        measure=measure,
        states=states,
        values=values,
        marks=get_marks(pivot(test_column), mark_noise, fade=measure != "distance"),
        limits=limits,
        colours=SEQUENTIAL if measure == "distance" else DIVERGING,
        outgoing=compute_outgoing_affinity(study)[states].to_numpy(),
        outgoing_colours=get_state_colours(study, states),
        outgoing_opacities=get_opacities(strengths["distinct"] | (not mark_noise)),
        incoming=compute_incoming_distance(study)[states].to_numpy(),
        blocks=find_paradigm_blocks(study, states),
        tree=tree,
        table=table,
        answer=describe_affinities(study),
        caption=(
            f"Single-source transfer. Rows are targets and columns are sources, ordered by {order}; colour is "
            f"{MEASURE_TITLES[measure].lower()}. Distance is {study.manifest.distance_definition}, and affinity "
            "is distance standardised within a row (Eq. 6). Above: each source's mean outgoing affinity (Eq. 10). "
            "Right: each target's mean incoming distance."
            + (clipping_note if clipped_count else "")
            + describe_marks(study, mark_noise, table[test_column], reference_name, fade=measure != "distance")
        ),
    )


def compute_colour_limits(values: np.ndarray, is_centred: bool) -> tuple[float, float]:
    """The range of the values within Tukey's fences, so that one outlying state cannot flatten the other colours."""
    if values.size:
        lower, upper = np.quantile(values, [0.25, 0.75])
        margin = FENCE_IQRS * (upper - lower) or np.inf
        values = values[(lower - margin <= values) & (values <= upper + margin)]
    extent = float(np.abs(values).max(initial=0)) or 1.0
    return (-extent, extent) if is_centred else (float(values.min()), float(values.max()))


@cache_per_study
def _tabulate_pairs(study: Study) -> pd.DataFrame:
    singles = list_single_source_pairs(study).join(intervals(study).drop(columns=["target", "sources", "size"]))
    reverse = compute_asymmetries(study).rename(columns={"value": "asymmetry", "distinct": "asymmetry_distinct"})
    return singles.merge(reverse[["target", "source", "asymmetry", "asymmetry_distinct"]], how="left")


def describe_affinities(study: Study) -> str:
    outgoing, incoming = compute_outgoing_affinity(study).dropna(), compute_incoming_distance(study).dropna()
    if not compute_single_source_matrix(study).fillna(0).to_numpy().any():
        return "No source does better than another for any target."
    best, hardest = str(outgoing.idxmax()), str(incoming.idxmax())
    tied_count = (~compute_source_strengths(study)["behind_best"]).sum() - 1
    tie_clause = f", though {tied_count} of the others cannot be told from it" if tied_count > 0 else ""
    return (
        f"As a source, {study.full_labels[best]} has the highest mean affinity ({outgoing[best]:+.2f}){tie_clause}. "
        f"{study.full_labels[hardest]} is the target that is hardest to reach (mean distance {incoming[hardest]:.3f})."
    )


def get_both_directions(study: Study, target: str, source: str) -> pd.DataFrame:
    """The transfer from `source` to `target` and its reverse, where measured."""
    pairs = _tabulate_pairs(study)
    rows = pairs.groupby("target")["distance"]
    pairs = pairs.assign(rank=rows.rank(method="min"), of=rows.transform("size"))
    return pd.concat(
        pairs[(pairs["source"] == start) & (pairs["target"] == end)]
        for start, end in ((source, target), (target, source))
    )


def _cluster_states(affinity: pd.DataFrame) -> tuple[list[str], list[tuple[list[float], list[float]]]]:
    """States are close when they help, and are helped by, the same states."""
    filled = affinity.fillna(0).to_numpy(copy=True)
    np.fill_diagonal(filled, filled.max(axis=1))  # a state is its own best source
    linkage = hierarchy.linkage(np.hstack([filled, filled.T]), "average", optimal_ordering=True)
    dendrogram = hierarchy.dendrogram(linkage, no_plot=True)
    # scipy puts leaf i at 5 + 10 i.
    branches = [
        ([(x - 5) / 10 for x in xs], list(ys))
        for xs, ys in zip(dendrogram["icoord"], dendrogram["dcoord"], strict=True)
    ]
    return [affinity.index[leaf] for leaf in dendrogram["leaves"]], branches


CLICK_TRACE = 1


def draw_plotly(study: Study, matrix: AffinityMatrix, selected: tuple[str, str] | None = None) -> go.Figure:
    """`selected` is the target and source of a cell to outline."""
    states, count = matrix.states, len(matrix.states)
    labels = [escape_html(study.labels[state]) for state in states]
    top = 0.76 if matrix.tree else 0.87
    is_clickable = count <= MAX_LABELLED_STATES
    heatmap = {"type": "heatmap", "z": matrix.values, "coloraxis": "coloraxis", "hoverongaps": False}
    heatmap |= {"xgap": int(is_clickable), "ygap": int(is_clickable)}
    hover_template = f"%{{x}} → %{{y}}<br>{matrix.measure} %{{z:.4g}}<extra></extra>"
    heatmap |= {"hoverinfo": "skip"} if is_clickable else {"hovertemplate": hover_template}
    rows, columns = np.nonzero(np.isfinite(matrix.values) & is_clickable)
    lines = [
        f"{labels[c]} → {labels[r]}<br>{matrix.measure} {matrix.values[r, c]:.4g}"
        for r, c in zip(rows, columns, strict=True)
    ]
    colours = get_state_colours(study, states)
    traces: list[Spec] = [
        heatmap,
        create_click_layer(columns.tolist(), rows.tolist(), lines, 400 / count),
        {
            "type": "bar",
            "y": matrix.outgoing,
            "yaxis": "y2",
            "marker": {"color": matrix.outgoing_colours, "opacity": matrix.outgoing_opacities},
        }
        | create_hover([f"{label}: {value:+.2f}" for label, value in zip(labels, matrix.outgoing, strict=True)]),
        {
            "type": "scatter",
            "mode": "markers",
            "x": matrix.incoming,
            "xaxis": "x2",
            "marker": {"color": colours, "size": 8 if is_clickable else 3},
        }
        | create_hover([f"{label}: {value:.4f}" for label, value in zip(labels, matrix.incoming, strict=True)]),
    ]
    traces += [*create_missing_layers(heatmap), *create_noise_layers(matrix.marks)]
    if matrix.tree:
        xs, ys = ([value for branch in matrix.tree for value in (*branch[side], None)] for side in (0, 1))
        traces.append(
            {
                "type": "scatter",
                "mode": "lines",
                "x": xs,
                "y": ys,
                "yaxis": "y3",
                "line": {"color": GREY, "width": 1},
                "hoverinfo": "skip",
            }
        )
    traces = [
        trace | {"showlegend": False, "unselected": {"marker": {"opacity": 1}}} if trace["type"] != "heatmap" else trace
        for trace in traces
    ]

    palette = get_paradigm_colours(study)
    shapes = [
        _create_box(start, start, stop - start, palette[name], 2.5)
        for name, start, stop in matrix.blocks
        if len(palette) > 1
    ]
    if selected:
        shapes.append(_create_box(states.index(selected[1]), states.index(selected[0]), 1, "black", 3))
    label_width = get_label_width(study, states)
    return create_figure(
        study,
        traces + create_legend_traces(study),
        height=label_width + 170 + int(np.clip(20 * count, 330, 640)),
        margin={"l": label_width + 30, "r": 90, "t": 40, "b": label_width + 24},
        xaxis=create_state_axis(study, states, 0, 0.86, False, title="Source", tickangle=-90),
        yaxis=create_state_axis(study, states, 0, top, True, title="Target"),
        xaxis2=create_axis(0.88, 1, "Incoming<br>distance", nticks=3, showgrid=True, tickangle=-90),
        yaxis2=create_axis(top + 0.02, top + 0.12, "Outgoing<br>affinity", nticks=3),
        yaxis3=create_axis(0.9, 1, visible=False),
        coloraxis=create_colour_axis(matrix.colours, matrix.limits, MEASURE_TITLES[matrix.measure]),
        shapes=shapes,
        showlegend=True,
        legend=LEGEND_ON_TOP | {"itemclick": False, "itemdoubleclick": False},
    )


def _create_box(x: int, y: int, size: int, colour: str, width: float) -> Spec:
    corners = {"x0": x - 0.5, "y0": y - 0.5, "x1": x + size - 0.5, "y1": y + size - 0.5}
    return {"type": "rect", "line": {"color": colour, "width": width}} | corners


def draw_matplotlib(study: Study, matrix: AffinityMatrix) -> Figure:
    figure = create_page(study, DOUBLE_COLUMN_MM, 185 if matrix.tree else 170)
    rows = [["tree", "."]] * bool(matrix.tree) + [["outgoing", "."], ["matrix", "incoming"]]
    axes = figure.subplot_mosaic(rows, width_ratios=[8, 1], height_ratios=[1] * (len(rows) - 1) + [8])  # type: ignore[arg-type]
    main, outgoing, incoming = axes["matrix"], axes["outgoing"], axes["incoming"]
    positions, colours = np.arange(len(matrix.states)), get_state_colours(study, matrix.states)

    mesh = _draw_matrix(main, study, matrix)

    outgoing.bar(positions, matrix.outgoing, color=to_rgba_array(matrix.outgoing_colours, matrix.outgoing_opacities))
    outgoing.axhline(0, color="black", linewidth=0.5)
    outgoing.set(xlim=main.get_xlim(), xticks=[], ylabel="Outgoing\naffinity")
    outgoing.spines["bottom"].set_visible(False)
    incoming.scatter(matrix.incoming, positions, c=colours, s=min(14, 600 / len(positions)), clip_on=False)
    incoming.set(ylim=main.get_ylim(), yticks=[], xlabel="Incoming\ndistance")
    incoming.locator_params("x", nbins=3)
    incoming.tick_params("x", rotation=90)
    incoming.grid(axis="x")
    if matrix.tree:
        axes["tree"].add_collection(
            LineCollection([np.transpose(branch) for branch in matrix.tree], color=GREY, linewidth=0.7)
        )
        axes["tree"].set(xlim=main.get_xlim(), ylim=(0, 1.05 * max(max(ys) for _, ys in matrix.tree) or 1))
        axes["tree"].set_axis_off()
    figure.colorbar(
        mesh, ax=incoming, label=MEASURE_TITLES[matrix.measure], shrink=0.6, fraction=0.3, pad=0.2, aspect=25
    )
    draw_paradigm_legend(main, study)
    return figure


def draw_axes(axes: Axes, study: Study, matrix: AffinityMatrix) -> None:
    """The matrix without its marginal panels and its tree."""
    axes.figure.colorbar(_draw_matrix(axes, study, matrix), ax=axes, label=MEASURE_TITLES[matrix.measure], shrink=0.6)
    draw_paradigm_legend(axes, study)


def _draw_matrix(axes: Axes, study: Study, matrix: AffinityMatrix) -> QuadMesh:
    mesh = draw_heatmap(axes, matrix.values, matrix.colours, matrix.limits)
    draw_noise_marks(axes, matrix.marks)
    label_states(axes.xaxis, study, matrix.states, rotation=90)
    label_states(axes.yaxis, study, matrix.states)
    axes.set(xlabel="Source", ylabel="Target")
    palette = get_paradigm_colours(study)
    for paradigm, start, stop in matrix.blocks if len(palette) > 1 else []:
        corner, size = (start - 0.5, start - 0.5), stop - start
        axes.add_patch(Rectangle(corner, size, size, fill=False, color=palette[paradigm], linewidth=1.3, clip_on=False))
    return mesh


DRAWING = Drawing(draw_plotly, draw_matplotlib, draw_axes)


@define_plot
def plot_affinity_matrix(
    study: Study,
    *,
    measure: Measure = "affinity",
    order: Order = "paradigm",
    mark_noise: bool = True,
    engine: Engine = "plotly",
    axes: UserAxes = None,
) -> AnyFigure:
    """Plot how well each single source serves each target (Fig. 3A).

    With `axes`, the matrix is drawn without its marginal panels.
    """
    return draw_figure(study, compute_affinity_matrix(study, measure, order, mark_noise), DRAWING, engine, axes)
