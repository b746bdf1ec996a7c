"""The best protocol under one fitted model: by enumeration where that is quick, else by local search."""

import heapq
from collections import deque
from collections.abc import Iterator, Mapping
from itertools import product
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from taskonomy_core.planning.battery import Battery
from taskonomy_core.planning.incremental import ProtocolState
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
        protocols = space.maximal_protocols
        if protocols is not None and self.can_enumerate(protocols):
            return Ranking(sorted(protocols.astype(int), key=self.evaluate, reverse=True), True)
        best = _maximize_greedily(space, self._create_state(space))
        while True:
            candidates = {state.protocol.tobytes(): state for state in (best, *_list_exchanges(space, best))}
            ranked = sorted(candidates.values(), key=attrgetter("value"), reverse=True)
            if ranked[0].value <= (1 + MIN_IMPROVEMENT) * best.value:
                return Ranking([state.protocol for state in ranked], False)
            best = ranked[0]

    def trace(self, space: ProtocolSpace) -> Ranking:
        """By rising minutes, each protocol that beats all shorter ones; past enumeration, the greedy sequence.

        `space` has no limit on its minutes.
        """
        greedy = [state.protocol for state in _fill_greedily(space, self._create_state(space))]
        if space.protocols is None or not self.can_enumerate(space.protocols):
            return Ranking(greedy, False)
        protocols = space.protocols.astype(int)
        minutes = (protocols @ space.run_minutes).round(6)
        values = self._evaluate_undominated(space, protocols, minutes, greedy)
        order = np.lexsort([-values, minutes])
        records = np.maximum.accumulate(values[order])
        return Ranking(list(protocols[order[np.diff(records, prepend=-np.inf) > 0]]), True)

    def _evaluate_undominated(
        self, space: ProtocolSpace, protocols: np.ndarray, minutes: np.ndarray, seeds: list[np.ndarray]
    ) -> np.ndarray:
        """The objectives of `protocols`, the whole grid of run counts; -inf where one that is no longer must be better.

        A further run never lowers the objective, so each protocol is bounded by those with one more run.
        """
        strides = np.append(np.cumprod((space.upper - space.lower + 1)[:0:-1])[::-1], 1)
        values, bounds = np.full(len(protocols), -np.inf), np.full(len(protocols), np.inf)
        values[(seeds - space.lower) @ strides] = list(map(self.evaluate, seeds))
        order, run_counts = minutes.argsort(kind="stable"), protocols.sum(axis=1)
        ends = np.searchsorted(minutes[order], minutes, side="right") - 1
        for run_count in np.unique(run_counts)[::-1]:
            rows = np.flatnonzero(run_counts == run_count)
            supersets = rows[:, None] + strides * (protocols[rows] < space.upper)
            bounds[rows] = bounds[supersets].min(axis=1)
            rows = rows[bounds[rows] >= np.maximum.accumulate(values[order])[ends[rows]]]
            values[rows] = bounds[rows] = list(map(self.evaluate, protocols[rows]))
        return values

    def _create_state(self, space: ProtocolSpace) -> ProtocolState:
        """With the required runs."""
        state = ProtocolState.create(self.battery, self.posterior, self.loadings, space.upper.max())
        for task in np.arange(len(space.lower)).repeat(space.lower).tolist():
            state = state.change_runs(task, 1)
        return state


def _compute_rate(space: ProtocolSpace, state: ProtocolState, task: int, step: int) -> float:
    """The change of the objective per minute, when `task` gets `step` more runs."""
    return state.compute_change(task, step) / (step * space.run_minutes[task])


def _fill_greedily(
    space: ProtocolSpace, state: ProtocolState, rates: Mapping[int, float] | None = None
) -> Iterator[ProtocolState]:
    """From `state`, a run at a time. Rates mostly fall as runs are added, so only the leading one is updated.

    `rates` are by task, from a similar protocol.
    """
    yield state
    queue = sorted((-(rates or {}).get(task, np.inf), task) for task in range(len(state.protocol)))
    fits = space.find_additions(state.protocol)
    while queue:
        _, task = heapq.heappop(queue)
        if not fits[task]:
            continue
        entry = (-_compute_rate(space, state, task, 1), task)
        if not queue or entry <= queue[0]:
            yield (state := state.change_runs(task, 1))
            fits = space.find_additions(state.protocol)
        heapq.heappush(queue, entry)


def _list_exchanges(space: ProtocolSpace, state: ProtocolState) -> list[ProtocolState]:
    """Maximal protocols in which one of the most useful further runs replaces some of the least useful."""
    removals = sorted(
        np.flatnonzero(state.protocol > space.lower).tolist(), key=lambda task: _compute_rate(space, state, task, -1)
    )
    addable = np.flatnonzero(state.protocol < space.upper).tolist()
    rates = {task: _compute_rate(space, state, task, 1) for task in addable}
    additions = sorted(rates, key=rates.__getitem__, reverse=True)[:EXCHANGE_CANDIDATES]
    extended, exchanges = {task: state.change_runs(task, 1) for task in additions}, []
    for first_removal, added in product(removals[:EXCHANGE_CANDIDATES], additions):
        candidate = extended[added]
        for removed in dict.fromkeys([first_removal, *removals]):
            if removed != added and space.compute_remaining(candidate.protocol) < 0:
                candidate = candidate.change_runs(removed, -1)
        if space.compute_remaining(candidate.protocol) >= 0:
            exchanges.append(_maximize_greedily(space, candidate, rates))
    return exchanges


def _maximize_greedily(
    space: ProtocolSpace, state: ProtocolState, rates: Mapping[int, float] | None = None
) -> ProtocolState:
    return deque(_fill_greedily(space, state, rates), maxlen=1)[0]
