"""What the experiment needs from a model."""

import os
import platform
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from precompute.execution.work_item import Runtime
from precompute.masking.loss import Prediction, sum_squared_errors
from precompute.masking.samples import Samples
from precompute.preprocessing.splits import Repeat
from precompute.preprocessing.window_set import WindowSet
from precompute.settings import Settings
from taskonomy_core.errors import TaskonomyError

MAX_WORKER_THREADS = 12  # more would only wait for the interpreter lock

Parameters = Mapping[str, np.ndarray]
"""One fitted model, as it is checkpointed."""

SourceSet = tuple[str, ...]


class TrainingData(NamedTuple):
    """One model's windows."""

    training: WindowSet
    validation: WindowSet


class TargetSubset(NamedTuple):
    """The 1% that transfers to `state` adapt on."""

    state: str
    repeat: Repeat
    windows: WindowSet


class Workload(NamedTuple):
    """Counts of the operations that take time or, as unit costs, what one of each takes."""

    fits: float = 0
    fraction_fits: float = 0
    encodings: float = 0
    """Pairs of a source and a target."""
    transfers: float = 0
    members: float = 0
    """Sources, summed over the transfers."""
    baselines: float = 0

    def compute_cost(self, unit_costs: Workload) -> float:
        return sum(count * cost for count, cost in zip(self, unit_costs, strict=True))


class TransferModel(Protocol):
    """A kind of model that fits sources, adapts them to a target and predicts hidden entries.

    A subclass implements `fit`, `predict`, `transfer`, `encode`, `compute_gradients` and `describe`. The other
    methods have defaults for a model that runs on one CPU core. An instance serves one work item.

    Parameters
    ----------
    settings : Settings
        An instance of `settings_class`.
    region_count : int
    device : str
        The device that the user asked for, or "auto".
    runtime : Runtime
        How the work item is being executed.
    """

    settings_class: ClassVar[type[Settings]] = Settings
    """A subclass of `Settings` whose fields are the model's own settings."""
    has_seed_noise: ClassVar[bool] = False
    """Whether fitting is stochastic. If not, the training sample's variance is estimated by the jackknife."""
    packages: ClassVar[tuple[str, ...]] = ()
    """Further packages whose versions the manifest records."""

    settings: Settings
    region_count: int
    device: str
    runtime: Runtime

    def __init__(self, settings: Settings, region_count: int, device: str, runtime: Runtime) -> None:
        self.settings, self.region_count, self.device, self.runtime = settings, region_count, device, runtime

    @abstractmethod
    def fit(self, data: Sequence[TrainingData], repeat: Repeat, is_fraction: bool = False) -> Iterator[Parameters]:
        """Fit one independent model to each element of `data`; with `is_fraction`, each is a target's 1%."""

    @abstractmethod
    def predict(self, parameters: Parameters, samples: Samples) -> Iterator[Prediction]:
        """Predict the hidden entries of `samples` from the visible ones."""

    @abstractmethod
    def transfer(
        self,
        sources: Mapping[str, Parameters],
        source_sets: Sequence[SourceSet],
        subset: TargetSubset,
        samples: Samples,
    ) -> Iterator[Prediction]:
        """Adapt each of `source_sets` on `subset`, and predict `samples`. Model i is `source_sets[i]`."""

    @abstractmethod
    def encode(self, parameters: Parameters, signal: np.ndarray) -> np.ndarray:
        """Map unmasked (windows, frames, regions) to (windows, features)."""

    @abstractmethod
    def compute_gradients(self, parameters: Parameters, samples: Samples) -> np.ndarray:
        """(hidden region, visible region): the derivative of the first's mean prediction by a shift of the second.

        It is summed over the region-masked `samples` that hide the first region and show the second.
        """

    @abstractmethod
    def describe(self) -> str:
        """Sentences for the methods paragraph, on fitting and on transfer."""

    def list_departures(self) -> list[str]:
        """Sentences on how the model departs from the paper's."""
        return [f"The model is {self.settings.model}, not the paper's masked Transformer autoencoder."]

    def describe_hardware(self) -> str:
        return f"{os.cpu_count()} CPU cores, {platform.system()} {platform.machine()}"

    @contextmanager
    def reserve_workers(self) -> Iterator[int]:
        """Yield how many work items may run on threads of this process, and restore any global state afterwards."""
        if self.device not in ("auto", "cpu"):
            raise TaskonomyError(f"The {self.settings.model} model runs on the CPU, but `device` is {self.device!r}.")
        yield min(os.process_cpu_count() or 1, MAX_WORKER_THREADS)

    def activate(self) -> AbstractContextManager[object]:
        """Surrounds one work item in its thread. On `MemoryError` the item is retried; see `Runtime`."""
        return nullcontext()

    def get_relative_costs(self) -> Workload:
        """For the progress bar, in the unit of `Runtime.report_progress`."""
        return Workload(fits=300, fraction_fits=300, encodings=15, transfers=4, baselines=600)

    def measure_costs(self, data: TrainingData, subset: TargetSubset, samples: Samples) -> Workload:
        """Seconds for one operation of each kind except `baselines`, for a dry run."""
        fit_seconds, (source,) = measure_seconds(lambda: list(self.fit([data], subset.repeat)))

        def measure_transfers(count: int) -> float:
            predictions = self.transfer({"source": source}, [("source",)] * count, subset, samples)
            return measure_seconds(lambda: sum_squared_errors(predictions, samples, count))[0]

        cold, one, nine = map(measure_transfers, (1, 1, 9))
        transfer_seconds = max(nine - one, 0) / 8
        return Workload(fit_seconds + cold, fit_seconds + cold, one - transfer_seconds, transfer_seconds)

    def estimate_bytes(self) -> tuple[int, int]:
        """The size of one model's parameters, and the device memory of a run, after `measure_costs`."""
        return 8 * self.region_count**2, 0


def measure_seconds[Result](function: Callable[[], Result]) -> tuple[float, Result]:
    started = time.perf_counter()
    result = function()
    return time.perf_counter() - started, result
