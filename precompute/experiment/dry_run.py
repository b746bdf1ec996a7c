"""What a plan will take, from a short measured sample."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from precompute.execution.checkpoints import CheckpointStore
from precompute.experiment.baselines import score_baselines
from precompute.experiment.context import Experiment, HeldOut
from precompute.experiment.fingerprint import create_code_fingerprint
from precompute.experiment.items import Embeddings
from precompute.experiment.pipeline import Job, create_plan, read_pools
from precompute.experiment.representations import MAX_EMBEDDED_WINDOWS
from precompute.models import load_model_class
from precompute.models.protocol import TargetSubset, TrainingData, TransferModel, Workload, measure_seconds
from precompute.preprocessing.prepare import PreparedData
from precompute.preprocessing.splits import Repeat
from taskonomy_core.study.store import check_study_destination

SAMPLE_ROUNDS = 2  # the first includes imports and initialization, which would be counted for every model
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


def estimate_study(
    data: PreparedData, output_directory: str | Path, job: Job, model_class: type[TransferModel] | None = None
) -> Estimate:
    """What `build_study` would take in one process on this machine. Writes nothing."""
    checkpoints = CheckpointStore(Path(output_directory))
    check_study_destination(checkpoints.study_directory)
    experiment = Experiment(data, model_class or load_model_class(data.settings.model), job.device)
    plan, _ = create_plan(data, checkpoints, job, create_code_fingerprint(experiment.model_class))
    items = list(chain(*plan.list_stages(read_pools(plan, checkpoints)).values()))
    remaining = [item for item in items if not item.is_done(checkpoints)]
    model = experiment.create_model()
    with (
        model.reserve_workers() as worker_count,
        threadpool_limits(1, "blas"),
        ThreadPoolExecutor(worker_count) as pool,
    ):
        rounds = np.arange(SAMPLE_ROUNDS * worker_count).reshape(SAMPLE_ROUNDS, -1).tolist()
        measured = [list(pool.map(partial(_measure_costs, experiment), indices)) for indices in rounds]
    unit_costs = Workload(*np.mean(measured, axis=1).min(axis=0).tolist())
    seconds = sum(item.get_workload().compute_cost(unit_costs) for item in remaining)
    if Embeddings() in remaining:
        window_count = sum(len(split.held_out) for split in data.get_fold(Repeat(0)).values())
        seconds += TSNE_SECONDS_PER_WINDOW * min(window_count, MAX_EMBEDDED_WINDOWS)
    parameter_bytes, device_bytes = model.estimate_bytes()
    region_count, model_count = len(data.regions), sum(item.count_models() for item in items)
    return Estimate(
        model_count=model_count,
        remaining_model_count=sum(item.count_models() for item in remaining),
        seconds=seconds / worker_count,
        memory_bytes=psutil.Process().memory_info().rss,
        device_memory_bytes=device_bytes,
        disk_bytes=parameter_bytes * sum(len(item.list_array_names()) for item in items)
        + 4 * (2 * model_count * region_count + 4 * region_count**2),
    )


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
