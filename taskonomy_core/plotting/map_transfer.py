"""Reconstruction affinities against transfer between individual maps: the downstream test of the affinities."""

from taskonomy_core.errors import UnavailableError
from taskonomy_core.planning.transfer import pair_affinities_with_recoveries
from taskonomy_core.plotting import scatter
from taskonomy_core.plotting.engines import AnyFigure, Engine, draw_figure
from taskonomy_core.plotting.plot_functions import define_plot
from taskonomy_core.plotting.scatter import ScatterPlot
from taskonomy_core.study import Study

MIN_PAIRS = 10


def compute_map_transfer(study: Study) -> ScatterPlot:
    table = pair_affinities_with_recoveries(study).dropna()
    if len(table) < MIN_PAIRS:
        raise UnavailableError(
            f"Comparing affinities with transfer between maps needs {MIN_PAIRS} pairs of states with measurable maps, "
            f"and this study has {len(table)}."
        )
    points = table.assign(sources=table["source"].map(lambda source: (source,)))
    points = points.assign(first=table["affinity"], second=table["z_score"])
    groups = {"Within a task": points[table["same_task"]], "Across tasks": points[~table["same_task"]]}
    panels = {title: rows for title, rows in groups.items() if len(rows)}
    correlations = {
        title: rows["first"].corr(rows["second"], "spearman")
        for title, rows in ({"all": points} | panels).items()
        if len(rows) >= MIN_PAIRS
    }
    overall = correlations.pop("all")
    parts = " and ".join(f"{value:.2f} {title.lower()}" for title, value in correlations.items())
    return ScatterPlot(
        axis_titles=("Reconstruction affinity", "Recovery of the target's map (z)"),
        panels=panels,
        table=table,
        answer=(
            f"Over {len(table):,} pairs of states, reconstruction affinities correlate at Spearman {overall:.2f} with "
            f"transfer between individual maps{f': {parts}' if parts and len(panels) > 1 else ''}. They account for "
            f"{points['first'].corr(points['second']) ** 2:.0%} of its variance between a target's sources."
        ),
        caption=(
            "Each point is a source and a target. Its height is the held-out recovery of the target's individual map "
            "from one run's estimate of the source alone, standardized within the target as affinities are."
        ),
    )


@define_plot
def plot_map_transfer(study: Study, *, engine: Engine = "plotly") -> AnyFigure:
    """Plot reconstruction affinities against how well each state's map predicts each other's."""
    return draw_figure(study, compute_map_transfer(study), scatter.DRAWING, engine)
