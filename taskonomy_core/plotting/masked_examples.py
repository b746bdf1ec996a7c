"""Fig. 2A: what a gold model sees, what it fills in, and the truth."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import plotly.graph_objects as go
lazy from matplotlib.figure import Figure

from taskonomy_core.errors import UnavailableError
from taskonomy_core.plotting.engines import AnyFigure, Drawing, Engine, draw_figure
from taskonomy_core.plotting.options import resolve_target
from taskonomy_core.plotting.palette import DIVERGING, GREY
from taskonomy_core.plotting.plot_functions import define_plot
from taskonomy_core.plotting.plotly_tools import (
    Spec,
    create_annotation,
    create_axis,
    create_colour_axis,
    create_figure,
    create_missing_layers,
    escape_html,
    get_axis_suffix,
    split_domain,
)
from taskonomy_core.study import Study
lazy from taskonomy_core.plotting.matplotlib_tools import DOUBLE_COLUMN_MM, create_page, draw_heatmap

SHOWN_REGIONS = 30
LIMIT = 2.5  # standard deviations
COLUMN_TITLES = ("What the model sees", "With its reconstruction", "The truth")


@dataclass(frozen=True)
class MaskedExamples:
    panels: dict[str, list[np.ndarray]]
    """By kind of mask, a (regions, frames) array for each of `COLUMN_TITLES`."""
    regions: list[str]
    table: pd.DataFrame
    answer: str
    caption: str


def compute_masked_examples(study: Study, target: str | None = None) -> MaskedExamples:
    target = resolve_target(study, target)
    examples = study.get_table("examples")
    rows = examples[examples["state"] == target]
    if rows.empty:
        raise UnavailableError(f"The study has no example of {study.labels[target]}.")
    all_regions = rows["region"].unique()
    regions = list(all_regions[:: -(-len(all_regions) // SHOWN_REGIONS)])
    table = rows[rows["region"].isin(regions)]
    panels, scores = {}, []
    for mask, window in table.groupby("mask", sort=False):
        signal, reconstruction, hidden = (
            window.pivot(index="region", columns="frame", values=column).loc[regions].to_numpy()
            for column in ("signal", "reconstruction", "hidden")
        )
        panels[f"{mask} mask".capitalize()] = [
            np.where(hidden, np.nan, signal),
            np.where(hidden, reconstruction, signal),
            signal,
        ]
        scored = rows[(rows["mask"] == mask) & rows["hidden"]]
        error, zero_error = ((scored["reconstruction"] - scored["signal"]) ** 2).mean(), (scored["signal"] ** 2).mean()
        scores.append(f"{error:.2f} under a {mask} mask (guessing zero: {zero_error:.2f})")
    return MaskedExamples(
        panels=panels,
        regions=regions,
        table=table,
        answer=(f"On one held-out window of {study.labels[target]}, the gold model's error is {' and '.join(scores)}."),
        caption=(
            f"Masked reconstruction of the first held-out window of {study.labels[target]} by its gold model, for "
            f"{len(regions)} evenly spaced regions of {len(all_regions)}. Grey entries are hidden from the model."
        ),
    )


def draw_plotly(study: Study, examples: MaskedExamples) -> go.Figure:
    traces: list[Spec] = []
    layout: Spec = {"annotations": []}
    columns = split_domain(len(COLUMN_TITLES), 0.025)
    rows = split_domain(len(examples.panels), 0.05)[::-1]
    for column, (title, span) in enumerate(zip(COLUMN_TITLES, columns, strict=True)):
        layout[f"xaxis{get_axis_suffix(column)}"] = create_axis(
            *span, "Frame", showgrid=False, anchor=f"y{get_axis_suffix(len(rows) - 1)}"
        )
        layout["annotations"].append(create_annotation(title, sum(span) / 2, 1, xanchor="center", yanchor="bottom"))
    for row, ((mask, panels), span) in enumerate(zip(examples.panels.items(), rows, strict=True)):
        layout[f"yaxis{get_axis_suffix(row)}"] = create_axis(
            *span, f"{escape_html(mask)}<br>Regions", showticklabels=False, showgrid=False, autorange="reversed"
        )
        for column, values in enumerate(panels):
            names = [[escape_html(region)] * values.shape[1] for region in examples.regions]
            heatmap = {"type": "heatmap", "z": values, "coloraxis": "coloraxis", "hoverongaps": False}
            heatmap |= {"text": names, "hoverinfo": "text+z"}
            heatmap |= {"xaxis": f"x{get_axis_suffix(column)}", "yaxis": f"y{get_axis_suffix(row)}"}
            traces += [heatmap, *create_missing_layers(heatmap, GREY)]
    scale = create_colour_axis(DIVERGING, (-LIMIT, LIMIT), "Signal (z)")
    return create_figure(study, traces, 540, {"l": 60, "r": 80, "t": 30, "b": 46}, coloraxis=scale, **layout)


def draw_matplotlib(study: Study, examples: MaskedExamples) -> Figure:
    figure = create_page(study, DOUBLE_COLUMN_MM, 100)
    grid = figure.subplots(len(examples.panels), len(COLUMN_TITLES), sharex=True, squeeze=False)
    for row, (mask, panels) in zip(grid, examples.panels.items(), strict=True):
        for axes, values in zip(row, panels, strict=True):
            mesh = draw_heatmap(axes, values, DIVERGING, (-LIMIT, LIMIT), missing_colour=GREY)
            axes.set_yticks([])
            axes.locator_params("x", integer=True, nbins=5)
        row[0].set_ylabel(f"{mask}\nRegions")
    for column, title in zip(grid.T, COLUMN_TITLES, strict=True):
        column[0].set_title(title)
        column[-1].set_xlabel("Frame")
    figure.colorbar(mesh, ax=grid, label="Signal (z)", shrink=0.6, pad=0.02, extend="both")
    return figure


DRAWING = Drawing(draw_plotly, draw_matplotlib)


@define_plot
def plot_masked_examples(study: Study, *, target: str | None = None, engine: Engine = "plotly") -> AnyFigure:
    """Plot what a gold model sees, what it reconstructs, and the truth (Fig. 2A)."""
    return draw_figure(study, compute_masked_examples(study, target), DRAWING, engine)
