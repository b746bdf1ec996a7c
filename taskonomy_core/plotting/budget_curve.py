"""What each budget gains, against simpler policies."""

from dataclasses import dataclass

import pandas as pd
import plotly.graph_objects as go
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from taskonomy_core.allocation.policies import RANDOM, RANDOM_DRAWS
from taskonomy_core.allocation.scenario import Scenario
from taskonomy_core.allocation.sweeps import solve_cached
from taskonomy_core.allocation.wording import (
    describe_constraints,
    describe_set_size,
    get_objective_name,
    prepend_caveat,
)
from taskonomy_core.plotting.engines import Drawing
from taskonomy_core.plotting.palette import ACCENT, CATEGORIES, GREY
from taskonomy_core.plotting.plot_functions import create_allocation_plot
from taskonomy_core.plotting.plotly_tools import (
    LEGEND_ON_TOP,
    LIGHT_GREY,
    create_annotation,
    create_axis,
    create_figure,
    create_hover,
    escape_html,
)
from taskonomy_core.statistics.robustness import OPTIMUM, score_policies
from taskonomy_core.study import Study
lazy from taskonomy_core.plotting.matplotlib_tools import DOUBLE_COLUMN_MM, create_page

KNEE_LABEL = "Diminishing returns"
SCORING = {
    "subjects": (
        "Every policy chooses on one half of the held-out {unit}s and is scored on the other, both ways round, so "
        "the optimum can lose. The pools were screened on the loss of all held-out {unit}s."
    ),
    "seeds": "Every policy chooses on one half of the repeats and is scored on the other, both ways round.",
    "nothing": "The policies are scored on the distances that chose them, so the optimum has selection bias.",
}


@dataclass(frozen=True)
class BudgetCurve:
    budget: float
    budget_title: str
    axis_title: str
    comparison_title: str
    curve: pd.DataFrame
    """The left panel: x, y, label, is_knee."""
    colours: dict[str, str]
    """By policy."""
    halves: str
    """A key of `SCORING`."""
    table: pd.DataFrame
    answer: str
    caption: str

    def select_policy(self, policy: str) -> pd.DataFrame:
        return self.table[self.table["policy"] == policy]


def compute_budget_curve(study: Study, scenario: Scenario) -> BudgetCurve:
    table, halves = score_policies(study, scenario)
    optima = table[table["policy"] == OPTIMUM]
    optimum = table["budget"].map(optima.set_index("budget")["total_distance"])
    above = {f"{name}_above_optimum": table[name] - optimum for name in ("low", "high")}
    table = table.assign(above_optimum=table["total_distance"] - optimum, **above)
    held_out = "" if halves == "nothing" else "held-out "
    score_name = held_out + get_objective_name(scenario)
    return BudgetCurve(
        budget_title="Minutes per subject" if scenario.in_minutes else "Budget",
        axis_title=score_name.capitalize(),
        comparison_title="Distance above the optimum",
        curve=pd.DataFrame({"x": optima["budget"], "y": optima["total_distance"], "label": "", "is_knee": False}),
        budget=scenario.budget,
        colours=dict(zip(table["policy"].unique(), CATEGORIES, strict=False)) | {RANDOM: GREY},
        halves=halves,
        table=table,
        answer=prepend_caveat(
            solve_cached(study, scenario), _describe_policies(table[table["budget"] == scenario.budget], score_name)
        ),
        caption=(
            f"Left: the optimum's {score_name} at each budget, with {describe_set_size(scenario)}. Right: how "
            f"much more simpler policies cost, where they cover every target; for {RANDOM_DRAWS} random choices, the "
            f"median and 5% to 95%. {SCORING[halves].format(unit=study.split_by)}"
            + describe_constraints(study, scenario)
        ),
    )


def _describe_policies(at_budget: pd.DataFrame, score_name: str) -> str:
    if at_budget.empty:
        return "The chosen budget has no solution; the curve starts where there is one."
    optimum, *others = at_budget.to_dict("records")
    extra = [
        f"{row['policy'].lower()} " + (f"{row['above_optimum']:+.4f}" if row["valid_share"] else "leaves a target out")
        for row in others
    ]
    return (
        f"At a budget of {optimum['budget']:g}, the optimum has a {score_name} of {optimum['total_distance']:.4f}. "
        f"Against that: {'; '.join(extra)}."
    )


