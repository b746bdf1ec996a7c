"""One request's scorer and searches, cached so that a change of the minutes reuses them."""

from collections.abc import Callable
from functools import cache, cached_property, lru_cache, partial, wraps
from typing import Any, cast

import numpy as np
from threadpoolctl import ThreadpoolController

from taskonomy_core.caching import cache_per_study
from taskonomy_core.errors import UnavailableError
from taskonomy_core.planning.battery import Battery, load_battery
from taskonomy_core.planning.bound import CovarianceSplit, split_covariances
from taskonomy_core.planning.contrasts import parse_contrasts
from taskonomy_core.planning.request import PlanRequest
from taskonomy_core.planning.scoring import Jackknife, Scorer
from taskonomy_core.planning.search import ProtocolSearch
from taskonomy_core.study import Study

MAX_CACHED_PLANNERS = 4  # each holds up to 100 MB of factorizations
UNMEASURABLE = (
    "Recovery cannot be measured: no map that was asked for has stable individual variance that these data can tell "
    "from noise. No protocol can be preferred for it."
)


class Planner(Scorer):
    @cached_property
    def searches(self) -> list[ProtocolSearch]:
        """For each fold and, last, for all subjects."""
        return [ProtocolSearch(self.battery, posterior, self.get_loadings(posterior)) for posterior in self.posteriors]

    @cached_property
    def get_covariance_split(self) -> Callable[[int], CovarianceSplit]:
        """By the most runs of a task, for all subjects."""
        return lru_cache(maxsize=2)(partial(split_covariances, self.searches[-1]))

    @cached_property
    def full_battery(self) -> Jackknife:
        return self.score_protocol(self.battery.measured_protocol)

    @cached_property
    def plain(self) -> Jackknife:
        return self.score_plain(self.battery.measured_protocol)

    def require_measurable(self) -> None:
        if not self.weights.any():
            raise UnavailableError(UNMEASURABLE)

    def score_choice(self, protocol: np.ndarray, fold_protocols: list[np.ndarray]) -> tuple[Jackknife, Jackknife]:
        """The recovery by map and its mean, for a `protocol` that all subjects chose.

        The held-out score of `protocol` has selection bias where folds choose otherwise. The mean is then that of the
        folds' own choices, if lower. The maps keep the profile of `protocol`, reduced in proportion: a mixture of the
        folds' profiles would credit it with tasks that it lacks.
        """
        by_map = self.score_protocol(protocol)
        mean = by_map.average(self.weights)
        if any((fold_protocol != protocol).any() for fold_protocol in fold_protocols):
            nested = self.score_protocols(fold_protocols).average(self.weights)
            if max(nested.value, 0) < mean.value:
                return by_map.scale(max(float(nested.value / mean.value), 0)), nested
        return by_map, mean


def cache_plan[Function: Callable[..., Any]](function: Function) -> Function:
    """`cache_per_study`, on one BLAS thread: on matrices of this size, more threads only wait for each other."""

    @wraps(function)
    def call_on_one_thread(*args: Any, **kwargs: Any) -> Any:
        with _get_thread_controller().limit(limits=1, user_api="blas"):
            return function(*args, **kwargs)

    return cast(Function, cache_per_study(call_on_one_thread))


@cache
def _get_thread_controller() -> ThreadpoolController:
    return ThreadpoolController()


def get_planner(study: Study, request: PlanRequest) -> Planner:
    """For a `request` with resolved names."""
    key = PlanRequest(contrasts=request.contrasts, weights=request.weights, run_minutes=request.run_minutes)
    return _get_planner_cache(study)(load_battery(study), key)


@cache_per_study
def _get_planner_cache(study: Study) -> Callable[[Battery, PlanRequest], Planner]:
    return lru_cache(MAX_CACHED_PLANNERS)(_create_planner)


def _create_planner(battery: Battery, request: PlanRequest) -> Planner:
    contrasts = parse_contrasts(battery.summary, request.contrasts)
    weights = np.array([request.weights.get(contrast.name, 1.0) for contrast in contrasts])
    return Planner(battery, contrasts, weights, battery.get_run_minutes(request.run_minutes))
