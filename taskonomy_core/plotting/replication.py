"""The single-source affinities of two disjoint halves of the subjects against each other."""

from taskonomy_core.allocation.scenario import Scenario
from taskonomy_core.allocation.wording import describe_budget, describe_constraints, list_item_labels
from taskonomy_core.plotting import scatter
from taskonomy_core.plotting.plot_functions import create_allocation_plot
from taskonomy_core.plotting.scatter import ScatterPlot
from taskonomy_core.statistics.replication import compare_halves, describe_replication, solve_in_halves
from taskonomy_core.study import Study
from taskonomy_core.text import join_with_and

NAMED_TRANSFERS = 3


def compute_replication_figure(study: Study, scenario: Scenario) -> ScatterPlot:
    table = compare_halves(study)
    replicates = table["replicates"].fillna(False)
    panels = {"Significant in both halves": table[replicates], "Not significant in both halves": table[~replicates]}
    if table["replicates"].isna().all():
        panels = {"Single sources": table}
    positive = table[replicates & (table["first"] > 0)]
    strongest = positive.loc[(positive["first"] + positive["second"]).nlargest(NAMED_TRANSFERS).index]
    names = [
        f"{study.format_sources(sources)} → {study.labels[target]}"
        for target, sources in strongest[["target", "sources"]].to_numpy()
    ]
    return ScatterPlot(
        axis_titles=(f"Affinity in the first half of the {study.split_by}s", "Affinity in the second half"),
        panels={title: cells for title, cells in panels.items() if len(cells)},
        table=table,
        answer=describe_replication(study) + (f" The highest of those: {join_with_and(names)}." if names else ""),
        caption=(
            f"Each half is cross-validated on its own, with its own random seeds, and shares no {study.split_by} with "
            "the other. An affinity replicates when it differs from its target's mean in the same direction in both "
            "halves, with false discoveries held to 5%. " + describe_half_allocations(study, scenario)
        ),
    )


def describe_half_allocations(study: Study, scenario: Scenario) -> str:
    table = solve_in_halves(study, scenario)
    question = f"With {describe_budget(scenario)} and single sources"
    set_note = (
        " The halves have no sets of sources, so the study is solved again without them, and may choose other states "
        "than with sets."
    ) * (scenario.max_sources > 1)
    if not (table["first"].any() and table["second"].any()):
        return f"{question}, there is no allocation to compare between the halves.{set_note}"
    table = table[~table["state"].isin(scenario.expand_to_items(study, scenario.require))]
    groups = {
        "these of the study's choices are chosen in both halves too": table["study"] & table["replicates"],
        "Chosen by the study, but by at most one half": table["study"] & ~table["replicates"],
        "Chosen by both halves, but not by the study": ~table["study"] & table["replicates"],
    }
    sentences = [
        f"{title}: "
        f"{join_with_and(list_item_labels(study, scenario, table.loc[selected, 'state']), len(table)) or 'none'}."
        for index, (title, selected) in enumerate(groups.items())
        if selected.any() or not index
    ]
    return f"{question}, {' '.join(sentences)}{describe_constraints(study, scenario)}{set_note}"


plot_replication = create_allocation_plot(
    "plot_replication",
    "Plot the affinities of two disjoint halves of the subjects against each other.",
    compute_replication_figure,
    scatter.DRAWING,
)
