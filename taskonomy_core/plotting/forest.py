"""Rows of estimates with intervals, in panels side by side. Several figures are drawn this way."""

import textwrap
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import plotly.graph_objects as go
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure
lazy from matplotlib.ticker import MaxNLocator

from taskonomy_core.noise.measurements import describe_unknown_noise, is_noise_known
from taskonomy_core.plotting.engines import Drawing
from taskonomy_core.plotting.palette import (
    ACCENT,
    GREY,
    MAX_LABELLED_STATES,
    get_state_colours,
    shorten_label,
    sort_by_paradigm,
)
from taskonomy_core.plotting.plotly_tools import (
    Spec,
    create_annotation,
    create_axis,
    create_figure,
    create_hover,
    escape_html,
    get_axis_suffix,
    split_domain,
)
from taskonomy_core.statistics.control_contrasts import ALL_TARGETS
from taskonomy_core.study import Study
lazy from taskonomy_core.plotting.matplotlib_tools import (
    DOUBLE_COLUMN_MM,
    GRID_STYLE,
    MM_PER_INCH,
    create_page,
    get_footer_mm,
)

FILLED = "Lines are 95% intervals; filled points can be told from zero, with false discoveries held to 5%."
TITLE_CHARACTERS = 90  # across all panels


class ForestPanel(NamedTuple):
    title: str
    rows: pd.DataFrame
    """value, low, high, filled"""
    reference: float = 0.0
    limits: tuple[float, float] | None = None


