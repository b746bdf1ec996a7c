"""Transfer between individual maps: what one run of a task, or of a single state, recovers of the others."""

import numpy as np
import pandas as pd

from taskonomy_core.affinity import compute_single_source_matrix
from taskonomy_core.planning.planner import cache_plan, get_planner
from taskonomy_core.planning.request import PlanRequest
from taskonomy_core.study import Study


@cache_plan
def compute_task_recoveries(study: Study) -> pd.DataFrame:
    """A row per source and target task: recovery, low and high, as a mean over the target's measurable states."""
    planner = get_planner(study, PlanRequest())
    planner.require_measurable()
    battery, rows = planner.battery, []
    for source, protocol in zip(battery.tasks, np.eye(len(battery.tasks), dtype=int), strict=True):
        by_state = planner.score_protocol(protocol)
        for index, target in enumerate(battery.tasks):
            weights = planner.weights * (battery.state_tasks == index)
            rows.append((source, target, *(by_state.average(weights).to_shares() if weights.any() else [np.nan] * 3)))
    return pd.DataFrame(rows, columns=["source_task", "target_task", "recovery", "low", "high"])


@cache_plan
def pair_affinities_with_recoveries(study: Study) -> pd.DataFrame:
    """A row per source and target state: affinity, recovery, its z-score within the target, and same_task.

    The z-score puts recovery on the scale of affinity (Eq. 6).
    """
    planner, affinities = get_planner(study, PlanRequest()), compute_single_source_matrix(study)
    planner.require_measurable()
    battery = planner.battery
    masks = np.tile(np.eye(len(battery.states), dtype=bool), len(battery.summary.channels))
    recoveries = np.array([planner.score_observation(mask[None]).value for mask in masks])
    sources, targets = np.nonzero(planner.is_measurable & ~np.eye(len(masks), dtype=bool))
    table = pd.DataFrame(
        {
            "source": np.take(battery.states, sources),
            "target": np.take(battery.states, targets),
            "affinity": affinities.reindex(index=battery.states, columns=battery.states).to_numpy()[targets, sources],
            "recovery": recoveries[sources, targets],
            "same_task": battery.state_tasks[sources] == battery.state_tasks[targets],
        }
    ).dropna(ignore_index=True)
    by_target = table.groupby("target")["recovery"]
    return table.assign(z_score=(table["recovery"] - by_target.transform("mean")) / by_target.transform("std", ddof=0))
