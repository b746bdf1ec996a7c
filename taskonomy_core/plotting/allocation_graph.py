"""Fig. 4B: one allocation as a graph."""

from dataclasses import dataclass
from typing import NamedTuple, Unpack

import numpy as np
import pandas as pd
import plotly.graph_objects as go
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from taskonomy_core.allocation import Allocation, Scenario
from taskonomy_core.allocation.scenario import AllocationOptions
from taskonomy_core.allocation.sweeps import require_allocation
from taskonomy_core.allocation.wording import (
    describe_allocation,
    describe_budget,
    describe_constraints,
    describe_set_size,
    tabulate_roles,
)
from taskonomy_core.plotting.engines import AnyFigure, Drawing, Engine, UserAxes, draw_figure
from taskonomy_core.plotting.options import create_default_scenario
from taskonomy_core.plotting.palette import MAX_LABELLED_STATES, shorten_label
from taskonomy_core.plotting.plot_functions import define_plot
from taskonomy_core.plotting.plotly_tools import (
    LEGEND_ON_TOP,
    Spec,
    create_annotation,
    create_axis,
    create_figure,
    create_legend_traces,
    escape_html,
)
from taskonomy_core.plotting.ring import GraphLayout, Node, compute_layout, create_graph_traces, draw_graph
from taskonomy_core.study import Study
lazy from taskonomy_core.plotting.matplotlib_tools import create_page, draw_paradigm_legend

LABEL_RADIUS = 1.09


class Label(NamedTuple):
    """Along the radius, and never upside down."""

    text: str
    x: float
    y: float
    degrees: float
    bold: bool


@dataclass(frozen=True)
class AllocationGraph:
    allocation: Allocation
    drawing: GraphLayout
    labels: list[Label]
    table: pd.DataFrame
    answer: str
    caption: str


def compute_allocation_graph(study: Study, scenario: Scenario) -> AllocationGraph:
    allocation = require_allocation(study, scenario)
    layout = compute_layout(study, allocation)
    labelled = layout.nodes
    if len(labelled) > MAX_LABELLED_STATES:
        labelled = _thin_labels(layout.nodes)
    return AllocationGraph(
        allocation=allocation,
        drawing=layout,
        labels=[
            Label(
                shorten_label(study.labels[n.state]),
                n.x * LABEL_RADIUS,
                n.y * LABEL_RADIUS,
                (n.degrees + 90) % 180 - 90,
                n.supervised,
            )
            for n in labelled
        ],
        table=tabulate_roles(study, allocation),
        answer=describe_allocation(study, scenario, allocation),
        caption=(
            f"The allocation (Eq. 8) for {describe_budget(scenario)} and {describe_set_size(scenario)}. Filled "
            "states are supervised; each open state is reached from those whose curves meet at its arrowhead."
            + describe_constraints(study, scenario)
        ),
    )


def _thin_labels(nodes: list[Node]) -> list[Node]:
    """The supervised states whose labels do not overlap."""
    labelled, next_free_index = [], 0.0
    for index, node in enumerate(nodes[:-2]):
        if node.supervised and index >= next_free_index:
            labelled.append(node)
            next_free_index = index + len(nodes) / (1.5 * MAX_LABELLED_STATES)
    return labelled


RING_PIXELS = 170
ONE_AND_A_HALF_COLUMNS_MM = 120


def draw_plotly(study: Study, graph: AllocationGraph) -> go.Figure:
    extent = 1.12 + 8 * max((len(label.text) for label in graph.labels), default=0) / RING_PIXELS
    size = min(20.0, 900 / len(graph.drawing.nodes))
    return create_figure(
        study,
        create_graph_traces(study, [(graph.drawing, 0, 0)], size, 1.8) + create_legend_traces(study),
        height=round(2 * extent * RING_PIXELS) + 70,
        margin={"l": 4, "r": 4, "t": 44, "b": 0},
        xaxis=create_axis(visible=False, range=[-extent, extent], constrain="domain"),
        yaxis=create_axis(visible=False, range=[-extent, extent], scaleanchor="x"),
        annotations=[_create_radial_annotation(label) for label in graph.labels],
        showlegend=True,
        legend=LEGEND_ON_TOP | {"itemclick": False, "itemdoubleclick": False, "font": {"size": 11}},
    )


def _create_radial_annotation(label: Label) -> Spec:
    """Plotly anchors the box around rotated text, so take the corner of that box that faces the centre."""
    x_anchor = "center" if abs(label.x) < 0.1 else "left" if label.x > 0 else "right"
    y_anchor = "middle" if abs(label.y) < 0.1 else "bottom" if label.y > 0 else "top"
    sine, cosine = np.abs(np.sin(np.radians(label.degrees))), np.abs(np.cos(np.radians(label.degrees)))
    return create_annotation(
        f"<b>{escape_html(label.text)}</b>" if label.bold else escape_html(label.text),
        label.x,
        label.y,
        xref="x",
        yref="y",
        xanchor=x_anchor,
        yanchor=y_anchor,
        xshift=0 if x_anchor == "center" else -8 * sine * np.sign(label.x),
        yshift=0 if y_anchor == "middle" else -8 * cosine * np.sign(label.y),
        textangle=-label.degrees,
        font={"size": 12},
    )


def draw_matplotlib(study: Study, graph: AllocationGraph) -> Figure:
    figure = create_page(study, ONE_AND_A_HALF_COLUMNS_MM, 135)
    draw_axes(figure.subplots(), study, graph)
    return figure


def draw_axes(axes: Axes, study: Study, graph: AllocationGraph) -> None:
    draw_graph(axes, graph.drawing, np.zeros(2), min(9.0, 400 / len(graph.drawing.nodes)), 0.9)
    for label in graph.labels:
        side = (
            "left"
            if np.cos(np.radians(label.degrees)) * label.x + np.sin(np.radians(label.degrees)) * label.y > 0
            else "right"
        )
        weight = "bold" if label.bold else "normal"
        axes.text(
            label.x,
            label.y,
            label.text,
            rotation=label.degrees,
            rotation_mode="anchor",
            ha=side,
            va="center",
            size=7,
            weight=weight,
            in_layout=False,
        )
    longest_mm = 1.6 * max((len(label.text) for label in graph.labels), default=0)
    extent = 1.1 / (1 - longest_mm / (ONE_AND_A_HALF_COLUMNS_MM / 2 - 3))
    axes.set(xlim=(-extent, extent), ylim=(-extent, extent), aspect="equal")
    axes.set_axis_off()
    draw_paradigm_legend(axes, study)


DRAWING = Drawing(draw_plotly, draw_matplotlib, draw_axes)


@define_plot
def plot_allocation(
    study: Study,
    budget: float | None = None,
    max_sources: int | None = None,
    *,
    engine: Engine = "plotly",
    axes: UserAxes = None,
    **options: Unpack[AllocationOptions],
) -> AnyFigure:
    """Plot one allocation as a graph (Fig. 4B)."""
    scenario = create_default_scenario(study, budget, max_sources, **options)
    return draw_figure(study, compute_allocation_graph(study, scenario), DRAWING, engine, axes)
