"""The plan beside protocols that other methods choose, all scored on the same held-out maps."""

import math
from contextlib import suppress

import numpy as np
import pandas as pd

from taskonomy_core.allocation import allocate
from taskonomy_core.errors import TaskonomyError
from taskonomy_core.planning.plan import require_plan
from taskonomy_core.planning.planner import Planner, cache_plan, get_planner
from taskonomy_core.planning.request import PlanRequest
from taskonomy_core.planning.space import ProtocolSpace, create_space
from taskonomy_core.study import Study

PLAN = "This protocol"
ALLOCATION = "Eq. 8"
SEPARABILITY = "MultiTaskBattery's criterion"
SHORTEST = "Shortest tasks"
RANDOM = "Random tasks"
RANDOM_DRAWS = 200
MAX_BATTERY_CANDIDATES = 10_000


@cache_plan
def compare_policies(study: Study, request: PlanRequest) -> pd.DataFrame:
    """A row per policy: runs, minutes, recovery, low, high and separability.

    For random protocols, the median with the 5% and 95% quantiles. A given protocol's minutes are the others' limit.
    """
    plan, planner = require_plan(study, request), get_planner(study, request)
    battery = planner.battery
    space = create_space(battery, request, plan.minutes if request.minutes is None else request.minutes)
    protocol = np.array([plan.runs.get(task, 0) for task in battery.tasks])
    whole_tasks, products = battery.measured_protocol, planner.cross_validation.mean_products

    def create_row(policy: str, chosen: np.ndarray, shares: object) -> tuple:
        separability = compute_separability(products[-1], chosen[battery.state_tasks] > 0)
        return policy, battery.format_protocol(chosen), chosen @ space.run_minutes, *np.asarray(shares), separability

    def score(chosen: np.ndarray) -> np.ndarray:
        return planner.score_protocol(chosen).average(planner.weights).to_shares()

    rows = [create_row(PLAN, protocol, (plan.recovery, plan.low, plan.high))]
    with suppress(TaskonomyError):  # the study has no transfers, or Eq. 8 has no solution
        chosen = _choose_by_allocation(study, planner, space)
        rows.append(create_row(ALLOCATION, chosen, score(chosen)))
    if len(candidates := _list_batteries(planner, space, protocol)) > 1:
        *fold_choices, chosen = (_choose_by_separability(planner, candidates, matrix) for matrix in products)
        rows.append(create_row(SEPARABILITY, chosen, planner.score_choice(chosen, fold_choices)[1].to_shares()))
    shortest = space.fill_in_order((whole_tasks * space.run_minutes).argsort(kind="stable"), whole_tasks)
    rows.append(create_row(SHORTEST, shortest, score(shortest)))
    draws = space.draw_protocols(RANDOM_DRAWS, whole_tasks)
    quantiles = np.quantile([score(draw)[0] for draw in draws], [0.5, 0.05, 0.95])
    rows.append((RANDOM, {}, np.median(np.array(draws) @ space.run_minutes), *quantiles, math.nan))
    return pd.DataFrame(rows, columns=["policy", "runs", "minutes", "recovery", "low", "high", "separability"])


def compute_separability(mean_products: np.ndarray, is_scanned: np.ndarray) -> float:
    """MultiTaskBattery's criterion (Arafat et al., 2026), where higher is better.

    It is the negative trace of the inverse of the centred inner products of the scanned states' group maps, without
    the eigenvalue that centring sets to zero. Every added state lowers it, so it compares batteries of one size only.
    """
    part = mean_products[is_scanned][:, is_scanned]
    if len(part) < 2:
        return math.nan
    centred = part - part.mean(axis=0) - part.mean(axis=1, keepdims=True) + part.mean()
    return -float((1 / np.linalg.eigvalsh(centred)[1:].clip(1e-12)).sum())


def _choose_by_allocation(study: Study, planner: Planner, space: ProtocolSpace) -> np.ndarray:
    """Whole tasks, as `allocate` chooses them for the same minutes."""
    tasks = np.array(planner.battery.tasks)
    run_counts = np.minimum(planner.battery.measured_protocol, space.upper.clip(1))
    allocation = allocate(
        study,
        minutes=space.minutes,
        choose="tasks",
        task_minutes=dict(zip(tasks.tolist(), (run_counts * space.run_minutes).tolist(), strict=True)),
        require=tasks[space.lower > 0].tolist(),
        exclude=tasks[space.upper == 0].tolist(),
    )
    if not allocation.tasks:
        raise TaskonomyError(allocation.reason)
    return run_counts * np.isin(tasks, allocation.tasks)


def _list_batteries(planner: Planner, space: ProtocolSpace, protocol: np.ndarray) -> np.ndarray:
    """Protocols that fill the minutes with as many states as `protocol` has; a sample where there are too many."""
    state_counts, protocols = np.bincount(planner.battery.state_tasks), space.maximal_protocols
    rng = np.random.default_rng(0)
    if protocols is None:
        protocols = np.array([rng.permutation(protocol) for _ in range(MAX_BATTERY_CANDIDATES)])
        is_allowed = ((space.lower <= protocols) & (protocols <= space.upper)).all(axis=1)
        protocols = protocols[is_allowed & (space.compute_remaining(protocols) >= 0)]
    protocols = protocols[(protocols > 0) @ state_counts == (protocol > 0) @ state_counts].astype(int)
    # The criterion ignores run counts, so each set of tasks takes the counts that give its states the most even data.
    protocols = protocols[(-np.log(protocols.clip(1)) @ state_counts).argsort(kind="stable")]
    _, first = np.unique(protocols > 0, axis=0, return_index=True)
    return protocols[rng.permutation(first)[:MAX_BATTERY_CANDIDATES]]


def _choose_by_separability(planner: Planner, candidates: np.ndarray, mean_products: np.ndarray) -> np.ndarray:
    scanned = candidates[:, planner.battery.state_tasks] > 0
    return candidates[np.argmax([compute_separability(mean_products, is_scanned) for is_scanned in scanned])]
