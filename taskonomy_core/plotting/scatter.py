"""Transfers as points, in panels side by side. Several figures are drawn this way."""

from dataclasses import dataclass

import pandas as pd
import plotly.graph_objects as go
lazy from matplotlib.figure import Figure

from taskonomy_core.plotting.engines import Drawing
from taskonomy_core.plotting.palette import ACCENT
from taskonomy_core.plotting.plotly_tools import (
    create_annotation,
    create_axis,
    create_figure,
    create_hover,
    escape_html,
    get_axis_suffix,
    split_domain,
)
from taskonomy_core.study import Study
lazy from taskonomy_core.plotting.matplotlib_tools import DOUBLE_COLUMN_MM, create_page


@dataclass(frozen=True)
class ScatterPlot:
    axis_titles: tuple[str, str]
    panels: dict[str, pd.DataFrame]
    """target, sources, first, second"""
    table: pd.DataFrame
    answer: str
    caption: str


def draw_plotly(study: Study, data: ScatterPlot) -> go.Figure:
    traces, axes, annotations = [], {}, []
    spans = split_domain(len(data.panels), 0.05)
    for index, ((title, cells), (start, stop)) in enumerate(zip(data.panels.items(), spans, strict=True)):
        pairs = cells[["target", "sources"]].to_numpy()
        traces.append(
            {"type": "scatter", "mode": "markers", "x": cells["first"], "y": cells["second"]}
            | {"xaxis": f"x{get_axis_suffix(index)}", "marker": {"color": ACCENT, "size": 7, "opacity": 0.6}}
            | create_hover(
                [escape_html(f"{study.format_sources(sources)} → {study.labels[target]}") for target, sources in pairs]
            )
        )
        axes[f"xaxis{get_axis_suffix(index)}"] = create_axis(
            start, stop, escape_html(data.axis_titles[0]), showgrid=True
        )
        annotations.append(create_annotation(title, (start + stop) / 2, 1, xanchor="center", yanchor="bottom"))
    margin = {"l": 60, "r": 10, "t": 30, "b": 50}
    return create_figure(
        study,
        traces,
        440,
        margin,
        yaxis=create_axis(title=escape_html(data.axis_titles[1])),
        annotations=annotations,
        **axes,
    )


def draw_matplotlib(study: Study, data: ScatterPlot) -> Figure:
    figure = create_page(study, DOUBLE_COLUMN_MM, 90)
    panels = figure.subplots(1, len(data.panels), sharey=True, squeeze=False)[0]
    for axes, (title, cells) in zip(panels, data.panels.items(), strict=True):
        axes.scatter(cells["first"], cells["second"], 9, ACCENT, alpha=0.6, linewidths=0)
        axes.set(title=title, xlabel=data.axis_titles[0])
        axes.grid()
    panels[0].set_ylabel(data.axis_titles[1])
    return figure


DRAWING = Drawing(draw_plotly, draw_matplotlib)
