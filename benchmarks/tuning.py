"""Choose the settings of the `paper-small` preset by validation loss.

Stage 1 compares sizes whose repeats take about equally long on a CPU. Stage 2 varies one optimizer setting at a time at
the best size, and stage 3 combines the changes that lowered the score. That is the mean of three validation
losses: the gold models', the transfers' (each source, and their set) and the fraction models', which get the best of
their step counts. All use the given states in the first repeat. No held-out window is scored.
"""

import argparse
import os
import sys
from collections import ChainMap
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import numpy as np

from benchmarks.common import print_report
from precompute.datasets.readers import open_dataset
from precompute.execution.allocator import keep_freed_memory
from precompute.experiment.context import Experiment
from precompute.masking.loss import sum_squared_errors
from precompute.masking.samples import draw_held_out_samples
from precompute.models import load_model_class, load_settings
from precompute.models.protocol import Parameters, TargetSubset, TrainingData, TransferModel
from precompute.preprocessing.prepare import PreparedData, prepare
from precompute.preprocessing.splits import Repeat

SIZE_NAMES = ("width", "gold_steps", "transfer_steps", "bank_samples")
SIZES = [(32, 1300, 180, 1024), (32, 900, 220, 1024), (32, 1300, 210, 384), (64, 800, 100, 768)]
STARTING_OPTIMIZER = {
    "learning_rate": 2e-2,
    "weight_decay": 0.1,
    "adam_beta1": 0.8,
    "adam_beta2": 0.95,
    "output_ridge": 60,
    "projection_rate_share": 0.01,
}
OPTIMIZER_CHANGES = [
    {"learning_rate": 1e-2},
    {"learning_rate": 4e-2},
    {"weight_decay": 0.03},
    {"weight_decay": 0.3},
    {"adam_beta1": 0.9, "adam_beta2": 0.999},
    {"output_ridge": 25},
    {"output_ridge": 150},
    {"projection_rate_share": 0.1},
]
FRACTION_STEP_SHARES = (0.5, 1)  # of `gold_steps`
REPEAT = Repeat(0)


def evaluate_candidate(data: PreparedData, states: list[str], changes: dict[str, Any], device: str) -> dict[str, Any]:
    fold = {state: data.get_fold(REPEAT)[state] for state in states}
    samples = {
        state: draw_held_out_samples(split.validation, data.settings, state, REPEAT) for state, split in fold.items()
    }

    def create_model(**more_changes: Any) -> TransferModel:
        settings = data.settings.model_copy(update=changes | more_changes)
        return Experiment(replace(data, settings=settings), load_model_class(settings.model), device).create_model()

    def compute_loss(predictions: Any, state: str, model_count: int = 1) -> float:
        errors = sum_squared_errors(predictions, samples[state], model_count)
        return float(errors.by_sample.sum() / model_count / samples[state].loss_mask.sum())

    def fit_states(model: TransferModel, is_fraction: bool) -> tuple[dict[str, Parameters], float]:
        windows = [TrainingData(s.subset if is_fraction else s.training, s.validation) for s in fold.values()]
        fitted = dict(zip(fold, model.fit(windows, REPEAT, is_fraction), strict=True))
        return fitted, float(np.mean([compute_loss(model.predict(fitted[s], samples[s]), s) for s in fold]))

    model, transfer_losses = create_model(), []
    with model.activate():
        sources, gold_loss = fit_states(model, is_fraction=False)
        for target, split in fold.items():
            source_sets = [(source,) for source in fold if source != target]
            source_sets.append(tuple(source for (source,) in source_sets))
            subset = TargetSubset(target, REPEAT, split.subset)
            predictions = model.transfer(sources, source_sets, subset, samples[target])
            transfer_losses.append(compute_loss(predictions, target, len(source_sets)))
        fraction_loss, fraction_steps = min(
            (fit_states(create_model(fraction_steps=steps), is_fraction=True)[1], steps)
            for steps in (round(share * model.settings.gold_steps) for share in FRACTION_STEP_SHARES)
        )
    losses = {"gold": gold_loss, "transfer": float(np.mean(transfer_losses)), "fraction": fraction_loss}
    return changes | {"fraction_steps": fraction_steps} | losses | {"score": float(np.mean(list(losses.values())))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("states", nargs="+")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    keep_freed_memory()
    data = prepare(open_dataset(arguments.data), load_settings("paper-small"))

    def evaluate(changes: dict[str, Any]) -> dict[str, Any]:
        row = evaluate_candidate(data, arguments.states, changes, arguments.device)
        print(row, file=sys.stderr)
        return row

    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        sizes = [dict(zip(SIZE_NAMES, size, strict=True)) | STARTING_OPTIMIZER for size in SIZES]
        by_size = list(pool.map(evaluate, sizes))
        start, start_row = min(zip(sizes, by_size, strict=True), key=lambda pair: pair[1]["score"])
        by_optimizer = list(pool.map(evaluate, [start | changes for changes in OPTIMIZER_CHANGES]))
    ranked = sorted(zip(OPTIMIZER_CHANGES, by_optimizer, strict=True), key=lambda pair: pair[1]["score"])
    improvements = [changes for changes, row in ranked if row["score"] < start_row["score"]]
    combined = evaluate(dict(ChainMap(*improvements, start)))
    print_report({"sizes": by_size, "optimizers": by_optimizer, "combined": [combined]}, arguments.json)


if __name__ == "__main__":
    main()
