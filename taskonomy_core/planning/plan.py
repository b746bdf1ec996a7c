"""Choosing or scoring a protocol."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Unpack

import numpy as np

from taskonomy_core.errors import TaskonomyError, UnavailableError, validate_parameters
from taskonomy_core.loading import resolve_study_arguments
from taskonomy_core.planning.battery import load_battery
from taskonomy_core.planning.bound import compute_upper_bound
from taskonomy_core.planning.planner import UNMEASURABLE, Planner, cache_plan, get_planner
from taskonomy_core.planning.request import PlanOptions, PlanRequest
from taskonomy_core.planning.result import Alternative, MapRecovery, PlanStatus, ProtocolPlan
from taskonomy_core.planning.scoring import Jackknife
from taskonomy_core.planning.space import ProtocolSpace, create_space
from taskonomy_core.planning.wording import describe_choice
from taskonomy_core.study import Study

ALTERNATIVE_COUNT = 4
RANDOM_TEST_DRAWS = 10
RANDOM_TAIL_PROBABILITY = 0.01  # the choices of the folds are correlated, which makes the test liberal
TIE_MARGIN = 0.01
LOST_SHARE = 0.5  # of the full battery's recovery
PROOF_TOLERANCE = 1e-9


@resolve_study_arguments
def plan_protocol(
    study: Study,
    minutes: float | None = None,
    *,
    runs: Mapping[str, int] | None = None,
    contrasts: Sequence[str] | Mapping[str, str] = (),
    weights: Mapping[str, float] | None = None,
    max_runs: int | None = None,
    require: Sequence[str] = (),
    exclude: Sequence[str] = (),
    run_minutes: Mapping[str, float] | None = None,
) -> ProtocolPlan:
    """Choose how many runs of each task to scan for each participant's activation maps, or score a given protocol.

    Tasks and states go by name or label, in any letter case. docs/protocol.md defines recovery.

    Parameters
    ----------
    study : Study
    minutes : float, optional
        Scan minutes per subject.
    runs : dict of str to int, optional
        A protocol to score, in place of `minutes`.
    contrasts : sequence of str, or dict of str to str, optional
        The maps that matter: a state, a stored contrast, or an expression such as "name=A - (B + C) / 2". By default
        every state.
    weights : dict of str to float, optional
        By map, or by task for its states. The default is 1.
    max_runs : int, optional
        Of one task, up to 20. By default as many as the study measured.
    require, exclude : sequence of str, optional
        Tasks that get at least one run, or none.
    run_minutes : dict of str to float, optional
        Other lengths of a task's runs. Their noise variance is taken as inversely proportional to the length.

    Returns
    -------
    ProtocolPlan
        That no protocol fits, or that no map can be measured, is an answer too.
    """
    request = create_request(
        study,
        minutes=minutes,
        runs=runs,
        contrasts=contrasts,
        weights={} if weights is None else weights,
        max_runs=max_runs,
        require=require,
        exclude=exclude,
        run_minutes={} if run_minutes is None else run_minutes,
    )
    return compute_plan(study, request)


def create_request(study: Study, minutes: float | None = None, **options: Unpack[PlanOptions]) -> PlanRequest:
    """From the parameters of `plan_protocol`, with names resolved."""
    battery, request = load_battery(study), validate_parameters(PlanRequest, {"minutes": minutes, **options})
    if (request.minutes is None) == (request.runs is None):
        raise TaskonomyError("Give exactly one of `minutes` of scan time and `runs`, a protocol to score.")
    if request.runs is not None:
        if unused := [name for name in ("max_runs", "require", "exclude") if getattr(request, name)]:
            raise TaskonomyError(f"`{unused[0]}` applies only with `minutes`, not with `runs`.")
        if not any(request.runs.values()):
            raise TaskonomyError(f"`runs` has no run. Give a count for a task, such as {battery.tasks[0]}=1.")
    return request.resolve_names(battery)


@cache_plan
def compute_plan(study: Study, request: PlanRequest) -> ProtocolPlan:
    planner = get_planner(study, request)
    battery = planner.battery
    if request.runs:
        protocol = np.array([request.runs.get(task, 0) for task in battery.tasks])
        by_map = planner.score_protocol(protocol)
        if not planner.weights.any():
            return _create_plan(planner, "unmeasurable", protocol, by_map)
        return _create_plan(planner, "given", protocol, by_map, by_map.average(planner.weights))
    space = create_space(battery, request, request.minutes or 0)
    if reason := explain_infeasible(space):
        return ProtocolPlan("infeasible", reason=reason)
    if not planner.weights.any():
        return _create_plan(planner, "unmeasurable", 0 * space.lower, planner.full_battery)
    *fold_rankings, ranking = (search.rank(space) for search in planner.searches)
    protocol, fold_protocols = ranking.protocols[0], [fold_ranking.protocols[0] for fold_ranking in fold_rankings]
    gap, search = 0.0, planner.searches[-1]
    if not ranking.is_exhaustive:
        bound = compute_upper_bound(search, space, planner.get_covariance_split(int(space.upper.max())), protocol)
        gap = max(bound / max(search.evaluate(protocol), PROOF_TOLERANCE) - 1, 0.0)
    status: PlanStatus = "feasible" if gap > PROOF_TOLERANCE else "optimal"
    by_map, mean = planner.score_choice(protocol, fold_protocols)
    return replace(
        _create_plan(planner, status, protocol, by_map, mean),
        gap=gap,
        beats_random=_test_against_random(planner, space, protocol, mean),
        agreeing_folds=sum(np.array_equal(fold_protocol, protocol) for fold_protocol in fold_protocols),
        alternatives=_compare_alternatives(planner, protocol, ranking.protocols[1 : 1 + ALTERNATIVE_COUNT]),
    )


def require_plan(study: Study, request: PlanRequest) -> ProtocolPlan:
    """The plan, or an `UnavailableError` that says why it has no recovery."""
    plan = compute_plan(study, request)
    if plan.recovery is None:
        raise UnavailableError(describe_choice(study, request, plan))
    return plan


def explain_infeasible(space: ProtocolSpace) -> str:
    """Empty where some run fits."""
    if not space.upper.any():
        return "Every task is excluded."
    if space.compute_remaining(space.lower) < 0:
        return f"One run of each required task takes {space.lower @ space.run_minutes:.4g} minutes."
    if not space.lower.any() and not space.find_additions(space.lower).any():
        return f"The shortest run takes {space.run_minutes[space.upper > 0].min():.4g} minutes."
    return ""


def _create_plan(
    planner: Planner, status: PlanStatus, protocol: np.ndarray, by_map: Jackknife, mean: Jackknife | None = None
) -> ProtocolPlan:
    battery = planner.battery
    shares = np.vstack([by_map.to_shares(), planner.full_battery.value.clip(0, 1), planner.plain.value.clip(0, 1)]).T
    targets = []
    for index, contrast in enumerate(planner.contrasts):
        recovery, low, high, full_battery, plain = (
            shares[index].tolist() if planner.is_measurable[index] else [None] * 5
        )
        targets.append(
            MapRecovery(
                contrast.name,
                contrast.label,
                float(planner.given_weights[index]),
                recovery,
                low,
                high,
                full_battery,
                plain,
                is_scanned=bool(protocol[battery.state_tasks[contrast.coefficients != 0]].all()),
                is_lost=recovery is not None and recovery < LOST_SHARE * (full_battery or 0),
            )
        )
    has_other_length = planner.run_minutes != battery.get_run_minutes({})
    plan = ProtocolPlan(
        status,
        battery.format_protocol(protocol),
        round(float(protocol @ planner.run_minutes), 6),
        targets=targets,
        full_minutes=round(float(battery.measured_protocol @ planner.run_minutes), 6),
        extrapolated=list(
            battery.format_protocol(protocol * ((protocol > battery.measured_protocol) | has_other_length))
        ),
    )
    if mean is None:
        return replace(plan, reason=UNMEASURABLE)
    recovery, low, high = mean.to_shares().tolist()
    full_battery = float(planner.full_battery.average(planner.weights).to_shares()[0])
    return replace(plan, recovery=recovery, low=low, high=high, full_battery=full_battery)


def _test_against_random(planner: Planner, space: ProtocolSpace, protocol: np.ndarray, mean: Jackknife) -> bool | None:
    """A one-sided paired test against the mean of the random protocols that differ from `protocol`."""
    draws = space.draw_protocols(RANDOM_TEST_DRAWS, planner.battery.measured_protocol)
    scores = [planner.score_protocol(draw).average(planner.weights) for draw in draws if (draw != protocol).any()]
    if not scores:
        return None
    advantage = mean.subtract(Jackknife(*(np.mean(part, axis=0) for part in zip(*scores, strict=True))))
    return bool(advantage.value > advantage.compute_margin(RANDOM_TAIL_PROBABILITY))


def _compare_alternatives(planner: Planner, protocol: np.ndarray, others: list[np.ndarray]) -> list[Alternative]:
    reference, alternatives = planner.score_protocol(protocol), []
    for other in others:
        paired = planner.score_protocol(other).subtract(reference).average(planner.weights)
        difference, margin = float(paired.value), float(paired.compute_margin())
        alternatives.append(
            Alternative(
                planner.battery.format_protocol(other),
                round(float(other @ planner.run_minutes), 6),
                difference,
                difference - margin,
                difference + margin,
                is_tie=difference + max(margin, TIE_MARGIN) >= 0,
            )
        )
    return alternatives
