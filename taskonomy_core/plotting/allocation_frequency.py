"""Fig. 4C: how often each state is supervised (Eq. 11), beside the two reasons why it may be."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import plotly.graph_objects as go
lazy from matplotlib.colors import to_rgba_array
lazy from matplotlib.figure import Figure
lazy from matplotlib.ticker import MaxNLocator

from taskonomy_core.affinity import compute_incoming_distance, compute_outgoing_affinity
from taskonomy_core.allocation.scenario import Scenario
from taskonomy_core.allocation.sweeps import count_allocations, describe_grid_caveat, solve_grid
from taskonomy_core.allocation.wording import describe_constraints, get_item_noun, list_item_labels
from taskonomy_core.errors import UnavailableError
from taskonomy_core.plotting.allocation_grid import ALL_INFEASIBLE
from taskonomy_core.plotting.engines import Drawing
from taskonomy_core.plotting.palette import MAX_LABELLED_STATES, get_opacities, get_state_colours
from taskonomy_core.plotting.plot_functions import create_allocation_plot
from taskonomy_core.plotting.plotly_tools import (
    Spec,
    create_annotation,
    create_axis,
    create_figure,
    create_hover,
    create_state_axis,
    escape_html,
    get_axis_suffix,
    get_label_width,
    split_domain,
)
from taskonomy_core.statistics.uncertainty import compute_source_strengths
from taskonomy_core.study import Study
from taskonomy_core.text import join_with_and
lazy from taskonomy_core.plotting.matplotlib_tools import (
    DOUBLE_COLUMN_MM,
    create_page,
    draw_paradigm_legend,
    label_states,
)

PANEL_TITLES = {
    "frequency": "Times supervised\n(Eq. 11)",
    "frequency_as_source": "Times supervised\nif equally hard",
    "outgoing_affinity": "Outgoing affinity\n(a good source)",
    "incoming_distance": "Incoming distance\n(hard to reach)",
}


@dataclass(frozen=True)
class AllocationFrequency:
    solutions: int
    shown: pd.DataFrame
    table: pd.DataFrame
    answer: str
    caption: str

    def get_colours(self, study: Study) -> list[str]:
        return get_state_colours(study, self.shown["state"].tolist())

    def get_opacities(self, column: str) -> list[float]:
        return get_opacities(self.shown["outgoing_distinct"] | (column != "outgoing_affinity"))


def compute_allocation_frequency(study: Study, scenario: Scenario) -> AllocationFrequency:
    solutions = [allocation for allocation in solve_grid(study, scenario).values() if allocation.status != "infeasible"]
    if not solutions:
        raise UnavailableError(ALL_INFEASIBLE)
    columns = {
        "frequency": count_allocations(study, solutions),
        "frequency_as_source": count_allocations(study, solve_grid(study, scenario, as_sources=True).values()),
        "outgoing_affinity": compute_outgoing_affinity(study),
        "outgoing_distinct": compute_source_strengths(study)["distinct"].reindex(study.state_names),
        "incoming_distance": compute_incoming_distance(study),
    }
    table = pd.DataFrame(columns).rename_axis("state").reset_index()
    table = table.sort_values(["frequency", "frequency_as_source"], ascending=False)

    table = table.assign(required=table["state"].isin(scenario.expand_to_items(study, scenario.require)))
    if scenario.chooses_tasks(study):
        table = table.assign(task=table["state"].map(study.tasks))
    optional = table[~table["required"]]

    def describe_most_frequent(column: str) -> str:
        max_count = optional[column].max()
        if not max_count > 0:
            return "none"
        labels = list_item_labels(study, scenario, optional.loc[optional[column] == max_count, "state"])
        return f"{join_with_and(labels, 5)} ({max_count} of {len(solutions)})"

    required = join_with_and(list_item_labels(study, scenario, scenario.require))
    noun = get_item_noun(study, scenario)
    task_note = " Whole tasks are chosen, so the states of a task share their counts." * scenario.chooses_tasks(study)
    subject = f"Apart from the required {required}, supervised" if required else "Supervised"
    reason = "being good sources, or for their weights or costs" if scenario.minimizes_excess else "being good sources"
    required_note = (
        f" Required {noun} are in every solution of both panels, whatever their quality." if required else ""
    )
    omitted = f" The {MAX_LABELLED_STATES} most often chosen are drawn." if len(table) > MAX_LABELLED_STATES else ""
    return AllocationFrequency(
        solutions=len(solutions),
        shown=table.head(MAX_LABELLED_STATES),
        table=table,
        answer=(
            f"{describe_grid_caveat(study, scenario)}"
            f"{subject} most often: {describe_most_frequent('frequency')}. If all targets were equally hard, and "
            f"so for {reason} alone: {describe_most_frequent('frequency_as_source')}."
        ),
        caption=(
            f"How often each state is supervised in the {len(solutions)} solutions of the grid. Supervising a state "
            "removes its own distance from the total, so a state can be chosen for being hard to reach as well as "
            "for being a good source. The second panel solves again with every target's distances shifted to one "
            f"mean, which removes the first reason. Any pale bar cannot be told from zero."
            f"{task_note}{required_note}{omitted}" + describe_constraints(study, scenario)
        ),
    )


def draw_plotly(study: Study, frequency: AllocationFrequency) -> go.Figure:
    states = frequency.shown["state"].tolist()
    traces, axes, titles = [], {}, []
    panels = zip(PANEL_TITLES.items(), split_domain(len(PANEL_TITLES), 0.04), strict=True)
    for index, ((column, title), (start, stop)) in enumerate(panels):
        # Distances have no natural zero here, so they get points, not bars.
        mark = (
            {"type": "scatter", "mode": "markers"}
            if column == "incoming_distance"
            else {"type": "bar", "orientation": "h"}
        )
        values = frequency.shown[column]
        lines = [
            f"{escape_html(study.labels[state])}: {value:.4g}" for state, value in zip(states, values, strict=True)
        ]
        marker = {"color": frequency.get_colours(study), "opacity": frequency.get_opacities(column)}
        traces.append(
            mark | {"x": values, "xaxis": f"x{get_axis_suffix(index)}", "marker": marker} | create_hover(lines)
        )
        count_range: Spec = {"range": [0, frequency.solutions]} if column.startswith("frequency") else {}
        axes[f"xaxis{get_axis_suffix(index)}"] = create_axis(start, stop, showgrid=True, nticks=5, **count_range)
        titles.append(
            create_annotation(
                title.replace("\n", "<br>"),
                (start + stop) / 2,
                1,
                xanchor="center",
                yanchor="bottom",
                font={"size": 12},
            )
        )
    return create_figure(
        study,
        traces,
        height=110 + int(np.clip(20 * len(states), 200, 800)),
        margin={"l": get_label_width(study, states), "r": 16, "t": 48, "b": 26},
        yaxis=create_state_axis(study, states, 0, 1, True),
        annotations=titles,
        **axes,
    )


def draw_matplotlib(study: Study, frequency: AllocationFrequency) -> Figure:
    states = frequency.shown["state"].tolist()
    figure = create_page(study, DOUBLE_COLUMN_MM, 32 + float(np.clip(3.5 * len(states), 30, 160)))
    panels = figure.subplots(1, len(PANEL_TITLES), sharey=True)
    positions = np.arange(len(states))
    for axes, (column, title) in zip(panels, PANEL_TITLES.items(), strict=True):
        colours = to_rgba_array(frequency.get_colours(study), frequency.get_opacities(column))
        if column == "incoming_distance":
            axes.scatter(frequency.shown[column], positions, c=colours, s=12)
        else:
            axes.barh(positions, frequency.shown[column], color=colours)
        axes.xaxis.set_major_locator(
            MaxNLocator(4 if column.startswith("frequency") else 3, integer=column.startswith("frequency"))
        )
        if column.startswith("frequency"):
            axes.set_xlim(0, frequency.solutions)
        axes.set(title=title, ylim=(len(states) - 0.4, -0.6))
        axes.tick_params(left=False)
        axes.grid(axis="x")
    label_states(panels[0].yaxis, study, states)
    draw_paradigm_legend(panels[0], study)
    return figure


DRAWING = Drawing(draw_plotly, draw_matplotlib)


plot_allocation_frequency = create_allocation_plot(
    "plot_allocation_frequency",
    "Plot how often each state is supervised over the grid (Fig. 4C).",
    compute_allocation_frequency,
    DRAWING,
)
