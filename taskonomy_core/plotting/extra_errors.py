"""What a choice of training data loses for each state that it leaves out."""

from typing import Unpack

import pandas as pd

from taskonomy_core.allocation.scenario import Scenario, ScenarioOptions, create_scenario
from taskonomy_core.allocation.sweeps import require_allocation
from taskonomy_core.allocation.wording import describe_budget, describe_constraints, describe_set_size
from taskonomy_core.errors import UnavailableError
from taskonomy_core.noise.measurements import describe_unknown_noise, is_noise_known
from taskonomy_core.plotting import forest
from taskonomy_core.plotting.engines import AnyFigure, Engine, UserAxes, draw_figure
from taskonomy_core.plotting.forest import ForestPanel, ForestPlot, create_rows
from taskonomy_core.plotting.palette import ACCENT, MAX_LABELLED_STATES, get_state_colours, shorten_label
from taskonomy_core.plotting.plot_functions import define_plot
from taskonomy_core.statistics.extra_error import compute_extra_errors, describe_target_data, describe_training_data
from taskonomy_core.study import Study


def compute_extra_errors_figure(study: Study, minutes_scenario: Scenario) -> ForestPlot:
    allocation = require_allocation(study, minutes_scenario)
    table, mean = compute_extra_errors(study, allocation)
    if table.empty:
        raise UnavailableError(f"With {describe_budget(minutes_scenario)}, every state is in the training data.")
    shown = table.head(MAX_LABELLED_STATES)
    states = shown["target"].tolist()
    rows = create_rows(pd.concat([pd.DataFrame([mean]), shown], ignore_index=True), "extra_error")
    noise = (
        "Lines are 95% intervals, for these models as given."
        if is_noise_known(study)
        else describe_unknown_noise(study)
    )
    return ForestPlot(
        labels=[
            "Unweighted mean of these" if minutes_scenario.is_weighted else "Mean of these states",
            *(
                f"{shorten_label(study.labels[s])} ({shorten_label(study.task_labels[study.tasks[s]])})"
                if study.tasks[s] != s
                else shorten_label(study.labels[s])
                for s in states
            ),
        ],
        colours=[ACCENT, *get_state_colours(study, states)],
        panels=[ForestPanel("", rows)],
        axis_title="Extra error over the state’s best model (%)",
        table=table,
        answer=describe_training_data(study, minutes_scenario, allocation),
        caption=(
            "The held-out error of each state that is not in the training data, reached by transfer from "
            f"{describe_set_size(minutes_scenario)}, above that of the best model that the study has for it at that "
            "set size, "
            f"its own included. {noise} {describe_target_data(study)}" + describe_constraints(study, minutes_scenario)
        ),
    )


@define_plot
def plot_extra_errors(
    study: Study,
    minutes: float,
    max_sources: int | None = None,
    *,
    engine: Engine = "plotly",
    axes: UserAxes = None,
    **options: Unpack[ScenarioOptions],
) -> AnyFigure:
    """Plot the extra error of each state that a choice of training data leaves out."""
    scenario = create_scenario(study, None, max_sources, minutes, **options)
    return draw_figure(study, compute_extra_errors_figure(study, scenario), forest.DRAWING, engine, axes)
