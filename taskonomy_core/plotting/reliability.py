"""The agreement between repeats."""

from taskonomy_core import statistics
from taskonomy_core.errors import UnavailableError
from taskonomy_core.plotting import forest
from taskonomy_core.plotting.engines import AnyFigure, Engine, draw_figure
from taskonomy_core.plotting.forest import ForestPanel, ForestPlot, create_rows
from taskonomy_core.plotting.palette import ACCENT
from taskonomy_core.plotting.plot_functions import define_plot
from taskonomy_core.statistics.agreement import TARGET_RELIABILITY, describe_reliability
from taskonomy_core.study import Study


def compute_reliability_figure(study: Study) -> ForestPlot:
    table = statistics.reliability(study)
    if table.empty:
        raise UnavailableError(describe_reliability(study))
    lowest = min(table["per_seed"].min(), 0)
    panels = [
        ForestPanel("Agreement of two repeats (Spearman)", create_rows(table, "per_seed"), 0, (lowest, 1)),
        ForestPanel(
            "Agreement of the mean of all repeats", create_rows(table, "reliability"), TARGET_RELIABILITY, (0, 1)
        ),
        ForestPanel("Share of cells that can be told from noise", create_rows(table, "distinct_share"), 0, (0, 1)),
    ]
    spreads = "; ".join(
        f"{r.transfers} {r.true_spread:.4f} against {r.seed_noise:.4f}".lower() for r in table.itertuples()
    )
    caption = (
        "The agreement of the mean is the Spearman-Brown value of that between two repeats: how a second study with as "
        "many repeats on the same data would correlate with this one. In units of distance, the spread within a target "
        f"that repeats share, against one repeat's noise: {spreads}."
    )
    labels = table["transfers"].tolist()
    return ForestPlot(labels, [ACCENT] * len(labels), panels, "", table, describe_reliability(study), caption)


@define_plot
def plot_reliability(study: Study, *, engine: Engine = "plotly") -> AnyFigure:
    """Plot the agreement between repeats."""
    return draw_figure(study, compute_reliability_figure(study), forest.DRAWING, engine)
