"""Affinities against the similarity of mean activation and of connectivity."""

from taskonomy_core.errors import UnavailableError
from taskonomy_core.plotting import scatter
from taskonomy_core.plotting.engines import AnyFigure, Engine, draw_figure
from taskonomy_core.plotting.plot_functions import define_plot
from taskonomy_core.plotting.scatter import ScatterPlot
from taskonomy_core.statistics.claim_tests import MIN_TARGETS
from taskonomy_core.statistics.similarity import SIMILARITIES, compare_with_similarity, compute_explained_share
from taskonomy_core.study import Study


def compute_similarity_figure(study: Study) -> ScatterPlot:
    table = compare_with_similarity(study)
    correlations = table[["affinity", *SIMILARITIES]].corr("spearman")["affinity"]
    if correlations.isna().any() or len(study.state_names) < MIN_TARGETS:
        raise UnavailableError(f"Comparing affinities with similarities needs {MIN_TARGETS} states that differ.")
    return ScatterPlot(
        axis_titles=("Similarity of source and target (Pearson r)", "Affinity"),
        panels={
            title.capitalize(): table.assign(first=table[name], second=table["affinity"])
            for name, title in SIMILARITIES.items()
        },
        table=table,
        answer=(
            f"Affinities correlate at Spearman {correlations['activation']:.2f} with the similarity of mean "
            f"activation, and at {correlations['connectivity']:.2f} with that of connectivity. Together, the two "
            f"explain {compute_explained_share(table):.0%} of the variance between a target's sources."
        ),
        caption=(
            "Each point is a single source and a target. Both similarities are between group means of the preprocessed "
            "blocks, less the mean over states. They are symmetric, so they cannot show a direction. What they leave "
            "unexplained includes the affinities' noise."
        ),
    )


@define_plot
def plot_similarity(study: Study, *, engine: Engine = "plotly") -> AnyFigure:
    """Plot affinities against the similarity of mean activation and of connectivity."""
    return draw_figure(study, compute_similarity_figure(study), scatter.DRAWING, engine)
