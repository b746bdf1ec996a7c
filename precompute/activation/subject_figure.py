"""One subject's measured and predicted maps on the cortex."""

import numpy as np
import pandas as pd
lazy from matplotlib.figure import Figure

from precompute.activation.prediction import Predictor
from precompute.datasets.options import normalize_subject
from taskonomy_core.errors import TaskonomyError, UnavailableError, format_truncated_list
from taskonomy_core.plotting.cortex import match_glasser_regions
from taskonomy_core.plotting.palette import DIVERGING, shorten_label
lazy from taskonomy_core.plotting.matplotlib_tools import (
    DOUBLE_COLUMN_MM,
    create_colour_map,
    create_page,
    use_print_style,
)

MAX_ROWS = 8
COLOUR_QUANTILE = 0.98
TITLES = ("Measured: plain GLM estimate", "Predicted", "Predicted, less the group mean")


def draw_subject(predictor: Predictor, subject: str) -> Figure:
    cortex = match_glasser_regions(predictor.regions)
    if cortex is None:
        raise UnavailableError(
            "The picture of the cortex has Glasser's regions, and this study has others. Give `atlas` to write images "
            "for a viewer."
        )
    matches = [name for name in predictor.subjects if normalize_subject(name) == normalize_subject(subject)]
    if not matches:
        raise TaskonomyError(
            f"The data have no subject {subject!r}. They have {format_truncated_list(predictor.subjects)}."
        )
    prediction, rows = predictor.predict(matches[0]), predictor.requested_indices[:MAX_ROWS]
    with use_print_style(predictor.study):
        figure = create_page(predictor.study, DOUBLE_COLUMN_MM, 18 + 17 * len(rows))
        figure.suptitle(f"Subject {matches[0]}")
        grid = figure.subplots(len(rows), len(TITLES), squeeze=False)
        for panels, row in zip(grid, rows, strict=True):
            measured, predicted = prediction.measured[row], prediction.predicted[row]
            maps = (measured, predicted, predicted - predictor.group_means[row])
            limits = [np.nanquantile(np.abs(part), COLOUR_QUANTILE) for part in (maps[:2], maps[:2], maps[2])]
            for axes, values, limit in zip(panels, maps, limits, strict=True):
                image = axes.imshow(
                    cortex.paint(pd.Series(values)), create_colour_map(DIVERGING), vmin=-limit, vmax=limit
                )
                axes.set(xticks=[], yticks=[])
                axes.spines[:].set_visible(False)
                if np.isnan(values).all():
                    axes.text(0.5, 0.5, "not scanned", ha="center", va="center", transform=axes.transAxes)
                elif axes is not panels[0]:
                    figure.colorbar(image, shrink=0.7, aspect=8, pad=0.02, ticks=[-limit, limit], format="%.2g")
            recovery = prediction.summary["expected_recovery"][row]
            expected = "not measurable" if np.isnan(recovery) else f"recovery {recovery:.0%}"
            panels[0].set_ylabel(
                f"{shorten_label(predictor.contrasts[row].label)}\n{expected}", rotation=0, ha="right", va="center"
            )
        for axes, title in zip(grid[0], TITLES, strict=True):
            axes.set_title(title)
    return figure
