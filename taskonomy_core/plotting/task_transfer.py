"""Which task's run predicts which task's individual maps, as a directed matrix."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import plotly.graph_objects as go
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from taskonomy_core.errors import UnavailableError
from taskonomy_core.planning.battery import load_battery
from taskonomy_core.planning.transfer import compute_task_recoveries
from taskonomy_core.plotting.engines import AnyFigure, Drawing, Engine, UserAxes, draw_figure
from taskonomy_core.plotting.palette import SEQUENTIAL, shorten_label
from taskonomy_core.plotting.plot_functions import define_plot
from taskonomy_core.plotting.plotly_tools import (
    Spec,
    create_axis,
    create_colour_axis,
    create_figure,
    create_missing_layers,
    escape_html,
)
from taskonomy_core.study import Study
lazy from taskonomy_core.plotting.matplotlib_tools import DOUBLE_COLUMN_MM, SINGLE_COLUMN_MM, create_page, draw_heatmap

COLOURS = SEQUENTIAL[::-1]
SOURCE_TITLE, TARGET_TITLE, COLOUR_TITLE = "Scanned task, one run", "Predicted maps", "Recovery (%)"
MAX_ANNOTATED_TASKS = 12


@dataclass(frozen=True)
class TaskTransfer:
    labels: list[str]
    percent: np.ndarray
    """(targets, sources)"""
    table: pd.DataFrame
    answer: str
    caption: str

    @property
    def is_annotated(self) -> bool:
        return len(self.labels) <= MAX_ANNOTATED_TASKS

    @property
    def limits(self) -> tuple[float, float]:
        return 0, max(float(np.nanmax(self.percent)), 1)


def compute_task_transfer(study: Study) -> TaskTransfer:
    labels, table = load_battery(study).task_labels, compute_task_recoveries(study)
    if len(labels) < 2:
        raise UnavailableError("Transfer between tasks needs two tasks, and this study has one.")
    across = table[table["source_task"] != table["target_task"]].dropna()
    strongest = across.loc[[across["recovery"].idxmax()]].to_dict("records")[0]
    best_by_target = across.groupby("target_task")["recovery"].max()
    return TaskTransfer(
        labels=list(map(shorten_label, labels.values())),
        percent=100 * table["recovery"].to_numpy().reshape(len(labels), -1).T,
        table=table,
        answer=(
            f"The strongest prediction is from {labels[strongest['source_task']]} to "
            f"{labels[strongest['target_task']]}: one run recovers {strongest['recovery']:.0%} of its maps. The "
            "hardest "
            f"to infer is {labels[str(best_by_target.idxmin())]}, of which no other task's run recovers more than "
            f"{best_by_target.min():.0%}."
        ),
        caption=(
            "Each cell is the held-out recovery of the row's maps from one run of the column's task, as a mean over "
            "the row's measurable states. The diagonal is a task's own run. Runs differ in length."
        ),
    )


def draw_plotly(study: Study, data: TaskTransfer) -> go.Figure:
    labels = list(map(escape_html, data.labels))
    lines = [
        [f"{source} → {target}: {value:.0f}%" for source, value in zip(labels, row, strict=True)]
        for target, row in zip(labels, data.percent, strict=True)
    ]
    heatmap = {"type": "heatmap", "z": data.percent, "coloraxis": "coloraxis", "hoverongaps": False}
    heatmap |= {"hovertext": lines, "hoverinfo": "text"}
    if data.is_annotated:
        heatmap |= {"texttemplate": "%{z:.0f}", "xgap": 1, "ygap": 1}
    ticks: Spec = {"tickvals": list(range(len(labels))), "ticktext": labels, "showgrid": False, "automargin": True}
    width = 40 + round(6.8 * max(map(len, data.labels)))
    return create_figure(
        study,
        [heatmap, *create_missing_layers(heatmap)],
        height=width + int(np.clip(24 * len(labels), 340, 900)),
        margin={"l": width, "r": 10, "t": width - 20, "b": 4},
        xaxis=create_axis(title=SOURCE_TITLE, side="top", tickangle=-45, **ticks),
        yaxis=create_axis(title=TARGET_TITLE, autorange="reversed", **ticks),
        coloraxis=create_colour_axis(COLOURS, data.limits, COLOUR_TITLE),
    )


def draw_matplotlib(study: Study, data: TaskTransfer) -> Figure:
    width_mm = SINGLE_COLUMN_MM if data.is_annotated else DOUBLE_COLUMN_MM
    figure = create_page(study, width_mm, 0.9 * width_mm)
    draw_axes(figure.subplots(), study, data)
    return figure


def draw_axes(axes: Axes, study: Study, data: TaskTransfer) -> None:
    axes.figure.colorbar(
        draw_heatmap(axes, data.percent, COLOURS, data.limits), ax=axes, label=COLOUR_TITLE, shrink=0.7
    )
    for row, column in np.argwhere(np.isfinite(data.percent) & data.is_annotated).tolist():
        value = data.percent[row, column]
        colour = "white" if value > data.limits[1] / 2 else "black"
        axes.text(column, row, f"{value:.0f}", ha="center", va="center", size=6, color=colour)
    axes.set_xticks(range(len(data.labels)), data.labels, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(data.labels)), data.labels)
    axes.set(xlabel=SOURCE_TITLE, ylabel=TARGET_TITLE)


DRAWING = Drawing(draw_plotly, draw_matplotlib, draw_axes)


@define_plot
def plot_task_transfer(study: Study, *, engine: Engine = "plotly", axes: UserAxes = None) -> AnyFigure:
    """Plot how much of each task's individual maps one run of each task recovers."""
    return draw_figure(study, compute_task_transfer(study), DRAWING, engine, axes)
