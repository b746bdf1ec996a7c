"""Fig. 2B: held-out windows in the plane, by t-SNE."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, get_args

import numpy as np
import pandas as pd
import plotly.graph_objects as go
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from taskonomy_core.caching import cache_per_study
from taskonomy_core.errors import require_choice
from taskonomy_core.plotting.engines import AnyFigure, Drawing, Engine, UserAxes, draw_figure
from taskonomy_core.plotting.options import Colouring, get_default_colour
from taskonomy_core.plotting.palette import CATEGORIES, GREY, get_paradigm_colours, shorten_label
from taskonomy_core.plotting.plot_functions import define_plot
from taskonomy_core.plotting.plotly_tools import LEGEND_ON_TOP, create_axis, create_figure, create_hover, escape_html
from taskonomy_core.study import Study
lazy from taskonomy_core.plotting.matplotlib_tools import SINGLE_COLUMN_MM, create_page, draw_legend


class Group(NamedTuple):
    name: str
    colour: str
    shape: int
    """Tells apart the groups that share a colour."""
    faded: bool
    points: pd.DataFrame


@dataclass(frozen=True)
class EmbeddingMap:
    groups: list[Group]
    table: pd.DataFrame
    answer: str
    caption: str


def compute_embedding_map(study: Study, colour: Colouring | None = None, highlight: Sequence[str] = ()) -> EmbeddingMap:
    require_choice("colour", colour := colour or get_default_colour(study), get_args(Colouring))
    highlight = [
        study.find_state(state, "highlight") for state in ([highlight] if isinstance(highlight, str) else highlight)
    ]
    colour = "state" if highlight else colour
    points = study.get_table("embeddings")[["state", "x", "y"]]
    table = points.assign(paradigm=points["state"].map(study.paradigms))
    is_foreground = table["state"].isin(highlight or study.state_names)
    groups = [] if is_foreground.all() else [Group("Other states", GREY, 0, True, table[~is_foreground])]
    names = {paradigm: paradigm for paradigm in get_paradigm_colours(study)} if colour == "paradigm" else study.labels
    names = {state: study.labels[state] for state in highlight} or names
    colours = CATEGORIES[:-1] if highlight else CATEGORIES  # the last is grey, like the other states
    members = dict(list(table[is_foreground].groupby(colour)))
    for number, (key, name) in enumerate(names.items()):
        if key in members:
            shape, colour_index = divmod(number, len(colours))
            groups.append(Group(name, colours[colour_index], shape, False, members[key]))
    return EmbeddingMap(
        groups=groups,
        table=table,
        answer=(
            f"Which state a window comes from explains {_compute_between_state_share(study):.1%} of the variance of "
            "its latent vector."
        ),
        caption=(
            f"t-SNE of {len(table):,} held-out windows, by {colour}. All pass through one encoder trained on all "
            "states, since an encoder per state would separate them even on noise. Overlapping windows of one block "
            "lie close together whatever their state, and distances between clusters mean little."
        ),
    )


@cache_per_study
def _compute_between_state_share(study: Study) -> float:
    embeddings = study.get_table("embeddings")
    latents = pd.DataFrame(np.stack(embeddings["latent"].tolist()))
    total = latents.var(ddof=0).sum()
    return (
        float(latents.groupby(embeddings["state"].to_numpy()).transform("mean").var(ddof=0).sum() / total)
        if total
        else 0.0
    )


SHAPES = ("circle", "triangle-up", "x", "square", "diamond")
MAX_POINTS_WITHOUT_WEBGL = 10_000  # remote desktops often lack WebGL
MARKERS = "o^XsD"
MAX_LEGEND_ENTRIES = 40


def draw_plotly(study: Study, embedding: EmbeddingMap) -> go.Figure:
    traces = [
        {
            "type": "scatter" if len(embedding.table) <= MAX_POINTS_WITHOUT_WEBGL else "scattergl",
            "mode": "markers",
            "name": escape_html(shorten_label(group.name)),
            "x": group.points["x"],
            "y": group.points["y"],
            "marker": {
                "color": group.colour,
                "size": 5,
                "symbol": SHAPES[group.shape % len(SHAPES)],
                "opacity": 0.15 if group.faded else 0.8,
            },
        }
        | create_hover([escape_html(study.labels[state]) for state in group.points["state"]])
        for group in embedding.groups
    ]
    return create_figure(
        study,
        traces,
        560,
        {"l": 4, "r": 4, "t": 10, "b": 0},
        xaxis=create_axis(visible=False),
        yaxis=create_axis(visible=False, scaleanchor="x"),
        showlegend=True,
        legend=LEGEND_ON_TOP,
        dragmode="zoom",
    )


def _arrange_legend(embedding: EmbeddingMap) -> tuple[list[str], int]:
    """The legend's labels and its number of columns."""
    labels = [shorten_label(group.name) for group in embedding.groups if len(embedding.groups) <= MAX_LEGEND_ENTRIES]
    return labels, 3 if max(map(len, labels), default=0) < 17 else 2


def draw_matplotlib(study: Study, embedding: EmbeddingMap) -> Figure:
    labels, column_count = _arrange_legend(embedding)
    figure = create_page(study, SINGLE_COLUMN_MM, 95 + 3.5 * -(-len(labels) // column_count))
    draw_axes(figure.subplots(), study, embedding)
    return figure


def draw_axes(axes: Axes, study: Study, embedding: EmbeddingMap) -> None:
    marks = [
        axes.scatter(
            group.points["x"],
            group.points["y"],
            s=3,
            color=group.colour,
            marker=MARKERS[group.shape % len(MARKERS)],
            alpha=0.15 if group.faded else 0.8,
            linewidths=0,
        )
        for group in embedding.groups
    ]
    axes.set(xticks=[], yticks=[], xlabel="t-SNE 1", ylabel="t-SNE 2")
    labels, column_count = _arrange_legend(embedding)
    if labels:
        draw_legend(axes, marks, labels, column_count, marker_scale=3)


DRAWING = Drawing(draw_plotly, draw_matplotlib, draw_axes)


@define_plot
def plot_embeddings(
    study: Study,
    *,
    colour: Colouring | None = None,
    highlight: Sequence[str] = (),
    engine: Engine = "plotly",
    axes: UserAxes = None,
) -> AnyFigure:
    """Plot a t-SNE of the held-out windows (Fig. 2B)."""
    return draw_figure(study, compute_embedding_map(study, colour, highlight), DRAWING, engine, axes)
