"""The plan of work: which work items a study needs, in the stages in which they can run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from math import comb

import pandas as pd

from precompute.execution.batching import split_evenly
from precompute.experiment.controls import Capacity, Floor, Pooled
from precompute.experiment.items import (
    Activations,
    Baselines,
    Connections,
    ConnectivitySimilarity,
    Embeddings,
    Examples,
    ExperimentItem,
    Fraction,
    Gold,
    SharedModel,
    StatesItem,
    Transfers,
)
from precompute.models.protocol import SourceSet
from precompute.preprocessing.splits import Repeat
from precompute.randomness import create_generator
from precompute.settings import Settings

Pools = Mapping[str, Sequence[str]]
"""By target, best source first."""

SCREENING_SIZES = (2, 3)
SCREENING_SETS = 2  # of each size, for each target
CAPACITY_COPIES = 3


@dataclass(frozen=True)
class Plan:
    states: tuple[str, ...]
    settings: Settings
    seeds: int
    controls: bool = False
    examples: bool = False
    regions: tuple[str, ...] = ()
    replicate: bool = False
    half: int | None = None

    @property
    def repeats(self) -> list[Repeat]:
        return [Repeat(seed, self.half) for seed in range(self.seeds)]

    def list_stages(self, pools: Pools | None = None) -> dict[str, list[ExperimentItem]]:
        """Items within a stage are independent, and the longest come first.

        Before the pools are known, any of the right size shows the cost.
        """
        pools = pools or self._create_placeholder_pools()
        return {
            "gold models": [
                *self.list_gold_items(),
                *self._list_control_items(),
                SharedModel(),
                *self._group_states(Fraction),
            ],
            "single sources": [
                *self.get_table_items().values(),
                *self._group_states(Baselines),
                *self.list_single_source_items(),
            ],
            "source sets": [
                *self._list_capacity_items(pools),
                *self._list_set_items(pools),
                *self._list_screening_items(pools),
            ],
            "halves: gold": [unit for half in self.get_halves() for unit in half.list_gold_items()],
            "halves: sources": [unit for half in self.get_halves() for unit in half.list_single_source_items()],
        }

    def get_halves(self) -> list[Plan]:
        """Of these plans, only the gold models and the single sources are trained."""
        return [replace(self, half=half) for half in (0, 1)] if self.replicate else []

    def list_gold_items(self) -> list[ExperimentItem]:
        return self._group_states(Gold)

    def list_single_source_items(self) -> list[ExperimentItem]:
        return [
            Transfers(repeat, target, source_sets)
            for repeat in self.repeats
            for target in self.states
            for source_sets in split_evenly(
                [(source,) for source in self._list_sources(target)], self.settings.stack_size
            )
        ]

    def get_table_items(self) -> dict[str, ExperimentItem]:
        """By the table that each becomes."""
        items: dict[str, ExperimentItem] = {
            "embeddings": Embeddings(),
            "connections": Connections(self.regions),
            "activations": Activations(self.regions),
            "connectivity_similarity": ConnectivitySimilarity(),
        }
        return items | ({"examples": Examples(self.regions)} if self.examples else {})

    def choose_pools(self, single_source_scores: pd.DataFrame) -> Pools:
        """Eq. 4, on the mean over repeats so that all repeats measure the same subsets."""
        singles = single_source_scores.assign(source=single_source_scores["sources"].str[0])
        means = singles.groupby(["target", "source"])["distance"].mean()
        ranked = {target: means[target].sort_values(kind="stable") for target in self.states}
        return {target: list(distances.index[: self.settings.pool_size]) for target, distances in ranked.items()}

    def _group_states(self, kind: type[StatesItem]) -> list[ExperimentItem]:
        groups = split_evenly(self.states, self.settings.stack_size)
        return [kind(repeat, states) for repeat in self.repeats for states in groups]

    def _list_set_items(self, pools: Pools) -> list[ExperimentItem]:
        """Eq. 5 for every subset of a pool with two or more members."""
        subsets = {
            target: tuple(subset for size in range(2, len(pool) + 1) for subset in combinations(sorted(pool), size))
            for target, pool in pools.items()
        }
        return [Transfers(repeat, target, sets) for repeat in self.repeats for target, sets in subsets.items() if sets]

    def _list_control_items(self) -> list[ExperimentItem]:
        floors = (Floor(repeat, self.states) for repeat in self.repeats)
        return [*self._group_states(Pooled), *floors] if self.controls else []

    def _list_capacity_items(self, pools: Pools) -> list[ExperimentItem]:
        copy_count = min(CAPACITY_COPIES, *map(len, pools.values()))
        if not self.controls or copy_count < 2:
            return []
        best = [(state, tuple(target for target in pools if pools[target][0] == state)) for state in self.states]
        groups = split_evenly([pair for pair in best if pair[1]], max(self.settings.stack_size // (copy_count - 1), 1))
        return [Capacity(repeat, group, copy_count) for repeat in self.repeats for group in groups]

    def _list_screening_items(self, pools: Pools) -> list[ExperimentItem]:
        samples = {
            target: self._draw_sets_outside_pool(target, pool) for target, pool in pools.items() if self.controls
        }
        return [
            Transfers(repeat, target, sets, "screening")
            for repeat in self.repeats
            for target, sets in samples.items()
            if sets
        ]

    def _draw_sets_outside_pool(self, target: str, pool: Sequence[str]) -> tuple[SourceSet, ...]:
        """Drawn evenly from the sets that screening rules out: those with a member from outside the pool."""
        others, generator = self._list_sources(target), create_generator("screening", target)
        sets: dict[SourceSet, None] = {}
        for size in (size for size in SCREENING_SIZES if size <= len(pool)):
            required_count = len(sets) + min(SCREENING_SETS, comb(len(others), size) - comb(len(pool), size))
            while len(sets) < required_count:
                drawn = {others[index] for index in generator.permutation(len(others))[:size]}
                if not drawn.issubset(pool):
                    sets[tuple(sorted(drawn))] = None
        return tuple(sets)

    def _create_placeholder_pools(self) -> Pools:
        """Neighbours share a best source, since about half of all states turn out to be someone's best."""
        rotated = {target: self.states[n // 2 * 2 + 2 :] + self.states for n, target in enumerate(self.states)}
        return {
            target: [state for state in dict.fromkeys(order) if state != target][: self.settings.pool_size]
            for target, order in rotated.items()
        }

    def _list_sources(self, target: str) -> list[str]:
        return [state for state in self.states if state != target]
