"""Fig. 3B: how the sets of two, three and four sources compare within each target."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import plotly.graph_objects as go
lazy from matplotlib.figure import Figure

from taskonomy_core.affinity import compute_affinities, compute_single_source_matrix
from taskonomy_core.errors import UnavailableError
from taskonomy_core.plotting.engines import AnyFigure, Drawing, Engine, draw_figure
from taskonomy_core.plotting.noise_marks import describe_marks, get_marks
from taskonomy_core.plotting.palette import DIVERGING, MAX_LABELLED_STATES, sort_by_paradigm
from taskonomy_core.plotting.plot_functions import define_plot
from taskonomy_core.plotting.plotly_tools import (
    Spec,
    create_annotation,
    create_axis,
    create_click_layer,
    create_colour_axis,
    create_figure,
    create_missing_layers,
    create_noise_layers,
    create_state_axis,
    escape_html,
    get_axis_suffix,
    get_label_width,
    split_domain,
)
from taskonomy_core.statistics.agreement import ALL_SETS, get_reliability
from taskonomy_core.statistics.uncertainty import intervals
from taskonomy_core.study import Study
lazy from taskonomy_core.plotting.matplotlib_tools import (
    DOUBLE_COLUMN_MM,
    create_page,
    draw_heatmap,
    draw_noise_marks,
    label_states,
)

SIZES = (2, 3, 4)
MIN_RELIABILITY = 0.7


@dataclass(frozen=True)
class SetProfiles:
    targets: list[str]
    values: dict[int, np.ndarray]
    """By set size: (targets, that target's own sets)."""
    marks: dict[int, np.ndarray]
    limit: float
    table: pd.DataFrame
    answer: str
    caption: str


def compute_set_profiles(study: Study, mark_noise: bool = True) -> SetProfiles:
    table = intervals(study)
    table = table[table["size"].isin(SIZES) & table.duplicated(["target", "size"], keep=False)]
    if table.empty:
        raise UnavailableError("No target has two or more measured sets of two, three or four sources to compare.")
    with_sets = set(table["target"])
    targets = [state for state in sort_by_paradigm(study) if state in with_sets]
    # In the order of their members' own ranks, so that the first column joins the target's best single sources.
    ranks = compute_single_source_matrix(study, "distance").rank(axis=1, method="first").fillna(np.inf).to_dict("index")
    member_ranks = [
        tuple(sorted(ranks[t][s] for s in sources))
        for t, sources in zip(table["target"], table["sources"], strict=True)
    ]
    table = table.assign(
        ranks=pd.Series(member_ranks, table.index), row=table["target"].map(targets.index)
    ).sort_values(["size", "row", "ranks"])
    table = table.assign(column=table.groupby(["size", "target"]).cumcount() + 1)

    def pivot_by_size(column: str) -> dict[int, pd.DataFrame]:
        return {
            size: sets.pivot(index="target", columns="column", values=column).reindex(targets)
            for size in SIZES
            if len(sets := table[table["size"] == size])
        }

    return SetProfiles(
        targets=targets,
        values={size: cells.to_numpy() for size, cells in pivot_by_size("affinity").items()},
        marks={size: get_marks(cells, mark_noise) for size, cells in pivot_by_size("distinct").items()},
        limit=float(table["affinity"].abs().max()) or 1.0,
        table=table.drop(columns=["ranks", "row"]),
        answer=describe_sets(study),
        caption=(
            "Multi-source transfer. Each row is a target, and each cell one set of its sources, standardised within "
            "the target and set size (Eq. 6). Columns are not shared between targets: every target has its own pool, "
            "and its sets run from those of its best single sources to those of its weakest."
            + describe_marks(study, mark_noise, table["distinct"], "the mean of their row and panel")
        ),
    )


def describe_sets(study: Study) -> str:
    transfers = compute_affinities(study)
    best_singles = transfers[transfers["size"] == 1].groupby("target")["distance"].min()
    best_sets = transfers[transfers["size"] > 1].groupby("target")["distance"].min()
    gains = (best_singles - best_sets).dropna()
    if gains.empty:
        return "The study has no target with both single sources and sets, so the two cannot be compared."
    return (
        f"For {(gains > 0).sum()} of {len(gains)} targets, the best set of sources comes closer than the best single "
        f"source; the median change in distance is {-gains.median():+.4f}.{_describe_noise(study)}"
    )


def _describe_noise(study: Study) -> str:
    if (reliability := get_reliability(study, ALL_SETS)) < MIN_RELIABILITY:
        return f" Differences between sets of one size are largely noise (agreement between repeats {reliability:.2f})."
    distinct = intervals(study).query("size > 1")["distinct"].dropna()
    return (
        f" {distinct.sum():,} of {len(distinct):,} sets stand out among those of their size." if len(distinct) else ""
    )


def draw_plotly(study: Study, profiles: SetProfiles) -> go.Figure:
    traces: list[Spec] = []
    axes, titles = {}, []
    rows = {target: row for row, target in enumerate(profiles.targets)}
    panels = zip(profiles.values.items(), split_domain(len(profiles.values), 0.03), strict=True)
    for index, ((size, values), (start, stop)) in enumerate(panels):
        placement = {"xaxis": f"x{get_axis_suffix(index)}"}
        sets = profiles.table[profiles.table["size"] == size]
        lines = [
            f"{escape_html(study.format_sources(sources))} → {escape_html(study.labels[target])}<br>affinity "
            f"{affinity:+.2f}, distance {distance:.4f}"
            for target, sources, distance, affinity in sets[["target", "sources", "distance", "affinity"]].to_numpy()
        ]
        gap = int(len(rows) <= MAX_LABELLED_STATES)
        heatmap = {"type": "heatmap", "z": values, "x0": 1, "coloraxis": "coloraxis", "hoverinfo": "skip"}
        heatmap |= {"xgap": gap, "ygap": 3 * gap} | placement
        traces += [
            heatmap,
            create_click_layer(sets["column"].tolist(), sets["target"].map(rows).tolist(), lines, 14, **placement),
            *create_missing_layers(heatmap),
            *create_noise_layers(profiles.marks[size], 1, **placement),
        ]
        axes[f"xaxis{get_axis_suffix(index)}"] = create_axis(
            start,
            stop,
            "Each target’s own sets",
            showticklabels=False,
            showgrid=False,
            range=[0.5, values.shape[1] + 0.5],
        )
        titles.append(create_annotation(f"{size} sources", (start + stop) / 2, 1, xanchor="center", yanchor="bottom"))
    return create_figure(
        study,
        traces,
        height=100 + int(np.clip(19 * len(rows), 220, 720)),
        margin={"l": get_label_width(study, profiles.targets) + 30, "r": 90, "t": 30, "b": 36},
        yaxis=create_state_axis(study, profiles.targets, 0, 1, True, title="Target"),
        coloraxis=create_colour_axis(DIVERGING, (-profiles.limit, profiles.limit), "Affinity within row and panel"),
        annotations=titles,
        **axes,
    )


def draw_matplotlib(study: Study, profiles: SetProfiles) -> Figure:
    figure = create_page(study, DOUBLE_COLUMN_MM, 22 + float(np.clip(3.6 * len(profiles.targets), 40, 150)))
    panels = figure.subplots(1, len(profiles.values), sharey=True, squeeze=False)[0]
    for axes, (size, values) in zip(panels, profiles.values.items(), strict=True):
        mesh = draw_heatmap(axes, values, DIVERGING, (-profiles.limit, profiles.limit))
        draw_noise_marks(axes, profiles.marks[size])
        # White lines separate the rows, since columns are not comparable between targets.
        axes.hlines(
            np.arange(1, len(values)) - 0.5, *axes.get_xlim(), color="white", linewidth=min(1.5, 35 / len(values))
        )
        axes.set(title=f"{size} sources", xticks=[], xlabel="Each target’s own sets")
        axes.tick_params(left=False)
    label_states(panels[0].yaxis, study, profiles.targets)
    panels[0].set_ylabel("Target")
    figure.colorbar(mesh, ax=panels, label="Affinity within row and panel", shrink=0.8, pad=0.02, aspect=25)
    return figure


DRAWING = Drawing(draw_plotly, draw_matplotlib)


@define_plot
def plot_set_profiles(study: Study, *, mark_noise: bool = True, engine: Engine = "plotly") -> AnyFigure:
    """Plot how the sets of two, three and four sources compare within each target (Fig. 3B)."""
    return draw_figure(study, compute_set_profiles(study, mark_noise), DRAWING, engine)
