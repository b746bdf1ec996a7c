"""What each source of a target's pool adds."""

from taskonomy_core import statistics
from taskonomy_core.errors import UnavailableError
from taskonomy_core.noise.measurements import is_noise_known
from taskonomy_core.plotting import forest
from taskonomy_core.plotting.engines import AnyFigure, Engine, UserAxes, draw_figure
from taskonomy_core.plotting.forest import ForestPanel, ForestPlot, create_rows, describe_intervals
from taskonomy_core.plotting.options import resolve_target
from taskonomy_core.plotting.palette import get_state_colours, shorten_label
from taskonomy_core.plotting.plot_functions import define_plot
from taskonomy_core.study import Study


def compute_contributions_figure(study: Study, target: str | None = None) -> ForestPlot:
    target = resolve_target(study, target)
    table = statistics.contributions(study)
    rows = table[table["target"] == target].sort_values(["size", "value"], ascending=[True, False])
    label = study.full_labels[target]
    if rows.empty:
        raise UnavailableError(f"Not every subset of a pool was measured for {label}.")
    top, pairs = rows.iloc[0], rows[rows["size"] == 2]
    answer = f"{study.format_sources(top['sources'])} adds most to {label}, saving a distance of {top['value']:.4f}"
    if is_noise_known(study):
        answer += (
            f" (95% interval {top['low']:.4f} to {top['high']:.4f}); {pairs['distinct'].sum()} of {len(pairs)} pair "
            "interactions can be told from noise"
        )
    caption = (
        f"Exact Shapley values of the sources in the pool of {label}, then each pair's Shapley interaction: above "
        "zero two sources complement each other, and below it they overlap. The empty set is worth the target's "
        "average single source, so two good sources overlap by construction. " + describe_intervals(study)
    )
    labels = [" × ".join(shorten_label(study.labels[source]) for source in sources) for sources in rows["sources"]]
    colours = [get_state_colours(study, list(s))[0] if len(s) == 1 else "#777777" for s in rows["sources"]]
    return ForestPlot(
        labels, colours, [ForestPanel("", create_rows(rows))], "Distance saved", rows, answer + ".", caption
    )


@define_plot
def plot_contributions(
    study: Study, *, target: str | None = None, engine: Engine = "plotly", axes: UserAxes = None
) -> AnyFigure:
    """Plot the Shapley values and pair interactions of one target's pool."""
    return draw_figure(study, compute_contributions_figure(study, target), forest.DRAWING, engine, axes)
