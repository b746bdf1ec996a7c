"""Two studies' affinities against each other."""

import pandas as pd

from taskonomy_core.errors import UnavailableError
from taskonomy_core.plotting import scatter
from taskonomy_core.plotting.engines import AnyFigure, Engine, draw_figure
from taskonomy_core.plotting.palette import format_provenance
from taskonomy_core.plotting.plot_functions import define_plot
from taskonomy_core.plotting.scatter import ScatterPlot
from taskonomy_core.statistics.comparison import compute_agreement, join_affinities, restrict_to_common
from taskonomy_core.study import Study


def compute_comparison(study: Study, other: Study | None) -> ScatterPlot:
    if other is None:
        raise UnavailableError("No second study was chosen to compare with.")
    shared = restrict_to_common(study, other)
    pairs, table = pair_affinities(*shared), compute_agreement(*shared)
    panels = {"Affinities of single sources": pairs[pairs["size"] == 1], "Affinities of sets": pairs[pairs["size"] > 1]}
    return ScatterPlot(
        axis_titles=(_format_axis_title(study), _format_axis_title(other)),
        panels={title: cells for title, cells in panels.items() if len(cells)},
        table=table,
        answer=describe_agreement(table),
        caption=(
            "Affinities of the transfers that both studies measured, standardised again among those alone. The "
            f"second study is {format_provenance(other)}"
        ),
    )


def _format_axis_title(study: Study) -> str:
    manifest = study.manifest
    return f"{manifest.title[:40]} ({manifest.provenance}{', uncorrected design' * bool(manifest.design_note)})"


def pair_affinities(first: Study, second: Study) -> pd.DataFrame:
    pairs = join_affinities(first, second)
    if pairs.empty:
        raise UnavailableError("The studies share too few transfers to one target for their affinities to be compared.")
    return pairs


def describe_agreement(table: pd.DataFrame) -> str:
    parts = []
    for row in table.to_dict("records"):
        if pd.isna(row["agreement"]):
            parts.append(f"{row['what'].lower().replace(':', ' of')} do not vary, so they have no correlation")
        elif row["what"].startswith("Affinities"):
            ceiling = "unknown" if pd.isna(row["ceiling"]) else f"{row['ceiling']:.2f}"
            content = row["what"].partition(": ")[2]
            parts.append(
                f"affinities of {content} correlate at {row['agreement']:.2f} (repeats’ agreement allows {ceiling})"
            )
        else:
            parts.append(f"{row['what'].lower()} overlap by {row['agreement']:.0%} (chance {row['chance']:.0%})")
    return f"Between the two studies, {'; '.join(parts) or 'nothing can be compared'}."


@define_plot
def plot_comparison(study: Study, other: Study, *, engine: Engine = "plotly") -> AnyFigure:
    """Plot two studies' affinities against each other."""
    return draw_figure(study, compute_comparison(study, other), scatter.DRAWING, engine)
