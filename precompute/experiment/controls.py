"""The work items of the controls. Their sources are fitted like gold models, and adapted like real sources."""

from dataclasses import dataclass, replace

import pandas as pd

from precompute.experiment.context import Context, Score
from precompute.experiment.items import ExperimentItem, StatesItem, mix_states
from precompute.models.protocol import Parameters, TrainingData, Workload
from precompute.preprocessing.splits import Repeat
from precompute.randomness import create_generator


def _score_control(context: Context, source: Parameters, target: str, repeat: Repeat) -> Score:
    return context.score_transfers({"control": source}, [("control",)], target, repeat)[0]


def _list_other_states(target: str, states: list[str]) -> list[str]:
    """Starting after `target`, so that no two targets' pooled data share a window."""
    start = states.index(target) + 1
    return [*states[start:], *states[: start - 1]]


class Floor(StatesItem):
    """A source with the temporal structure of fMRI but no spatial one: all states' data, with shuffled regions."""

    def compute(self, context: Context) -> pd.DataFrame:
        order = create_generator("floor", self.repeat).permutation(len(context.data.regions))
        mixture = mix_states(list(context.data.get_fold(self.repeat).values()))
        shuffled = TrainingData(*(replace(windows, frames=windows.frames.take(order, axis=1)) for windows in mixture))
        (source,) = context.model.fit([shuffled], self.repeat)
        scores = [_score_control(context, source, target, self.repeat) for target in self.states]
        return pd.DataFrame(scores).assign(seed=self.repeat.seed, kind="floor")

    def get_workload(self) -> Workload:
        count = len(self.states)
        return Workload(fits=1, encodings=count, transfers=count, members=count)


class Pooled(StatesItem):
    """For each target, a source trained on one state's worth of data drawn evenly from all the others."""

    def compute(self, context: Context) -> pd.DataFrame:
        fold = context.data.get_fold(self.repeat)
        data = [mix_states([fold[state] for state in _list_other_states(target, list(fold))]) for target in self.states]
        sources = zip(self.states, context.model.fit(data, self.repeat), strict=True)
        scores = [_score_control(context, source, target, self.repeat) for target, source in sources]
        return pd.DataFrame(scores).assign(seed=self.repeat.seed, kind="pooled")

    def get_workload(self) -> Workload:
        count = len(self.states)
        return Workload(fits=count, encodings=count, transfers=count, members=count)


@dataclass(frozen=True)
class Capacity(ExperimentItem):
    """Sets of two and more copies of a target's best source: as many members as a real set, and no other data.

    The copies are fitted to that source's windows in other orders.
    """

    repeat: Repeat
    targets_by_source: tuple[tuple[str, tuple[str, ...]], ...]
    max_copies: int

    def compute(self, context: Context) -> pd.DataFrame:
        names = tuple(f"copy {index}" for index in range(self.max_copies))
        fold = context.data.get_fold(self.repeat)
        reordered = [
            TrainingData(training.take(create_generator(name, self.repeat).permutation(len(training))), validation)
            for training, validation, *_ in (fold[source] for source, _ in self.targets_by_source)
            for name in names[1:]
        ]
        copies = context.model.fit(reordered, self.repeat)
        sets = [names[:size] for size in range(2, self.max_copies + 1)]
        scores = []
        for source, targets in self.targets_by_source:
            members = {names[0]: context.read_source(source, self.repeat)} | {name: next(copies) for name in names[1:]}
            for target in targets:
                by_set = zip(sets, context.score_transfers(members, sets, target, self.repeat), strict=True)
                scores += [score | {"sources": [source] * len(source_set)} for source_set, score in by_set]
        return pd.DataFrame(scores).assign(seed=self.repeat.seed, kind="capacity")

    def get_workload(self) -> Workload:
        target_count = self.count_models() // (self.max_copies - 1)
        return Workload(
            fits=(self.max_copies - 1) * len(self.targets_by_source),
            encodings=target_count * self.max_copies,
            transfers=self.count_models(),
            members=target_count * sum(range(2, self.max_copies + 1)),
        )

    def count_models(self) -> int:
        return (self.max_copies - 1) * sum(len(targets) for _, targets in self.targets_by_source)
