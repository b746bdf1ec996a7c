"""One repeat of the gold and transfer models, beside plain torch.nn layers trained one model at a time.

speedup: time to quality. The baseline has the `cpu` sizes and steps of release 0.1.0, so it does other work; the
held-out losses of both are printed.
identical_work_speedup: the baseline takes the product's own steps, from the same weights, on the same batches.

The product trains and scores every model. Each baseline is timed on a sample of each kind of model, and weighted by
how many the study has. Without --data, 23 states of 360 regions are simulated.
"""

import argparse
import sys
import tempfile
from collections import Counter
from itertools import chain
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from dataclasses import replace

import pandas as pd

from benchmarks import plain_training
from benchmarks.common import measure_seconds, print_report
from precompute.datasets.readers import open_dataset
from precompute.execution.allocator import keep_freed_memory
from precompute.execution.checkpoints import CheckpointStore
from precompute.execution.threads import open_thread_executor
from precompute.execution.work_item import read_results
from precompute.experiment.context import Experiment
from precompute.experiment.items import Gold, Transfers
from precompute.experiment.plan import Plan
from precompute.models import load_model_class, load_settings
from precompute.models.autoencoder.context import TrainingContext
from precompute.models.autoencoder.device import choose_device, describe_hardware
from precompute.preprocessing.prepare import PreparedData, prepare
from precompute.simulation.forward import write_dataset
from precompute.simulation.planted import PlantedDesign, create_planted_inputs

RELEASED_SETTINGS = {
    "adam_beta1": 0.9,
    "adam_beta2": 0.999,
    "learning_rate": 3e-3,
    "heads": 4,
    "feedforward_ratio": 4,
    "encoder_layers": 2,
    "initialization": "random",
    "batch_size": 32,
    "gold_steps": 600,
    "transfer_steps": 80,
    "warm_learning_rate": 5e-5,
    "warm_up_share": 0.2,
    "bank_samples": 512,
    "held_out_samples": 768,
}
Losses = dict[tuple[str, tuple[str, ...]], float]


def run_product(data: PreparedData, device: str, directory: Path) -> Losses:
    experiment, checkpoints = (
        Experiment(data, load_model_class(data.settings.model), device),
        CheckpointStore(directory),
    )
    stages = Plan(tuple(data.windows), data.settings, seeds=1).list_stages().values()
    stages = [[item for item in items if isinstance(item, Gold | Transfers)] for items in stages]
    with (
        checkpoints.lock(),
        experiment.create_model().reserve_workers() as worker_count,
        open_thread_executor(experiment.compute, checkpoints, worker_count) as submit,
    ):
        for items in stages:
            for future in [submit(item, lambda _: None) for item in items]:
                future.result()
    return {
        (row.target, tuple(row.sources)): row.loss for row in read_results(chain(*stages), checkpoints).itertuples()
    }


def sample_baseline(
    data: PreparedData, device: str, product: Losses, target_count: int, is_released: bool
) -> pd.DataFrame:
    """By number of sources, 0 being gold: the median seconds of a model, and the mean losses of those sampled."""
    data = replace(
        data,
        settings=data.settings.model_copy(update={"precision": "float32"} | (RELEASED_SETTINGS if is_released else {})),
    )
    context, golds, rows = TrainingContext(data.settings, len(data.regions), choose_device(device)), {}, []
    for target in list(data.windows)[:target_count]:
        pool = max((sources for state, sources in product if state == target), key=len)
        for state in (state for state in pool if state not in golds):
            seconds, (golds[state], loss) = measure_seconds(plain_training.train_gold, data, context, state)
            rows.append((0, seconds, loss, product[state, ()]))
        for size in range(1, len(pool) + 1):
            sources = [golds[state] for state in pool[:size]]
            seconds, loss = measure_seconds(
                plain_training.train_transfer, data, context, sources, target, not is_released
            )
            rows.append((size, seconds, loss, product[target, pool[:size]]))
    table = pd.DataFrame(rows, columns=["sources", "seconds", "loss", "product_loss"])
    table = table.groupby("sources").agg({"seconds": "median", "loss": "mean", "product_loss": "mean"})
    return table.assign(models=pd.Series(Counter(len(sources) for _, sources in product)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a real dataset, such as the 23 HCP states")
    parser.add_argument("--preset", choices=["quick", "cpu", "paper"], default="cpu")
    parser.add_argument("--targets", type=int, default=2, help="whose pools the baselines are timed on")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    keep_freed_memory()
    with tempfile.TemporaryDirectory() as directory:
        if not arguments.data:
            design = PlantedDesign(subjects=100, states=23, groups=4, regions=360)
            write_dataset(Path(directory, "data"), create_planted_inputs(design, seed=0))
        dataset = open_dataset(arguments.data or Path(directory, "data"))
        data = prepare(dataset, load_settings(arguments.preset))
        seconds, losses = measure_seconds(run_product, data, arguments.device, Path(directory, "study"))
        linear = replace(
            data, settings=load_settings(arguments.preset, model="linear", window_frames=data.settings.frame_count)
        )
        linear_seconds, _ = measure_seconds(run_product, linear, "cpu", Path(directory, "linear"))
    results = {"hardware": describe_hardware(data.settings, choose_device(arguments.device)), "models": len(losses)}
    results |= {"product_seconds": seconds, "linear_model_seconds": linear_seconds}
    for prefix, is_released in (("", True), ("identical_work_", False)):
        table = sample_baseline(data, arguments.device, losses, arguments.targets, is_released)
        baseline_seconds = float(table["seconds"] @ table["models"])
        results[f"{prefix}baseline"] = table.reset_index().to_dict("records")
        results |= {f"{prefix}baseline_seconds": baseline_seconds, f"{prefix}speedup": baseline_seconds / seconds}
    print_report(results, arguments.json)


if __name__ == "__main__":
    main()