def draw_plotly(study: Study, curve: BudgetCurve) -> go.Figure:
    optimum, random = curve.select_policy(OPTIMUM), curve.select_policy(RANDOM)
    points = curve.curve
    line = {"type": "scatter", "mode": "lines", "x": optimum["budget"], "hoverinfo": "x+y+name"}
    right = line | {"xaxis": "x2", "yaxis": "y2"}
    edge = right | {"line": {"width": 0}, "showlegend": False}
    traces = [
        {"type": "scatter", "mode": "lines+markers", "x": points["x"], "y": points["y"], "showlegend": False}
        | {"line": {"color": ACCENT, "shape": "hv" if points["label"].any() else "linear"}}
        | create_hover(
            [f"{x:.4g}: {y:.4g}<br>{escape_html(label)}" for x, y, label in points[["x", "y", "label"]].to_numpy()]
        ),
        edge | {"y": random["low_above_optimum"], "name": "Random, 5%"},
        edge | {"y": random["high_above_optimum"], "name": "Random, 95%", "fill": "tonexty", "fillcolor": LIGHT_GREY},
        *(
            right | {"y": curve.select_policy(policy)["above_optimum"], "name": policy, "line": {"color": colour}}
            for policy, colour in curve.colours.items()
        ),
    ]
    chosen = {
        "type": "line",
        "x0": curve.budget,
        "x1": curve.budget,
        "y0": 0,
        "y1": 1,
        "yref": "paper",
        "line": {"color": GREY, "dash": "dot", "width": 1},
    }
    return create_figure(
        study,
        traces,
        height=400,
        margin={"l": 60, "r": 10, "t": 36, "b": 50},
        xaxis=create_axis(0, 0.45, curve.budget_title),
        yaxis=create_axis(title=curve.axis_title),
        xaxis2=create_axis(0.56, 1, curve.budget_title, anchor="y2"),
        yaxis2=create_axis(title=curve.comparison_title, anchor="x2", rangemode="tozero"),
        annotations=[
            create_annotation(KNEE_LABEL, x, y, xref="x", yref="y", showarrow=True, ax=50, ay=-40, arrowcolor=GREY)
            for x, y in points.loc[points["is_knee"], ["x", "y"]].to_numpy()
        ],
        shapes=[chosen, chosen | {"xref": "x2"}],
        showlegend=True,
        legend=LEGEND_ON_TOP | {"itemsizing": "trace", "traceorder": "normal"},
    )


def draw_curve(axes: Axes, curve: BudgetCurve) -> None:
    points = curve.curve
    style = "steps-post" if points["label"].any() else "default"
    axes.plot(points["x"], points["y"], "o-", color=ACCENT, markersize=2.5, linewidth=1, drawstyle=style)
    for x, y in points.loc[points["is_knee"], ["x", "y"]].to_numpy():
        arrow = {"arrowstyle": "->", "color": GREY, "linewidth": 0.6}
        axes.annotate(KNEE_LABEL, (x, y), (12, 22), textcoords="offset points", arrowprops=arrow)
    axes.axvline(curve.budget, color=GREY, linewidth=0.6, linestyle=":")
    axes.set(xlabel=curve.budget_title, ylabel=curve.axis_title)


def draw_matplotlib(study: Study, curve: BudgetCurve) -> Figure:
    figure = create_page(study, DOUBLE_COLUMN_MM, 72)
    left, right = figure.subplots(1, 2)
    random = curve.select_policy(RANDOM)
    draw_curve(left, curve)
    band = (random["budget"], random["low_above_optimum"], random["high_above_optimum"])
    right.fill_between(*band, color=GREY, alpha=0.2, linewidth=0)
    for policy, colour in curve.colours.items():
        right.plot(
            *curve.select_policy(policy)[["budget", "above_optimum"]].to_numpy().T,
            color=colour,
            linewidth=1,
            label=policy,
        )
    right.axvline(curve.budget, color=GREY, linewidth=0.6, linestyle=":")
    right.set(xlabel=curve.budget_title, ylabel=curve.comparison_title)
    figure.legend(loc="outside upper center", ncols=5, handletextpad=0.5)
    return figure


DRAWING = Drawing(draw_plotly, draw_matplotlib)


plot_budget_curve = create_allocation_plot(
    "plot_budget_curve",
    "Plot what each budget gains, and how the optimum compares with simpler policies.",
    compute_budget_curve,
    DRAWING,
)
