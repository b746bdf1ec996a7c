"""The controls against their real counterparts."""

from taskonomy_core import statistics
from taskonomy_core.loading import resolve_study_arguments
from taskonomy_core.plotting import forest
from taskonomy_core.plotting.engines import AnyFigure, Engine, draw_figure
from taskonomy_core.plotting.forest import ForestPanel, ForestPlot, create_rows, describe_intervals, label_targets
from taskonomy_core.statistics.control_contrasts import ALL_TARGETS
from taskonomy_core.study import Study


def compute_controls_figure(study: Study) -> ForestPlot:
    table = statistics.controls(study)
    targets, labels, colours = label_targets(study, set(table["target"]))
    panels = [
        ForestPanel(str(name), create_rows(rows.set_index("target").reindex(targets)))
        for name, rows in table.groupby("control", sort=False)
    ]
    overall = table[table["target"] == ALL_TARGETS]
    sure = overall[overall["distinct"].fillna(False)]
    better, worse = (sure["value"] > 0).sum(), (sure["value"] < 0).sum()
    answer = (
        f"Of {len(overall)} comparisons over all targets, the real sources do better in {better}, the control does "
        f"better in {worse}, and {len(overall) - len(sure)} cannot be told from noise."
    )
    caption = (
        "Each control's distance less that of its real counterpart. Shuffled regions give the floor; copies of one "
        "encoder show what more encoders gain without other data; sets from outside the pool show what screening "
        "missed. The best sources and the pools were picked on held-out loss, which favours them. "
        + describe_intervals(study)
    )
    axis_title = "Distance of the control less that of the real sources (to the right, real sources do better)"
    return ForestPlot(labels, colours, panels, axis_title, table, answer, caption)


@resolve_study_arguments
def plot_controls(study: Study, *, engine: Engine = "plotly") -> AnyFigure:
    """Plot the controls against their real counterparts.

    Parameters
    ----------
    study : Study
    engine : {"plotly", "matplotlib"}, default "plotly"
        Interactive, or the print version.

    Returns
    -------
    plotly.graph_objects.Figure or matplotlib.figure.Figure
    """
    return draw_figure(study, compute_controls_figure(study), engine, forest.draw_plotly, forest.draw_matplotlib)
