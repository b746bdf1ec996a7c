"""The work items of the paper's method: gold, fraction and transfer models, and the data behind Fig. 2."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import chain

import pandas as pd

from precompute.execution.work_item import WorkItem
from precompute.experiment.baselines import score_baselines
from precompute.experiment.context import Context, get_source_name
from precompute.experiment.representations import compute_connections, compute_embeddings, compute_examples
from precompute.experiment.similarity import compute_activations, compute_connectivity_similarity
from precompute.models.protocol import SourceSet, TrainingData, Workload
from precompute.preprocessing.mixing import mix_windows
from precompute.preprocessing.splits import Repeat, StateSplit
from taskonomy_core.study.model import BASELINE_KINDS

SHARED_MODEL = "all states"
SHARED_MODEL_DATA = 4  # in states' worth of windows


@dataclass(frozen=True)
class ExperimentItem(WorkItem, ABC):
    @abstractmethod
    def compute(self, context: Context) -> pd.DataFrame: ...

    def get_workload(self) -> Workload:
        return Workload()

    def count_models(self) -> int:
        """How many rows it adds to the study's distances or replication table."""
        return 0


def mix_states(splits: list[StateSplit], size_in_states: int = 1) -> TrainingData:
    return TrainingData(
        mix_windows([split.training for split in splits], size_in_states),
        mix_windows([split.validation for split in splits], size_in_states),
    )


@dataclass(frozen=True)
class StatesItem(ExperimentItem, ABC):
    """One model for each of `states`."""

    repeat: Repeat
    states: tuple[str, ...]

    def count_models(self) -> int:
        return len(self.states)


class Gold(StatesItem):
    def compute(self, context: Context) -> pd.DataFrame:
        fold, scores = context.data.get_fold(self.repeat), []
        data = [TrainingData(fold[state].training, fold[state].validation) for state in self.states]
        for state, parameters in zip(self.states, context.model.fit(data, self.repeat), strict=True):
            context.checkpoints.write_arrays(get_source_name(state, self.repeat), parameters)
            scores.append(context.score_model(parameters, state, self.repeat))
        return pd.DataFrame(scores).assign(seed=self.repeat.seed, kind="gold")

    def get_workload(self) -> Workload:
        return Workload(fits=len(self.states), encodings=len(self.states))

    def list_array_names(self) -> list[str]:
        return [get_source_name(state, self.repeat) for state in self.states]


class Fraction(StatesItem):
    def compute(self, context: Context) -> pd.DataFrame:
        fold = context.data.get_fold(self.repeat)
        data = [TrainingData(fold[state].subset, fold[state].validation) for state in self.states]
        models = zip(self.states, context.model.fit(data, self.repeat, is_fraction=True), strict=True)
        scores = [context.score_model(parameters, state, self.repeat) for state, parameters in models]
        return pd.DataFrame(scores).assign(seed=self.repeat.seed, kind="fraction")

    def get_workload(self) -> Workload:
        return Workload(fraction_fits=len(self.states), encodings=len(self.states))


class Baselines(StatesItem):
    def compute(self, context: Context) -> pd.DataFrame:
        scores = [
            score | {"kind": kind}
            for state in self.states
            for kind, score in score_baselines(context.data, state, self.repeat).items()
        ]
        return pd.DataFrame(scores).assign(seed=self.repeat.seed)

    def get_workload(self) -> Workload:
        return Workload(baselines=len(self.states))

    def count_models(self) -> int:
        return len(BASELINE_KINDS) * len(self.states)


@dataclass(frozen=True)
class Transfers(ExperimentItem):
    repeat: Repeat
    target: str
    source_sets: tuple[SourceSet, ...]
    kind: str = "transfer"

    @property
    def sources(self) -> list[str]:
        return sorted(set(chain(*self.source_sets)))

    def compute(self, context: Context) -> pd.DataFrame:
        sources = {source: context.read_source(source, self.repeat) for source in self.sources}
        scores = context.score_transfers(sources, self.source_sets, self.target, self.repeat)
        return pd.DataFrame(scores).assign(
            seed=self.repeat.seed, kind=self.kind, sources=pd.Series(self.source_sets).map(list)
        )

    def get_workload(self) -> Workload:
        members = sum(map(len, self.source_sets))
        return Workload(encodings=len(self.sources), transfers=len(self.source_sets), members=members)

    def count_models(self) -> int:
        return len(self.source_sets)


class SharedModel(ExperimentItem):
    """One model trained on all states, for the embeddings and the connections."""

    def compute(self, context: Context) -> pd.DataFrame:
        data = mix_states(list(context.data.get_fold(Repeat(0)).values()), SHARED_MODEL_DATA)
        (parameters,) = context.model.fit([data], Repeat(0))
        context.checkpoints.write_arrays(get_source_name(SHARED_MODEL, Repeat(0)), parameters)
        return pd.DataFrame()

    def get_workload(self) -> Workload:
        return Workload(fits=1)

    def list_array_names(self) -> list[str]:
        return [get_source_name(SHARED_MODEL, Repeat(0))]


class Embeddings(ExperimentItem):
    def compute(self, context: Context) -> pd.DataFrame:
        return compute_embeddings(context, context.read_source(SHARED_MODEL, Repeat(0)))


class ConnectivitySimilarity(ExperimentItem):
    def compute(self, context: Context) -> pd.DataFrame:
        return compute_connectivity_similarity(context.data)


@dataclass(frozen=True)
class RegionsItem(ExperimentItem, ABC):
    regions: tuple[str, ...]
    """Part of its name, since its table holds them and a later atlas may rename them."""


class Activations(RegionsItem):
    def compute(self, context: Context) -> pd.DataFrame:
        return compute_activations(context.data)


class Connections(RegionsItem):
    def compute(self, context: Context) -> pd.DataFrame:
        return compute_connections(context, context.read_source(SHARED_MODEL, Repeat(0)))


class Examples(RegionsItem):
    def compute(self, context: Context) -> pd.DataFrame:
        return pd.concat(
            compute_examples(context, state, context.read_source(state, Repeat(0))) for state in context.data.windows
        )
