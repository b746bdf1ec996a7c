"""What a work item computes with: the prepared data and the model."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from precompute.execution.checkpoints import CheckpointStore
from precompute.execution.work_item import ItemResult, Runtime, compute_digest
from precompute.masking.loss import Prediction, sum_squared_errors
from precompute.masking.samples import draw_held_out_samples
from precompute.models.protocol import Parameters, SourceSet, TargetSubset, TransferModel
from precompute.preprocessing.prepare import PreparedData
from precompute.preprocessing.splits import Repeat
from taskonomy_core.errors import TaskonomyError

Score = dict[str, Any]


@dataclass(frozen=True)
class Experiment:
    data: PreparedData
    model_class: type[TransferModel]
    device: str = "auto"

    def create_model(self, runtime: Runtime | None = None) -> TransferModel:
        return self.model_class(self.data.settings, len(self.data.regions), self.device, runtime or Runtime())

    def compute(self, item: Any, checkpoints: CheckpointStore, runtime: Runtime) -> ItemResult:
        """Compute one `ExperimentItem`."""
        model = self.create_model(runtime)
        with model.activate():
            table = item.compute(Context(self.data, model, checkpoints))
        return ItemResult(table, model.describe_hardware())


@dataclass(frozen=True)
class Context:
    data: PreparedData
    model: TransferModel
    checkpoints: CheckpointStore

    def read_source(self, state: str, repeat: Repeat) -> Parameters:
        return self.checkpoints.read_arrays(get_source_name(state, repeat))

    def score_model(self, parameters: Parameters, target: str, repeat: Repeat) -> Score:
        held_out = HeldOut(self.data, target, repeat)
        return held_out.score(self.model.predict(parameters, held_out.samples))[0]

    def score_transfers(
        self, sources: Mapping[str, Parameters], source_sets: Sequence[SourceSet], target: str, repeat: Repeat
    ) -> list[Score]:
        held_out = HeldOut(self.data, target, repeat)
        subset = TargetSubset(target, repeat, self.data.get_fold(repeat)[target].subset)
        return held_out.score(self.model.transfer(sources, source_sets, subset, held_out.samples), len(source_sets))


def get_source_name(state: str, repeat: Repeat) -> str:
    return f"weights/seed{repeat.seed}-{compute_digest((repeat.half, state))}"


class HeldOut:
    """One target's held-out samples in one repeat."""

    def __init__(self, data: PreparedData, target: str, repeat: Repeat) -> None:
        self.target = target
        self.samples = draw_held_out_samples(data.get_fold(repeat)[target].held_out, data.settings, target, repeat)
        numbers = np.array(data.subject_numbers)
        self._membership = (numbers[self.samples.windows.subjects][:, None] == np.arange(len(numbers))).astype(float)

    def score(self, predictions: Iterable[Prediction], model_count: int = 1) -> list[Score]:
        """Eq. 2 for each model: over all entries, by region and by subject."""
        errors = sum_squared_errors(predictions, self.samples, model_count)
        counts = self.samples.loss_mask.sum(axis=1).astype(float)
        by_subject, entry_counts = errors.by_sample @ self._membership, counts.sum(axis=1) @ self._membership
        losses = by_subject.sum(axis=1) / entry_counts.sum()
        if not np.isfinite(losses).all():
            raise TaskonomyError(
                f"Training for {self.target} diverged: its held-out loss is not finite. "
                "Lower the setting learning_rate, and use a new `output_directory`."
            )
        with np.errstate(invalid="ignore"):
            region_errors = (errors.by_region / counts.sum(axis=0)).astype(np.float32)
            subject_losses = by_subject / entry_counts
        shared = {"target": self.target, "sources": [], "subject_shares": entry_counts / entry_counts.sum()}
        return [
            shared | {"loss": loss, "region_errors": regions, "subject_losses": subjects}
            for loss, regions, subjects in zip(losses.tolist(), region_errors, subject_losses, strict=True)
        ]
