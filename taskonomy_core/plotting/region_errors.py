"""Fig. 2C: held-out error by region, for the fraction, transfer and gold models of one target."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import plotly.graph_objects as go
lazy from matplotlib.figure import Figure

from taskonomy_core.affinity import compute_single_source_matrix
from taskonomy_core.errors import UnavailableError
from taskonomy_core.plotting.cortex import Cortex, match_glasser_regions
from taskonomy_core.plotting.engines import AnyFigure, Drawing, Engine, draw_figure
from taskonomy_core.plotting.options import resolve_target
from taskonomy_core.plotting.palette import MODEL_COLOURS, SEQUENTIAL, shorten_label
from taskonomy_core.plotting.plot_functions import define_plot
from taskonomy_core.plotting.plotly_tools import (
    LEGEND_ON_TOP,
    Spec,
    create_annotation,
    create_axis,
    create_colour_axis,
    create_figure,
    create_hover,
    escape_html,
)
from taskonomy_core.study import Study
lazy from taskonomy_core.plotting.matplotlib_tools import DOUBLE_COLUMN_MM, create_colour_map, create_page


@dataclass(frozen=True)
class RegionErrors:
    titles: dict[str, str]
    """By model."""
    limits: tuple[float, float]
    cortex: Cortex | None
    table: pd.DataFrame
    """A row per region, from the lowest gold error to the highest; a column per model."""
    answer: str
    caption: str


def compute_region_errors(study: Study, target: str | None = None) -> RegionErrors:
    target = resolve_target(study, target)
    errors = study.get_table("region_errors")
    label = study.labels[target]
    table = errors[errors["target"] == target].pivot_table("error", "region", "model")
    if not set(MODEL_COLOURS) <= set(table):
        raise UnavailableError(f"The study has no errors by region for {label}.")
    table = table[list(MODEL_COLOURS)].sort_values("gold").rename_axis(columns=None)
    best = study.labels[str(compute_single_source_matrix(study, "distance").loc[target].idxmin())]
    cortex = match_glasser_regions(list(table.index))
    lowest, highest = np.nanpercentile(table, [1, 99])
    return RegionErrors(
        titles={"fraction": "Fraction model", "transfer": f"Transfer from {shorten_label(best)}", "gold": "Gold model"},
        limits=(lowest, highest),
        cortex=cortex,
        table=table.reset_index().assign(target=target),
        answer=(
            f"For {label}, transfer from {best} has a lower error than the fraction model in "
            f"{(table['transfer'] < table['fraction']).sum()} of {len(table)} regions, and than the gold model in "
            f"{(table['transfer'] < table['gold']).sum()}."
        ),
        caption=(
            f"Held-out reconstruction error by region for {label}: the fraction model (the small subset alone), the "
            "best single-source transfer (the same subset) and the gold model (all training data)."
            + (" The maps show the left and right hemispheres, from outside and inside." if cortex else "")
        ),
    )


CORTEX_STRIDE = 2


def draw_plotly(study: Study, errors: RegionErrors) -> go.Figure:
    table = errors.table
    traces: list[Spec] = [
        {
            "type": "scatter",
            "mode": "markers",
            "name": escape_html(title),
            "y": table[model],
            "marker": {"color": MODEL_COLOURS[model], "size": 5},
        }
        | create_hover(
            [f"{escape_html(region)}: {error:.3f}" for region, error in zip(table["region"], table[model], strict=True)]
        )
        for model, title in errors.titles.items()
    ]
    layout: Spec = {
        "xaxis": create_axis(title="Regions, in order of the gold model’s error", showticklabels=False, showgrid=False),
        "yaxis": create_axis(0.66 if errors.cortex else 0, 1, "Held-out error"),
    }
    if errors.cortex:
        layout |= {"annotations": [], "coloraxis": create_colour_axis(SEQUENTIAL, errors.limits, "Held-out error")}
        layout["coloraxis"]["colorbar"] |= {"len": 0.5, "y": 0.29}
        for index, (model, title) in enumerate(errors.titles.items(), start=1):
            top = 0.19 * (4 - index)
            image = errors.cortex.paint(table[model])[::CORTEX_STRIDE, ::CORTEX_STRIDE]
            traces.append(
                {
                    "type": "heatmap",
                    "z": image,
                    "coloraxis": "coloraxis",
                    "hoverinfo": "skip",
                    "xaxis": f"x{index + 1}",
                    "yaxis": f"y{index + 1}",
                }
            )
            layout[f"xaxis{index + 1}"] = create_axis(visible=False, anchor=f"y{index + 1}")
            layout[f"yaxis{index + 1}"] = create_axis(
                max(top - 0.19, 0),
                top - 0.015,
                visible=False,
                autorange="reversed",
                anchor=f"x{index + 1}",
                scaleanchor=f"x{index + 1}",
            )
            layout["annotations"].append(
                create_annotation(escape_html(title), 0.5, top, xanchor="center", yanchor="middle")
            )
    margin = {"l": 60, "r": 80, "t": 36, "b": 0 if errors.cortex else 36}
    return create_figure(
        study, traces, 860 if errors.cortex else 440, margin, showlegend=True, legend=LEGEND_ON_TOP, **layout
    )


def draw_matplotlib(study: Study, errors: RegionErrors) -> Figure:
    figure = create_page(study, DOUBLE_COLUMN_MM, 165 if errors.cortex else 70)
    heights = [1.5, 1, 1, 1] if errors.cortex else [1]
    profile, *maps = figure.subplots(len(heights), height_ratios=heights, squeeze=False)[:, 0]
    for (model, title), shape in zip(errors.titles.items(), "o^X", strict=False):
        profile.scatter(
            range(len(errors.table)),
            errors.table[model],
            s=5,
            color=MODEL_COLOURS[model],
            marker=shape,
            linewidths=0,
            label=title,
        )
    profile.set(xlabel="Regions, in order of the gold model’s error", ylabel="Held-out error", xticks=[])
    profile.margins(x=0.01)
    figure.legend(loc="outside upper center", ncols=3, markerscale=2)
    if errors.cortex:
        for axes, (model, title) in zip(maps, errors.titles.items(), strict=True):
            image = axes.imshow(
                errors.cortex.paint(errors.table[model]),
                cmap=create_colour_map(SEQUENTIAL),
                clim=errors.limits,
                interpolation="none",
            )
            axes.set_title(title)
            axes.set_axis_off()
        figure.colorbar(image, ax=maps, label="Held-out error", shrink=0.6, pad=0.01, extend="both")
    return figure


DRAWING = Drawing(draw_plotly, draw_matplotlib)


@define_plot
def plot_region_errors(study: Study, *, target: str | None = None, engine: Engine = "plotly") -> AnyFigure:
    """Plot the held-out error by region of the fraction, transfer and gold models (Fig. 2C)."""
    return draw_figure(study, compute_region_errors(study, target), DRAWING, engine)