@dataclass(frozen=True)
class ForestPlot:
    labels: list[str]
    colours: list[str]
    panels: list[ForestPanel]
    axis_title: str
    table: pd.DataFrame
    answer: str
    caption: str

    def wrap_title(self, panel: ForestPanel) -> list[str]:
        return textwrap.wrap(panel.title, TITLE_CHARACTERS // len(self.panels))


def create_rows(table: pd.DataFrame, value: str = "value", filled: str = "distinct") -> pd.DataFrame:
    columns = table.reindex(columns=[value, "low", "high"]).astype(float).set_axis(["value", "low", "high"], axis=1)
    return columns.assign(filled=table[filled].fillna(False).astype(bool) if filled in table else True)


def label_targets(study: Study, present: set[str]) -> tuple[list[str], list[str], list[str]]:
    """The keys, labels and colours of a row for all targets and one for each of `present`."""
    targets = [state for state in sort_by_paradigm(study) if state in present][:MAX_LABELLED_STATES]
    labels = ["All targets", *(shorten_label(study.labels[target]) for target in targets)]
    return [ALL_TARGETS, *targets], labels, [ACCENT, *get_state_colours(study, targets)]


def describe_intervals(study: Study) -> str:
    return FILLED if is_noise_known(study) else describe_unknown_noise(study)


def draw_plotly(study: Study, data: ForestPlot) -> go.Figure:
    traces: list[Spec] = []
    axes, annotations, shapes = {}, [], []
    labels, positions = list(map(escape_html, data.labels)), np.arange(len(data.labels))
    spans = split_domain(len(data.panels), 0.035)
    for index, (panel, (start, stop)) in enumerate(zip(data.panels, spans, strict=True)):
        rows, x = panel.rows, f"x{get_axis_suffix(index)}"
        lines = [
            label
            + (f": {value:.4g}" if np.isfinite(value) else "")
            + (f" ({low:.4g} to {high:.4g})" if np.isfinite(low) else "")
            for label, (value, low, high) in zip(labels, rows[["value", "low", "high"]].to_numpy(), strict=True)
        ]
        bars = {"array": rows["high"] - rows["value"], "arrayminus": rows["value"] - rows["low"], "width": 0}
        symbols = np.where(rows["filled"], "circle", "circle-open")
        traces.append(
            {"type": "scatter", "mode": "markers", "x": rows["value"], "y": positions, "xaxis": x, "cliponaxis": False}
            | {
                "marker": {
                    "color": data.colours,
                    "size": 9,
                    "symbol": symbols,
                    "line": {"width": 1.5, "color": data.colours},
                }
            }
            | {"error_x": bars | {"color": GREY, "thickness": 1.2}}
            | create_hover(lines)
        )
        limits: Spec = {"range": [panel.limits[0] - 0.03, panel.limits[1] + 0.03]} if panel.limits else {}
        ticks = 4 if len(spans) > 3 else 6
        axes[f"xaxis{get_axis_suffix(index)}"] = create_axis(
            start, stop, showgrid=True, nticks=ticks, tickangle=0, **limits
        )
        reference = {"x0": panel.reference, "x1": panel.reference, "y0": 0, "y1": 1, "xref": x, "yref": "paper"}
        shapes.append({"type": "line", "line": {"color": GREY, "width": 1, "dash": "dot"}} | reference)
        title = "<br>".join(data.wrap_title(panel))
        annotations.append(
            create_annotation(title, (start + stop) / 2, 1, xanchor="center", yanchor="bottom", font={"size": 12})
        )
    annotations.append(
        create_annotation(data.axis_title, 0.5, 0, xanchor="center", yanchor="top", yshift=-24, font={"size": 12})
    )
    top = 12 + 17 * max(len(data.wrap_title(panel)) for panel in data.panels)
    return create_figure(
        study,
        traces,
        height=top + 76 + int(np.clip(22 * len(labels), 150, 1100)),
        margin={"l": 14 + round(6.6 * max(map(len, data.labels))), "r": 20, "t": top, "b": 46},
        yaxis=create_axis(tickvals=positions, ticktext=labels, range=[len(labels) - 0.5, -0.5], showgrid=True),
        annotations=annotations,
        shapes=shapes,
        **axes,
    )


def draw_matplotlib(study: Study, data: ForestPlot) -> Figure:
    title_lines = max(len(data.wrap_title(panel)) for panel in data.panels)
    figure = create_page(
        study, DOUBLE_COLUMN_MM, 18 + 3 * title_lines + float(np.clip(3.8 * len(data.labels), 25, 190))
    )
    panels = figure.subplots(1, len(data.panels), sharey=True, squeeze=False)[0]
    _draw_panels(list(panels), data)
    if len(panels) > 1:
        panels[len(panels) // 2].set_xlabel(" ")  # reserves space for a title across all panels
        bottom = (get_footer_mm(study, DOUBLE_COLUMN_MM) + 0.7) / (figure.get_figheight() * MM_PER_INCH)
        figure.text(0.56, bottom, data.axis_title, ha="center", va="bottom")
    return figure


def draw_axes(axes: Axes, study: Study, data: ForestPlot) -> None:
    """For a plot with one panel."""
    _draw_panels([axes], data)


def _draw_panels(panels: list[Axes], data: ForestPlot) -> None:
    for axes, panel in zip(panels, data.panels, strict=True):
        draw_panel(axes, data, panel)
        axes.xaxis.set_major_locator(MaxNLocator(2 if len(panels) > 3 else 5))
        axes.tick_params(left=False)
        axes.tick_params("x", labelsize=6 if len(panels) > 3 else 7)
        axes.grid(axis="y", **GRID_STYLE)
        axes.set_axisbelow(True)
    panels[0].set_yticks(range(len(data.labels)), data.labels)
    if len(panels) == 1:
        panels[0].set_xlabel(data.axis_title)


def draw_panel(axes: Axes, data: ForestPlot, panel: ForestPanel) -> None:
    positions = np.arange(len(data.labels))
    rows = panel.rows
    axes.axvline(panel.reference, color=GREY, linewidth=0.6, linestyle=":")
    axes.hlines(positions, rows["low"], rows["high"], color=GREY, linewidth=0.8)
    faces = np.where(rows["filled"], data.colours, "#FFFFFF")
    axes.scatter(rows["value"], positions, 14, faces, edgecolors=data.colours, linewidths=0.8, zorder=3, clip_on=False)
    axes.set(title="\n".join(data.wrap_title(panel)), ylim=(len(positions) - 0.5, -0.5))
    if panel.limits:
        axes.set_xlim(panel.limits[0] - 0.03, panel.limits[1] + 0.03)


DRAWING = Drawing(draw_plotly, draw_matplotlib, draw_axes)
