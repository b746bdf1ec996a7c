"""The controls against their real counterparts."""

from taskonomy_core import statistics
from taskonomy_core.plotting import forest
from taskonomy_core.plotting.engines import AnyFigure, Engine, draw_figure
from taskonomy_core.plotting.forest import ForestPanel, ForestPlot, create_rows, describe_intervals, label_targets
from taskonomy_core.plotting.plot_functions import define_plot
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
    significant_rows = overall[overall["distinct"].fillna(False)]
    better_count, worse_count = (significant_rows["value"] > 0).sum(), (significant_rows["value"] < 0).sum()
    answer = (
        f"Of {len(overall)} comparisons over all targets, the real sources do better in {better_count}, the control "
        f"does better in {worse_count}, and {len(overall) - len(significant_rows)} cannot be told from noise."
    )
    caption = (
        "Each control's distance less that of its real counterpart. Shuffled regions give the floor; copies of one "
        "encoder show what more encoders gain without other data. A target's pool is its best single sources, from "
        "which its sets are formed; sets from outside the pool show what this screening missed. "
        "The best sources and the pools were picked on held-out loss, which favours them. " + describe_intervals(study)
    )
    axis_title = "Distance of the control less that of the real sources (to the right, real sources do better)"
    return ForestPlot(labels, colours, panels, axis_title, table, answer, caption)


@define_plot
def plot_controls(study: Study, *, engine: Engine = "plotly") -> AnyFigure:
    """Plot the controls against their real counterparts."""
    return draw_figure(study, compute_controls_figure(study), forest.DRAWING, engine)
