"""The protocols that a request allows."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from taskonomy_core.planning.battery import Battery
from taskonomy_core.planning.request import PlanRequest

MINUTES_TOLERANCE = 1e-6
MAX_LISTED_PROTOCOLS = 200_000


@dataclass(frozen=True, eq=False)
class ProtocolSpace:
    run_minutes: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    """These three are by task; the last two are run counts."""
    minutes: float

    def compute_remaining(self, protocols: np.ndarray) -> np.ndarray:
        """The minutes that `protocols` (..., tasks) leave; negative where one does not fit."""
        return self.minutes + MINUTES_TOLERANCE - protocols @ self.run_minutes

    def find_additions(self, protocols: np.ndarray) -> np.ndarray:
        """(..., tasks): whether one more run fits."""
        return (protocols < self.upper) & (self.run_minutes <= self.compute_remaining(protocols)[..., None])

    @cached_property
    def protocols(self) -> np.ndarray | None:
        """(protocols, tasks): all that fit, or None if there are more than `MAX_LISTED_PROTOCOLS`."""
        protocols, remaining = self.lower[None].astype(np.int8), self.compute_remaining(self.lower[None])
        for task, minutes in enumerate(self.run_minutes):
            extra_minutes = minutes * np.arange(self.upper[task] - self.lower[task] + 1)
            rows, extra_runs = np.nonzero(remaining[:, None] >= extra_minutes)
            if len(rows) > MAX_LISTED_PROTOCOLS:
                return None
            protocols, remaining = protocols[rows], remaining[rows] - extra_minutes[extra_runs]
            protocols[:, task] += extra_runs.astype(np.int8)
        return protocols

    @cached_property
    def maximal_protocols(self) -> np.ndarray | None:
        """Those to which no run can be added. A further run never lowers the objective, so the best is among them."""
        return None if self.protocols is None else self.protocols[~self.find_additions(self.protocols).any(axis=1)]

    def fill_in_order(self, order: np.ndarray, run_counts: np.ndarray) -> np.ndarray:
        """Each task of `order` in turn gets as many of its `run_counts` as still fit, and then any further runs."""
        protocol = self.lower.copy()
        for limits, task in product((np.minimum(run_counts, self.upper), self.upper), order):
            fitting = int(self.compute_remaining(protocol) // self.run_minutes[task])
            protocol[task] += max(min(fitting, limits[task] - protocol[task]), 0)
        return protocol

    def draw_protocols(self, count: int, run_counts: np.ndarray) -> list[np.ndarray]:
        """Filled in random orders of the tasks."""
        rng = np.random.default_rng(0)
        return [self.fill_in_order(rng.permutation(len(self.lower)), run_counts) for _ in range(count)]


def create_space(battery: Battery, request: PlanRequest, minutes: float) -> ProtocolSpace:
    upper = np.full(len(battery.tasks), request.max_runs) if request.max_runs else battery.measured_protocol
    return ProtocolSpace(
        battery.get_run_minutes(request.run_minutes),
        np.array([task in request.require for task in battery.tasks], int),
        upper * [task not in request.exclude for task in battery.tasks],
        minutes,
    )
