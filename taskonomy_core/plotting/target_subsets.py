"""Every subset of one target's pool, measured and as predicted by Eq. 9."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import plotly.graph_objects as go
lazy from matplotlib.figure import Figure

from taskonomy_core.affinity import compute_pairwise_predictions
from taskonomy_core.noise.measurements import get_transfer_estimates
from taskonomy_core.plotting.engines import AnyFigure, Drawing, Engine, draw_figure
from taskonomy_core.plotting.options import resolve_target
from taskonomy_core.plotting.palette import ACCENT, GREY, MODEL_COLOURS
from taskonomy_core.plotting.plot_functions import define_plot
from taskonomy_core.plotting.plotly_tools import (
    LEGEND_ON_TOP,
    LIGHT_GREY,
    Spec,
    create_axis,
    create_figure,
    create_hover,
    create_state_axis,
    escape_html,
    get_label_width,
)
from taskonomy_core.statistics.uncertainty import compare_with_best, intervals
from taskonomy_core.study import Study
from taskonomy_core.text import format_distinctly
lazy from taskonomy_core.plotting.matplotlib_tools import DOUBLE_COLUMN_MM, create_page, label_states

POOL_WITHOUT_SETS = 5
MAX_SETS = 63


@dataclass(frozen=True)
class TargetSubsets:
    target: str
    pool: list[str]
    """Best single source first."""
    shown: pd.DataFrame
    """The sets that are drawn, by size and then distance."""
    references: dict[str, float]
    table: pd.DataFrame
    answer: str
    caption: str


def compute_target_subsets(study: Study, target: str | None = None) -> TargetSubsets:
    target = resolve_target(study, target)
    rows = compute_pairwise_predictions(study)
    rows = rows[rows["target"] == target].sort_values(["distance", "size"])
    singles = [sources[0] for sources in rows["sources"] if len(sources) == 1]
    in_sets = {source for sources in rows["sources"] if len(sources) > 1 for source in sources}
    members = in_sets or set(singles[:POOL_WITHOUT_SETS])
    table = rows[[members.issuperset(sources) for sources in rows["sources"]]]
    # Eq. 6 needs something to compare with, so a size with one set has only its distance.
    table = table.assign(affinity=table["affinity"].where(rows.duplicated("size", keep=False)))
    estimates = get_transfer_estimates(study).take(table.index.to_numpy())
    relative = estimates.center(np.zeros(len(table))).to_frame()
    table = table.join(intervals(study)[["distance_low", "distance_high"]]).assign(
        margin=(relative["high"] - relative["value"]).to_numpy(), behind_best=compare_with_best(estimates, 0).array
    )
    shown = table.head(MAX_SETS).sort_values(["size", "distance"])
    shown_sources = {source for sources in shown["sources"] for source in sources}
    reference_kinds = () if study.manifest.provenance == "imported" else ("gold", "fraction")
    references = {kind: study.get_mean_distances(kind).get(target) for kind in reference_kinds}

    best = rows.iloc[0]
    single_distance = rows.loc[rows["size"] == 1, "distance"].iloc[0] if singles else best["distance"]
    best_text, single_text = format_distinctly(best["distance"], single_distance)
    answer = (
        f"{study.full_labels[target]} is reached best from {study.format_sources(best['sources'])}, "
        f"at a distance of {best_text}"
    )
    if best["size"] > 1 and singles:
        answer += f"; its best single source, {study.labels[singles[0]]}, gives {single_text}"
    if (tied_count := (~table["behind_best"]).sum() - 1) > 0:
        answer += f". {tied_count} of its other {len(table) - 1} sets cannot be told from the best"
    noise = (
        " Open points can be told from the best set, and filled ones cannot. Lines are 95% intervals for a set's "
        "difference from the mean of these sets."
    )
    omitted = f" The {MAX_SETS} closest of its {len(table):,} sets are drawn." if len(table) > MAX_SETS else ""
    return TargetSubsets(
        target=target,
        pool=[source for source in singles if source in shown_sources] + sorted(shown_sources - set(singles)),
        shown=shown,
        references={kind: float(distance) for kind, distance in references.items() if distance is not None},
        table=table.sort_values(["size", "distance"])[
            [
                "target",
                "sources",
                "size",
                "distance",
                "distance_low",
                "distance_high",
                "behind_best",
                "predicted",
                "affinity",
            ]
        ],
        answer=answer + ".",
        caption=(
            "Each column is one set of sources, marked by the dots below it. Points are measured distances; "
            f"dashes are the mean of the members' own distances (Eq. 9).{noise if estimates.noise else ''}{omitted}"
        ),
    )


def draw_plotly(study: Study, subsets: TargetSubsets) -> go.Figure:
    """An UpSet plot. The references get a panel of their own: on one scale they would flatten the sets."""
    shown, pool = subsets.shown, subsets.pool
    columns = list(range(len(shown)))
    lines = [
        f"{escape_html(study.format_sources(sources))}<br>distance {distance:.4f}"
        for sources, distance in shown[["sources", "distance"]].to_numpy()
    ]
    memberships = [
        (x, y) for x, sources in enumerate(shown["sources"]) for y in (*sorted(map(pool.index, sources)), None)
    ]
    dots = {"type": "scatter", "yaxis": "y2", "hoverinfo": "skip", "showlegend": False}
    traces: list[Spec] = [
        {
            "type": "scatter",
            "mode": "markers",
            "name": "Measured",
            "y": shown["distance"],
            "marker": {
                "color": ACCENT,
                "size": 9,
                "symbol": np.where(shown["behind_best"].fillna(False), "circle-open", "circle"),
            },
            "error_y": {"array": shown["margin"], "width": 0, "thickness": 1, "color": GREY},
        }
        | create_hover(lines),
        {
            "type": "scatter",
            "mode": "markers",
            "name": "Predicted from single sources",
            "hoverinfo": "y",
            "y": shown["predicted"].where(shown["size"] > 1),
            "marker": {"symbol": "line-ew", "size": 11, "line": {"color": GREY, "width": 2}},
        },
        dots
        | {
            "mode": "markers",
            "x": columns * len(pool),
            "y": np.repeat(range(len(pool)), len(columns)),
            "marker": {"color": LIGHT_GREY, "size": 9},
        },
        dots
        | {
            "mode": "lines+markers",
            "x": [x for x, _ in memberships],
            "y": [y for _, y in memberships],
            "marker": {"size": 9},
            "line": {"color": ACCENT},
        },
    ]
    traces += [
        {
            "type": "scatter",
            "mode": "markers+text",
            "x": [0],
            "y": [distance],
            "xaxis": "x2",
            "yaxis": "y3",
            "showlegend": False,
            "text": [f" {kind.capitalize()} {distance:.3f}"],
            "textposition": "middle right",
            "hoverinfo": "skip",
            "cliponaxis": False,
            "marker": {"color": MODEL_COLOURS[kind], "size": 10, "symbol": "diamond"},
        }
        for kind, distance in subsets.references.items()
    ]
    if subsets.references:
        range_points = {
            "x": [-0.25] * 2,
            "y": [shown["distance"].min(), shown["distance"].max()],
            "xaxis": "x2",
            "yaxis": "y3",
        }
        traces.append(
            {
                "type": "scatter",
                "mode": "lines",
                "name": "Range of these sets",
                "line": {"color": ACCENT, "width": 7},
                "hoverinfo": "y",
            }
            | range_points
        )
    dots_height = min(22, 400 // len(pool)) * len(pool)
    split = dots_height / (dots_height + 270)
    starts = np.flatnonzero(np.diff(shown["size"])) + 0.5
    return create_figure(
        study,
        traces,
        height=dots_height + 340,
        margin={"l": max(get_label_width(study, pool), 70), "r": 10, "t": 36, "b": 6},
        xaxis=create_axis(0, 0.79 if subsets.references else 1, visible=False, range=[-0.7, len(shown) - 0.3]),
        yaxis=create_axis(split + 0.03, 1, "Distance (lower is better)"),
        yaxis2=create_state_axis(study, pool, 0, split, True),
        xaxis2=create_axis(0.86, 1, visible=False, range=[-0.45, 1.9], anchor="y3"),
        yaxis3=create_axis(
            split + 0.03, 1, anchor="x2", showgrid=False, showline=True, visible=bool(subsets.references)
        ),
        shapes=[
            {"type": "line", "x0": x, "x1": x, "y0": 0, "y1": 1, "yref": "paper", "line": {"color": LIGHT_GREY}}
            for x in starts
        ],
        showlegend=True,
        legend=LEGEND_ON_TOP | {"itemsizing": "trace"},
    )


def draw_matplotlib(study: Study, subsets: TargetSubsets) -> Figure:
    shown, pool = subsets.shown, subsets.pool
    figure = create_page(study, DOUBLE_COLUMN_MM, 70 + min(4 * len(pool), 120))
    upper, lower = figure.subplots(2, sharex=True, height_ratios=[12, len(pool)])
    columns = np.arange(len(shown))
    upper.errorbar(columns, shown["distance"], shown["margin"].fillna(0), fmt="none", color=GREY, linewidth=0.8)
    faces = np.where(shown["behind_best"].fillna(False), "#FFFFFF", ACCENT)
    upper.scatter(columns, shown["distance"], 16, faces, edgecolors=ACCENT, zorder=3, label="Measured")
    upper.scatter(
        columns,
        shown["predicted"].where(shown["size"] > 1),
        30,
        GREY,
        marker="_",
        label="Predicted from single sources",
    )
    upper.set(ylabel="Distance (lower is better)", title=study.full_labels[subsets.target], xticks=[])
    for column, sources in enumerate(shown["sources"]):
        lower.plot(
            [column] * len(sources), sorted(map(pool.index, sources)), "o-", color=ACCENT, markersize=3.5, linewidth=1
        )
    label_states(lower.yaxis, study, pool)
    lower.set_ylim(len(pool) - 0.5, -0.5)
    lower.grid(axis="y")
    figure.legend(loc="outside upper center", ncols=2)
    return figure


DRAWING = Drawing(draw_plotly, draw_matplotlib)


@define_plot
def plot_target_subsets(study: Study, *, target: str | None = None, engine: Engine = "plotly") -> AnyFigure:
    """Plot the distance of every subset of one target's pool."""
    return draw_figure(study, compute_target_subsets(study, target), DRAWING, engine)
