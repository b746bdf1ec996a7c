"""Recovery against minutes, with the best protocol at each step."""

from dataclasses import dataclass
from typing import Unpack

import numpy as np
import pandas as pd
import plotly.graph_objects as go
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from taskonomy_core.planning.battery import get_measured_runs
from taskonomy_core.planning.curve import trace_recovery_curve
from taskonomy_core.planning.plan import compute_plan, create_request
from taskonomy_core.planning.request import PlanOptions, PlanRequest
from taskonomy_core.planning.wording import format_runs
from taskonomy_core.plotting.engines import AnyFigure, Drawing, Engine, UserAxes, draw_figure
from taskonomy_core.plotting.palette import ACCENT, CATEGORIES
from taskonomy_core.plotting.plot_functions import define_plot
from taskonomy_core.plotting.plotly_tools import (
    LIGHT_GREY,
    Spec,
    create_annotation,
    create_axis,
    create_figure,
    create_hover,
    escape_html,
)
from taskonomy_core.study import Study
lazy from taskonomy_core.plotting.matplotlib_tools import SINGLE_COLUMN_MM, create_page

AXIS_TITLES = ("Minutes per participant", "Mean recovery (%)")
MARKER_LABEL = "This protocol"
MARKER_COLOUR = CATEGORIES[5]
SUFFICIENT_SHARE = 0.9  # of the longest protocol's recovery


@dataclass(frozen=True)
class RecoveryCurve:
    table: pd.DataFrame
    """minutes, runs, recovery, low, high, extrapolated"""
    marker: tuple[float, float] | None
    """The plan's minutes and its recovery in percent."""
    answer: str
    caption: str

    def get_percent(self, column: str) -> np.ndarray:
        return 100 * self.table[column].to_numpy()


def compute_recovery_curve(study: Study, request: PlanRequest) -> RecoveryCurve:
    (steps, is_exhaustive), plan = trace_recovery_curve(study, request), compute_plan(study, request)
    longest = steps.iloc[-1]
    sufficient = steps[steps["recovery"] >= SUFFICIENT_SHARE * longest["recovery"]].iloc[0]
    choice = (
        "Each step is the best protocol of its length"
        if is_exhaustive
        else "There are too many protocols to try them all, so the steps add the most useful run per minute"
    )
    measured = get_measured_runs(study)
    is_extrapolated = [any(count > measured[task] for task, count in runs.items()) for runs in steps["runs"]]
    extrapolation = " Steps with more runs of a task than were measured are an extrapolation." * any(is_extrapolated)
    return RecoveryCurve(
        table=steps.assign(runs=[format_runs(study, runs) for runs in steps["runs"]], extrapolated=is_extrapolated),
        marker=None if plan.recovery is None else (plan.minutes, 100 * plan.recovery),
        answer=(
            f"The longest protocol takes {longest['minutes']:.1f} minutes and recovers {longest['recovery']:.0%}. "
            f"{sufficient['minutes']:.1f} minutes reach {SUFFICIENT_SHARE:.0%} of that."
        ),
        caption=f"{choice}, chosen inside each fold and scored on held-out subjects. The band is the 95% interval."
        + extrapolation,
    )


def draw_plotly(study: Study, curve: RecoveryCurve) -> go.Figure:
    steps = curve.table
    edge: Spec = {"type": "scatter", "mode": "lines", "x": steps["minutes"].to_numpy(), "hoverinfo": "skip"}
    lines = [
        f"{minutes:.1f} minutes: "
        f"{recovery:.0%}{' (extrapolated)' * extrapolated}<br>{escape_html(runs).replace(', ', '<br>')}"
        for minutes, runs, recovery, extrapolated in steps[["minutes", "runs", "recovery", "extrapolated"]].to_numpy()
    ]
    band = edge | {"line": {"width": 0, "shape": "hv"}}
    traces: list[Spec] = [
        band | {"y": curve.get_percent("low")},
        band | {"y": curve.get_percent("high"), "fill": "tonexty", "fillcolor": LIGHT_GREY},
        edge
        | {"mode": "lines+markers", "y": curve.get_percent("recovery"), "marker": {"size": 4}}
        | {"line": {"color": ACCENT, "shape": "hv"}}
        | create_hover(lines),
    ]
    annotations = []
    if curve.marker:
        x, y = curve.marker
        traces.append(edge | {"mode": "markers", "x": [x], "y": [y], "marker": {"color": MARKER_COLOUR, "size": 12}})
        arrow = {"showarrow": True, "ax": 24, "ay": 48, "arrowcolor": MARKER_COLOUR, "arrowwidth": 1}
        annotations.append(create_annotation(MARKER_LABEL, x, y, xref="x", yref="y", **arrow))
    return create_figure(
        study,
        traces,
        height=400,
        margin={"l": 56, "r": 10, "t": 10, "b": 50},
        xaxis=create_axis(title=AXIS_TITLES[0], rangemode="tozero"),
        yaxis=create_axis(title=AXIS_TITLES[1], rangemode="tozero"),
        annotations=annotations,
    )


def draw_axes(axes: Axes, study: Study, curve: RecoveryCurve) -> None:
    minutes = curve.table["minutes"]
    axes.fill_between(minutes, curve.get_percent("low"), curve.get_percent("high"), step="post", color="#E4E4E4")
    axes.plot(minutes, curve.get_percent("recovery"), "o-", color=ACCENT, ms=1.5, lw=1, drawstyle="steps-post")
    if curve.marker:
        axes.plot(*curve.marker, "o", color=MARKER_COLOUR, markersize=5)
        arrow = {"arrowstyle": "-", "color": MARKER_COLOUR, "linewidth": 0.6}
        axes.annotate(MARKER_LABEL, curve.marker, (12, -26), textcoords="offset points", ha="center", arrowprops=arrow)
    axes.set(xlabel=AXIS_TITLES[0], ylabel=AXIS_TITLES[1], xlim=(0, None), ylim=(0, None))


def draw_matplotlib(study: Study, curve: RecoveryCurve) -> Figure:
    figure = create_page(study, SINGLE_COLUMN_MM, 70)
    draw_axes(figure.subplots(), study, curve)
    return figure


DRAWING = Drawing(draw_plotly, draw_matplotlib, draw_axes)


@define_plot
def plot_recovery_curve(
    study: Study,
    minutes: float | None = None,
    *,
    engine: Engine = "plotly",
    axes: UserAxes = None,
    **options: Unpack[PlanOptions],
) -> AnyFigure:
    """Plot recovery against minutes, with the best protocol at each step and a mark on the planned one."""
    data = compute_recovery_curve(study, create_request(study, minutes=minutes, **options))
    return draw_figure(study, data, DRAWING, engine, axes)
