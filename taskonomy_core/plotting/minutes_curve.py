"""Minutes of training data against extra error, and the optimum against simpler choices."""

from dataclasses import replace
from typing import Unpack

import pandas as pd

from taskonomy_core.allocation.policies import RANDOM_DRAWS
from taskonomy_core.allocation.problem import build_problem
from taskonomy_core.allocation.scenario import Scenario, ScenarioOptions, create_scenario
from taskonomy_core.allocation.sweeps import solve_cached
from taskonomy_core.allocation.wording import MINUTES_PURPOSE, describe_constraints, describe_set_size, prepend_caveat
from taskonomy_core.plotting import budget_curve
from taskonomy_core.plotting.budget_curve import SCORING, BudgetCurve, compute_budget_curve
from taskonomy_core.plotting.engines import AnyFigure, Engine, draw_figure
from taskonomy_core.plotting.plot_functions import define_plot
from taskonomy_core.statistics.extra_error import find_minutes_curve, get_percent_scale
from taskonomy_core.study import Study


def compute_minutes_figure(study: Study, minutes_scenario: Scenario) -> BudgetCurve:
    choices, is_complete = find_minutes_curve(study, minutes_scenario)
    scale = get_percent_scale(build_problem(study, minutes_scenario))
    policies = compute_budget_curve(study, minutes_scenario)
    table = policies.table.rename(columns={"total_distance": "extra_error"})
    scaled = table.columns.difference(["policy", "budget", "valid_share"])
    table[scaled] *= scale
    labels = [", ".join(study.task_labels[task] for task in tasks) for tasks in choices["tasks"]]
    scope = "targets" if minutes_scenario.source_only else "states"
    mean_name = f"{'weighted ' * minutes_scenario.is_weighted}mean of all {scope}"
    coverage = "" if is_complete else " There are too many choices to find all of the best."
    sentences = [
        f"Returns diminish at {minutes:.1f} minutes, where the extra error ({mean_name}) is {error:+.2f}%: "
        "beyond that, a minute gains less than the average minute does."
        for minutes, error in choices.loc[choices["is_knee"], ["minutes", "extra_error"]].to_numpy()
    ] or ["No point of the curve shows diminishing returns."]
    if len(rows := table[table["budget"] == minutes_scenario.budget]):
        errors = [
            f"{row['policy'].lower()} "
            + (f"{row['extra_error']:+.2f}%" if row["valid_share"] else "leaves a state out")
            for row in rows.to_dict("records")
        ]
        held_out = "" if policies.halves == "nothing" else "held-out "
        sentences.append(
            f"At {minutes_scenario.budget:g} minutes, the {held_out}extra error ({mean_name}), by choice: "
            f"{'; '.join(errors)}."
        )
    return replace(
        policies,
        axis_title=f"Extra error, {mean_name} (%)",
        comparison_title="Extra error above the optimum (points)",
        curve=pd.DataFrame(
            {"x": choices["minutes"], "y": choices["extra_error"], "label": labels, "is_knee": choices["is_knee"]}
        ),
        table=table,
        answer=prepend_caveat(solve_cached(study, minutes_scenario), " ".join(sentences)),
        caption=(
            f"Left: the best training data for each length, with {describe_set_size(minutes_scenario)}. Supervised "
            "states "
            f"count as 0%.{coverage} Right: how much worse simpler choices do; for {RANDOM_DRAWS} random ones, the "
            f"median and 5% to 95%. {SCORING[policies.halves].format(unit=study.split_by)} {MINUTES_PURPOSE}"
            + describe_constraints(study, minutes_scenario)
        ),
    )


@define_plot
def plot_minutes_curve(
    study: Study,
    minutes: float,
    max_sources: int | None = None,
    *,
    engine: Engine = "plotly",
    **options: Unpack[ScenarioOptions],
) -> AnyFigure:
    """Plot minutes of training data against extra error, and the optimum against simpler choices."""
    scenario = create_scenario(study, None, max_sources, minutes, **options)
    return draw_figure(study, compute_minutes_figure(study, scenario), budget_curve.DRAWING, engine)
