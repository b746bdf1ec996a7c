"""Recovery against minutes."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from taskonomy_core.errors import UnavailableError
from taskonomy_core.planning.plan import explain_infeasible
from taskonomy_core.planning.planner import cache_plan, get_planner
from taskonomy_core.planning.request import PlanRequest
from taskonomy_core.planning.space import MINUTES_TOLERANCE, create_space
from taskonomy_core.study import Study

MAX_GREEDY_STEPS = 24


class Curve(NamedTuple):
    steps: pd.DataFrame
    """minutes, runs, recovery, low, high"""
    is_exhaustive: bool
    """Whether each step is the best protocol of its length, or a step of the greedy sequence."""


def trace_recovery_curve(study: Study, request: PlanRequest) -> Curve:
    return _trace_curve(study, request.replace(minutes=None, runs=None))


@cache_plan
def _trace_curve(study: Study, request: PlanRequest) -> Curve:
    planner = get_planner(study, request)
    planner.require_measurable()
    space = create_space(planner.battery, request, math.inf)
    if reason := explain_infeasible(space):
        raise UnavailableError(reason)
    *fold_traces, trace = (search.trace(space) for search in planner.searches)
    fold_minutes = [np.array(fold_trace.protocols) @ space.run_minutes for fold_trace in fold_traces]
    protocols = [protocol for protocol in trace.protocols if protocol.any()]
    if not trace.is_exhaustive:
        indices = np.unique(np.linspace(0, len(protocols) - 1, MAX_GREEDY_STEPS).round().astype(int))
        protocols = [protocols[index] for index in indices]
    rows = []
    for protocol in protocols:
        minutes = float(protocol @ space.run_minutes)
        fold_protocols = [
            fold_trace.protocols[np.searchsorted(lengths, minutes + MINUTES_TOLERANCE) - 1]
            for fold_trace, lengths in zip(fold_traces, fold_minutes, strict=True)
        ]
        _, mean = planner.score_choice(protocol, fold_protocols)
        rows.append((round(minutes, 6), planner.battery.format_protocol(protocol), *mean.to_shares()))
    return Curve(pd.DataFrame(rows, columns=["minutes", "runs", "recovery", "low", "high"]), trace.is_exhaustive)
