"""Fig. 2D: the model's connections against functional connectivity."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import plotly.graph_objects as go
lazy from matplotlib.axes import Axes
lazy from matplotlib.colors import LogNorm
lazy from matplotlib.figure import Figure
lazy from matplotlib.ticker import NullFormatter

from taskonomy_core.plotting.engines import AnyFigure, Drawing, Engine, UserAxes, draw_figure
from taskonomy_core.plotting.palette import SEQUENTIAL
from taskonomy_core.plotting.plot_functions import define_plot
from taskonomy_core.plotting.plotly_tools import create_axis, create_colour_axis, create_figure
from taskonomy_core.study import Study
lazy from taskonomy_core.plotting.matplotlib_tools import SINGLE_COLUMN_MM, create_colour_map, create_page

BINS = 60
AXIS_TITLES = ("Functional connectivity (Pearson r)", "Model connection (gradient)")


@dataclass(frozen=True)
class Connections:
    counts: np.ndarray
    """(gradient bins, correlation bins); NaN where empty."""
    correlation_edges: np.ndarray
    gradient_edges: np.ndarray
    correlation: float
    table: pd.DataFrame
    answer: str
    caption: str


def compute_connections(study: Study) -> Connections:
    table = study.get_table("connections").dropna()
    counts, gradient_edges, correlation_edges = np.histogram2d(table["gradient"], table["correlation"], BINS)
    correlation = table["gradient"].corr(table["correlation"])
    return Connections(
        counts=np.where(counts > 0, counts, np.nan),
        correlation_edges=correlation_edges,
        gradient_edges=gradient_edges,
        correlation=correlation,
        table=table,
        answer=(
            f"Over {len(table):,} ordered pairs of regions, the model's connections correlate with functional "
            f"connectivity at r = {correlation:.2f}."
        ),
        caption=(
            "The gradient of a hidden region's reconstruction with respect to a visible region, in the model trained "
            f"on all states, against the two regions' correlation in held-out {study.split_by}s. Colour counts pairs "
            "of regions. Pairs are not independent, so r is descriptive."
        ),
    )


def draw_plotly(study: Study, pairs: Connections) -> go.Figure:
    density = {
        "type": "heatmap",
        "x": pairs.correlation_edges,
        "y": pairs.gradient_edges,
        "z": np.log10(pairs.counts),
        "customdata": pairs.counts,
        "hovertemplate": "%{customdata:,} pairs<extra></extra>",
        "hoverongaps": False,
        "coloraxis": "coloraxis",
    }
    decades = max(np.log10(np.nanmax(pairs.counts)), 1)
    scale = create_colour_axis(SEQUENTIAL[-2::-1], (0, decades), "Pairs of regions")
    scale["colorbar"] |= {
        "tickvals": list(range(int(decades) + 1)),
        "ticktext": [f"{10**n:,}" for n in range(int(decades) + 1)],
    }
    margin = {"l": 70, "r": 90, "t": 10, "b": 50}
    return create_figure(
        study,
        [density],
        500,
        margin,
        xaxis=create_axis(title=AXIS_TITLES[0]),
        yaxis=create_axis(title=AXIS_TITLES[1]),
        coloraxis=scale,
    )


def draw_matplotlib(study: Study, pairs: Connections) -> Figure:
    figure = create_page(study, SINGLE_COLUMN_MM, 75)
    draw_axes(figure.subplots(), study, pairs)
    return figure


def draw_axes(axes: Axes, study: Study, pairs: Connections) -> None:
    scale = LogNorm(1, max(np.nanmax(pairs.counts), 10))
    mesh = axes.pcolormesh(
        pairs.correlation_edges,
        pairs.gradient_edges,
        pairs.counts,
        cmap=create_colour_map(SEQUENTIAL[-2::-1]),
        norm=scale,
    )
    axes.set(xlabel=AXIS_TITLES[0], ylabel=AXIS_TITLES[1])
    axes.text(0.04, 0.96, f"r = {pairs.correlation:.2f}", transform=axes.transAxes, va="top")
    bar = axes.figure.colorbar(mesh, ax=axes, label="Pairs of regions", shrink=0.8, format="{x:,.0f}")
    bar.ax.yaxis.set_minor_formatter(NullFormatter())


DRAWING = Drawing(draw_plotly, draw_matplotlib, draw_axes)


@define_plot
def plot_connections(study: Study, *, engine: Engine = "plotly", axes: UserAxes = None) -> AnyFigure:
    """Plot the model's connections against functional connectivity (Fig. 2D)."""
    return draw_figure(study, compute_connections(study), DRAWING, engine, axes)
