"""What a protocol recovers of each map, beside the full battery and the plain estimate."""

from typing import Unpack

from taskonomy_core.planning.plan import create_request, require_plan
from taskonomy_core.planning.request import PlanOptions, PlanRequest
from taskonomy_core.planning.wording import (
    RECOVERY_DEFINITION,
    describe_caveats,
    describe_lost_maps,
    describe_plan,
    describe_request,
)
from taskonomy_core.plotting import forest
from taskonomy_core.plotting.engines import AnyFigure, Engine, draw_figure
from taskonomy_core.plotting.forest import ForestPanel, ForestPlot, create_rows
from taskonomy_core.plotting.palette import ACCENT, MAX_LABELLED_STATES, get_paradigm_colours, shorten_label
from taskonomy_core.plotting.plot_functions import define_plot
from taskonomy_core.study import Study


def compute_map_recovery(study: Study, request: PlanRequest) -> ForestPlot:
    plan = require_plan(study, request)
    table = plan.to_frame()
    measurable = table.dropna(subset="recovery")
    shown = measurable.loc[measurable["recovery"].sort_values(kind="stable").index[:MAX_LABELLED_STATES]].sort_index()
    percent = shown.assign(**{name: 100 * shown[name] for name in ("recovery", "low", "high", "full_battery", "plain")})
    references = percent.drop(columns=["low", "high"])
    colours = get_paradigm_colours(study)
    omitted = f" The {len(shown)} maps with the lowest recovery are drawn." * (len(shown) < len(measurable))
    return ForestPlot(
        labels=list(map(shorten_label, shown["label"])),
        colours=[colours.get(study.paradigms.get(name, ""), ACCENT) for name in shown["name"]],
        panels=[
            ForestPanel("This protocol", create_rows(percent, "recovery", "is_scanned"), limits=(0, 100)),
            ForestPanel("Full battery", create_rows(references, "full_battery"), limits=(0, 100)),
            ForestPanel("Plain GLM, own task", create_rows(references, "plain"), limits=(0, 100)),
        ],
        axis_title="Recovery (%)",
        table=table,
        answer=f"{describe_plan(study, request, plan)} {describe_lost_maps(plan)}",
        caption=(
            f"{RECOVERY_DEFINITION} Lines are 95% intervals. An open point is a map that is inferred, in whole or "
            "in part, from other tasks. The plain estimate averages all measured runs of the map's own task."
            f"{omitted} {describe_request(study, request)} {describe_caveats(study, plan)}"
        ).strip(),
    )


@define_plot
def plot_map_recovery(
    study: Study, minutes: float | None = None, *, engine: Engine = "plotly", **options: Unpack[PlanOptions]
) -> AnyFigure:
    """Plot what a protocol recovers of each map, beside the full battery and the plain estimate."""
    data = compute_map_recovery(study, create_request(study, minutes=minutes, **options))
    return draw_figure(study, data, forest.DRAWING, engine)
