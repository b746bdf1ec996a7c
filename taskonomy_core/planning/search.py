"""The best protocol under one fitted model: by enumeration where that is quick, else by local search."""

import heapq
from collections.abc import Mapping
from itertools import product
from typing import NamedTuple

import numpy as np

from taskonomy_core.planning.battery import Battery
from taskonomy_core.planning.posterior import Posterior
from taskonomy_core.planning.space import ProtocolSpace

MAX_ENUMERATION_WORK = 1e10  # protocols times the cube of the feature count, for a few seconds
MAX_ENUMERATED_PROTOCOLS = 10_000
EXCHANGE_CANDIDATES = 4  # runs to remove, and runs to add, whose exchanges are tried in each sweep
MIN_IMPROVEMENT = 1e-3  # as a share, for another sweep
MAX_MEMOIZED_VALUES = 200_000


class Ranking(NamedTuple):
    protocols: list[np.ndarray]
    """Best first."""
    is_exhaustive: bool


class ProtocolSearch:
    """Maximizes the weighted mean recovery on the model's training subjects. Its limits are counts, never times."""

    def __init__(self, battery: Battery, posterior: Posterior, loadings: np.ndarray) -> None:
        self.battery, self.posterior, self.loadings = battery, posterior, loadings
        self._values: dict[bytes, float] = {}

    def evaluate(self, protocol: np.ndarray) -> float:
        key = protocol.astype(np.int8).tobytes()
        if (value := self._values.get(key)) is None:
            if len(self._values) > MAX_MEMOIZED_VALUES:
                self._values = {}
            value = self.posterior.compute_explained(self.battery.create_observation(protocol), self.loadings)
            self._values[key] = value
        return value

    def can_enumerate(self, protocols: np.ndarray) -> bool:
        work = len(protocols) * len(self.posterior.factor) ** 3
        return len(protocols) <= MAX_ENUMERATED_PROTOCOLS and work <= MAX_ENUMERATION_WORK

    def rank(self, space: ProtocolSpace) -> Ranking:
        listed = space.maximal_protocols
        if listed is not None and self.can_enumerate(listed):
            return Ranking(sorted(listed.astype(int), key=self.evaluate, reverse=True), True)
        best = self._fill_greedily(space, space.lower)[-1]
        while True:
            candidates = {protocol.tobytes(): protocol for protocol in (best, *self._list_exchanges(space, best))}
            ranked = sorted(candidates.values(), key=self.evaluate, reverse=True)
            if self.evaluate(ranked[0]) <= (1 + MIN_IMPROVEMENT) * self.evaluate(best):
                return Ranking(ranked, False)
            best = ranked[0]

    def trace(self, space: ProtocolSpace) -> Ranking:
        """By rising minutes, each protocol that beats all shorter ones; past enumeration, the greedy sequence."""
        if space.protocols is None or not self.can_enumerate(space.protocols):
            return Ranking(self._fill_greedily(space, space.lower), False)
        listed = space.protocols.astype(int)
        values = np.array(list(map(self.evaluate, listed)))
        order = np.lexsort([-values, (listed @ space.run_minutes).round(6)])
        records = np.maximum.accumulate(values[order])
        return Ranking(list(listed[order[np.diff(records, prepend=-np.inf) > 0]]), True)

    def _compute_rate(self, space: ProtocolSpace, protocol: np.ndarray, task: int, step: int) -> float:
        """The change of the objective per minute, when `task` gets `step` more runs."""
        change = self.evaluate(_change_runs(protocol, task, step)) - self.evaluate(protocol)
        return change / (step * space.run_minutes[task])

    def _fill_greedily(
        self, space: ProtocolSpace, start: np.ndarray, rates: Mapping[int, float] | None = None
    ) -> list[np.ndarray]:
        """From `start`, a run at a time. Rates mostly fall as runs are added, so only the leading one is updated.

        `rates` are by task, from a similar protocol.
        """
        sequence = [start]
        queue = sorted((-(rates or {}).get(task, np.inf), task) for task in range(len(start)))
        while queue:
            _, task = heapq.heappop(queue)
            if not space.find_additions(sequence[-1])[task]:
                continue
            entry = (-self._compute_rate(space, sequence[-1], task, 1), task)
            if not queue or entry <= queue[0]:
                sequence.append(_change_runs(sequence[-1], task, 1))
            heapq.heappush(queue, entry)
        return sequence

    def _list_exchanges(self, space: ProtocolSpace, protocol: np.ndarray) -> list[np.ndarray]:
        """Maximal protocols in which one of the most useful further runs replaces some of the least useful."""
        removals = sorted(
            np.flatnonzero(protocol > space.lower).tolist(),
            key=lambda task: self._compute_rate(space, protocol, task, -1),
        )
        rates = {
            task: self._compute_rate(space, protocol, task, 1)
            for task in np.flatnonzero(protocol < space.upper).tolist()
        }
        additions = sorted(rates, key=rates.__getitem__, reverse=True)
        exchanges = []
        for first_removal, added in product(removals[:EXCHANGE_CANDIDATES], additions[:EXCHANGE_CANDIDATES]):
            candidate = _change_runs(protocol, added, 1)
            for removed in dict.fromkeys([first_removal, *removals]):
                if removed != added and space.compute_remaining(candidate) < 0:
                    candidate = _change_runs(candidate, removed, -1)
            if space.compute_remaining(candidate) >= 0:
                exchanges.append(self._fill_greedily(space, candidate, rates)[-1])
        return exchanges


def _change_runs(protocol: np.ndarray, task: int, step: int) -> np.ndarray:
    changed = protocol.copy()
    changed[task] += step
    return changed
