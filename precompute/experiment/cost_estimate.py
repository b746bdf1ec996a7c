"""What a plan will take, from a short measured sample."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import timedelta
from itertools import batched
from typing import NamedTuple

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from precompute.execution.checkpoints import CheckpointStore
from precompute.experiment.baselines import score_baselines
from precompute.experiment.context import Experiment, HeldOut
from precompute.experiment.items import Embeddings, ExperimentItem
from precompute.experiment.representations import MAX_EMBEDDED_WINDOWS
from precompute.models.protocol import TargetSubset, TrainingData, Workload, measure_seconds
from precompute.preprocessing.splits import Repeat

SAMPLE_ROUNDS = 2  # the first includes imports and initialization, which would be counted for every model
MEMORY_POLL_SECONDS = 0.02
TSNE_SECONDS_PER_WINDOW = 0.002  # t-SNE is not sampled


class Estimate(NamedTuple):
    model_count: int
    remaining_model_count: int
    seconds: float
    memory_bytes: int
    device_memory_bytes: int
    disk_bytes: int

    def format(self) -> str:
        on_device = f", and {self.device_memory_bytes / 1e9:.1f} GB on the GPU" if self.device_memory_bytes else ""
        return (
            f"Models:    {self.model_count:,} over all repeats, controls and baselines, of which "
            f"{self.remaining_model_count:,} are still to train\n"
            f"Time:      about {timedelta(seconds=round(self.seconds))} in one process on this machine\n"
            f"Memory:    about {self.memory_bytes / 1e9:.1f} GB{on_device}\n"
            f"Disk:      about {self.disk_bytes / 1e6:,.0f} MB of weights and results"
        )


def estimate_items(experiment: Experiment, items: Sequence[ExperimentItem], checkpoints: CheckpointStore) -> Estimate:
    """What the `items` that are not done would take in one process on this machine."""
    data, model = experiment.data, experiment.create_model()
    remaining = [item for item in items if not item.is_done(checkpoints)]
    seconds, memory_bytes = _estimate_seconds_and_memory(experiment, remaining) if remaining else (0, _read_rss_bytes())
    parameter_bytes, device_bytes = model.estimate_bytes()
    region_count, model_count = len(data.regions), sum(item.count_models() for item in items)
    return Estimate(
        model_count=model_count,
        remaining_model_count=sum(item.count_models() for item in remaining),
        seconds=seconds,
        memory_bytes=memory_bytes,
        device_memory_bytes=device_bytes,
        disk_bytes=parameter_bytes * sum(len(item.list_array_names()) for item in items)
        + 4 * (2 * model_count * region_count + 4 * region_count**2),
    )


def _read_rss_bytes() -> int:
    return psutil.Process().memory_info().rss


def _estimate_seconds_and_memory(experiment: Experiment, items: Sequence[ExperimentItem]) -> tuple[float, int]:
    """The seconds for `items`, and the peak resident set size during the sample. It is lower afterwards."""
    measured, rss_samples = [], [_read_rss_bytes()]
    with (
        experiment.create_model().reserve_workers() as worker_count,
        threadpool_limits(1, "blas"),
        ThreadPoolExecutor(worker_count) as pool,
    ):
        for indices in batched(range(SAMPLE_ROUNDS * worker_count), worker_count, strict=True):
            futures = [pool.submit(_measure_costs, experiment, index) for index in indices]
            while wait(futures, MEMORY_POLL_SECONDS).not_done:
                rss_samples.append(_read_rss_bytes())
            measured.append([future.result() for future in futures])
    unit_costs = Workload(*np.mean(measured, axis=1).min(axis=0).tolist())
    seconds = sum(item.get_workload().compute_cost(unit_costs) for item in items)
    if Embeddings() in items:
        window_count = sum(len(split.held_out) for split in experiment.data.get_fold(Repeat(0)).values())
        seconds += TSNE_SECONDS_PER_WINDOW * min(window_count, MAX_EMBEDDED_WINDOWS)
    return seconds / worker_count, max(rss_samples)


def _measure_costs(experiment: Experiment, sample_index: int) -> Workload:
    """Each sample takes another state or repeat, so that none reuses another's cached results."""
    data, model = experiment.data, experiment.create_model()
    quotient, state_index = divmod(sample_index, len(data.windows))
    state, repeat = list(data.windows)[state_index], Repeat(quotient)
    split, samples = data.get_fold(repeat)[state], HeldOut(data, state, repeat).samples
    with model.activate():
        subset = TargetSubset(state, repeat, split.subset)
        costs = model.measure_costs(TrainingData(split.training, split.validation), subset, samples)
        return costs._replace(baselines=measure_seconds(lambda: score_baselines(data, state, repeat))[0])
