"""One target's sets: the measured distance against the mean of the members' own (Eq. 9)."""

from dataclasses import replace
from itertools import cycle

import plotly.graph_objects as go
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from taskonomy_core.errors import UnavailableError
from taskonomy_core.plotting.engines import AnyFigure, Drawing, Engine, UserAxes, draw_figure
from taskonomy_core.plotting.palette import CATEGORIES, GREY
from taskonomy_core.plotting.plot_functions import define_plot
from taskonomy_core.plotting.plotly_tools import (
    LEGEND_ON_TOP,
    Spec,
    create_axis,
    create_figure,
    create_hover,
    escape_html,
)
from taskonomy_core.plotting.target_subsets import TargetSubsets, compute_target_subsets
from taskonomy_core.study import Study
lazy from taskonomy_core.plotting.matplotlib_tools import SINGLE_COLUMN_MM, create_page, draw_legend


def compute_set_predictions(study: Study, target: str | None = None) -> TargetSubsets:
    subsets = compute_target_subsets(study, target)
    sets = subsets.table[subsets.table["size"] > 1].dropna(subset="predicted")
    if sets.empty:
        raise UnavailableError(f"No set for {study.labels[subsets.target]} has all of its members measured alone.")
    return replace(
        subsets,
        table=sets,
        answer=(
            f"{(sets['distance'] < sets['predicted']).sum()} of {len(sets)} sets do better than the average of their "
            "members."
        ),
        caption=(
            "Below the line, a set does better than the average of its members (Eq. 9). That alone shows no "
            "interaction: a set also has more encoders."
        ),
    )


def draw_plotly(study: Study, subsets: TargetSubsets) -> go.Figure:
    sets = subsets.table
    limits = [sets[["predicted", "distance"]].min(axis=None), sets[["predicted", "distance"]].max(axis=None)]
    traces: list[Spec] = [
        {
            "type": "scatter",
            "mode": "lines",
            "x": limits,
            "y": limits,
            "name": "As predicted",
            "line": {"color": GREY, "dash": "dot"},
            "hoverinfo": "skip",
        }
    ]
    for number, (size, rows) in enumerate(sets.groupby("size")):
        marker = {"color": CATEGORIES[number % len(CATEGORIES)], "size": 9, "symbol": number % 5}
        traces.append(
            {
                "type": "scatter",
                "mode": "markers",
                "name": f"{size} sources",
                "x": rows["predicted"],
                "y": rows["distance"],
                "marker": marker,
            }
            | create_hover([escape_html(study.format_sources(sources)) for sources in rows["sources"]])
        )
    return create_figure(
        study,
        traces,
        height=420,
        margin={"l": 70, "r": 10, "t": 36, "b": 50},
        xaxis=create_axis(title="Predicted distance (Eq. 9)"),
        yaxis=create_axis(title="Measured distance"),
        showlegend=True,
        legend=LEGEND_ON_TOP | {"itemsizing": "trace"},
    )


def draw_matplotlib(study: Study, subsets: TargetSubsets) -> Figure:
    figure = create_page(study, SINGLE_COLUMN_MM, 85)
    draw_axes(figure.subplots(), study, subsets)
    return figure


def draw_axes(axes: Axes, study: Study, subsets: TargetSubsets) -> None:
    for (size, sets), colour in zip(subsets.table.groupby("size"), cycle(CATEGORIES)):
        axes.scatter(sets["predicted"], sets["distance"], 12, colour, label=f"{size} sources")
    axes.axline((subsets.table["predicted"].mean(),) * 2, slope=1, color=GREY, linestyle=":", linewidth=0.8)
    axes.set(xlabel="Predicted distance (Eq. 9)", ylabel="Measured distance")
    draw_legend(axes, *axes.get_legend_handles_labels(), column_count=4)


DRAWING = Drawing(draw_plotly, draw_matplotlib, draw_axes)


@define_plot
def plot_set_predictions(
    study: Study, *, target: str | None = None, engine: Engine = "plotly", axes: UserAxes = None
) -> AnyFigure:
    """Plot each set's distance against the mean of its members' own (Eq. 9)."""
    return draw_figure(study, compute_set_predictions(study, target), DRAWING, engine, axes)
