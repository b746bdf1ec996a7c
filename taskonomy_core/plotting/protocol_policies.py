"""The plan against the protocols of other methods."""

from typing import Unpack

from taskonomy_core.planning.plan import create_request
from taskonomy_core.planning.policies import ALLOCATION, RANDOM, RANDOM_DRAWS, SEPARABILITY, compare_policies
from taskonomy_core.planning.request import PlanOptions, PlanRequest
from taskonomy_core.planning.wording import describe_request, format_runs
from taskonomy_core.plotting import forest
from taskonomy_core.plotting.engines import AnyFigure, Engine, UserAxes, draw_figure
from taskonomy_core.plotting.forest import ForestPanel, ForestPlot, create_rows
from taskonomy_core.plotting.palette import ACCENT, GREY
from taskonomy_core.plotting.plot_functions import define_plot
from taskonomy_core.study import Study

EXPLANATIONS = {
    ALLOCATION: "Eq. 8 chooses whole tasks by reconstruction transfer, from the losses of all subjects.",
    SEPARABILITY: (
        "MultiTaskBattery's criterion chooses, among batteries with as many states as this protocol, the one whose "
        "group maps are most separable; it does not aim at individual maps."
    ),
    RANDOM: (
        f"For {RANDOM_DRAWS} random orders of tasks, each with all its runs that still fit, the point is the median "
        "and the line runs from 5% to 95%."
    ),
}


def compute_protocol_policies(study: Study, request: PlanRequest) -> ForestPlot:
    table = compare_policies(study, request)
    plan, *others = table.to_dict("records")
    percent = table.assign(**{name: 100 * table[name] for name in ("recovery", "low", "high")})
    explanations = " ".join(EXPLANATIONS[policy] for policy in table["policy"] if policy in EXPLANATIONS)
    return ForestPlot(
        labels=table["policy"].tolist(),
        colours=[ACCENT, *[GREY] * len(others)],
        panels=[ForestPanel("", create_rows(percent, "recovery"))],
        axis_title="Mean recovery (%)",
        table=table.assign(runs=[format_runs(study, runs) for runs in table["runs"]]),
        answer=(
            f"On the same held-out maps, this protocol recovers {plan['recovery']:.0%}. Within the same minutes: "
            + "; ".join(f"{row['policy']}, {row['recovery']:.0%}" for row in others)
            + "."
        ),
        caption=f"Lines are 95% intervals. {explanations} {describe_request(study, request)}",
    )


@define_plot
def plot_protocol_policies(
    study: Study,
    minutes: float | None = None,
    *,
    engine: Engine = "plotly",
    axes: UserAxes = None,
    **options: Unpack[PlanOptions],
) -> AnyFigure:
    """Plot a protocol's recovery beside that of Eq. 8, MultiTaskBattery's criterion, the shortest and random tasks."""
    data = compute_protocol_policies(study, create_request(study, minutes=minutes, **options))
    return draw_figure(study, data, forest.DRAWING, engine, axes)
