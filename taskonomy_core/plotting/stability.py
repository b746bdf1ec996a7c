"""The allocation over resamples."""

import numpy as np

from taskonomy_core.allocation.scenario import Scenario
from taskonomy_core.allocation.sweeps import solve_cached
from taskonomy_core.allocation.wording import (
    describe_budget,
    describe_constraints,
    describe_gap,
    describe_set_size,
    get_item_noun,
    get_objective_name,
    list_item_labels,
    prepend_caveat,
)
from taskonomy_core.plotting import forest
from taskonomy_core.plotting.forest import ForestPanel, ForestPlot, create_rows
from taskonomy_core.plotting.palette import MAX_LABELLED_STATES, get_state_colours, shorten_label
from taskonomy_core.plotting.plot_functions import create_allocation_plot
from taskonomy_core.statistics.robustness import resample_allocations
from taskonomy_core.study import Study
from taskonomy_core.text import join_with_and

STABLE_SHARE = 0.9


def compute_stability_figure(study: Study, scenario: Scenario) -> ForestPlot:
    table, regrets = resample_allocations(study, scenario)
    allocation, noun = solve_cached(study, scenario), get_item_noun(study, scenario)
    items = table
    if scenario.chooses_tasks(study):
        table = table.assign(task=table["state"].map(study.tasks))
        items = table.drop_duplicates("task")
    shown, chosen = items.head(MAX_LABELLED_STATES), items[items["supervised"] & ~items["required"]]
    stable_labels = list_item_labels(study, scenario, chosen.loc[chosen["chosen_share"] >= STABLE_SHARE, "state"])
    median, high = np.quantile(regrets, [0.5, 0.95])
    qualifier = " that are not required" if scenario.require else ""
    listing = f" ({join_with_and(stable_labels)})" if stable_labels else ""
    answer = (
        f"{len(stable_labels)} of the {len(chosen)} supervised {noun}{qualifier} are chosen in at least "
        f"{STABLE_SHARE:.0%} of {len(regrets)} resamples{listing}. Against each resample's best, this solution "
        f"typically loses {median:.4f} in {get_objective_name(scenario)}, and at most {high:.4f} in 95% of them."
    )
    answer = prepend_caveat(allocation, answer + describe_gap(allocation))
    panels = [
        ForestPanel("Chosen", create_rows(shown, "chosen_share", "supervised"), 0, (0, 1)),
        ForestPanel(
            "Chosen if all targets were equally hard",
            create_rows(shown, "chosen_share_as_source", "supervised"),
            0,
            (0, 1),
        ),
    ]
    caption = (
        f"The program for {describe_budget(scenario)} and {describe_set_size(scenario)}, solved again with the "
        f"distances moved by the study's own noise. Filled points are the {noun} of the shown solution. One that "
        "is high only on the left is chosen for being hard to reach, not for being a good source. The pools stay as "
        "they were screened, on held-out loss." + describe_constraints(study, scenario)
    )
    states = shown["state"].tolist()
    item_labels = scenario.get_item_labels(study)
    labels = [
        shorten_label(item_labels[state]) + " (required)" * is_required
        for state, is_required in zip(states, shown["required"], strict=True)
    ]
    table = table.assign(median_regret=median, regret_95_percent=high)
    return ForestPlot(labels, get_state_colours(study, states), panels, "Share of resamples", table, answer, caption)


plot_stability = create_allocation_plot(
    "plot_stability", "Plot how often each state is chosen over resamples.", compute_stability_figure, forest.DRAWING
)
