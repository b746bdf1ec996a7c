"""Whether the `paper` preset's gold model learns, in as many steps as a CPU allows.

For each state: the loss on its training and its held-out windows, beside that of predicting zero.
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.common import measure_seconds, print_report
from precompute.datasets.readers import open_dataset
from precompute.execution.allocator import keep_freed_memory
from precompute.experiment.context import Experiment
from precompute.experiment.loss import sum_squared_errors
from precompute.experiment.samples import draw_held_out_samples
from precompute.models import load_model_class
from precompute.models.protocol import TrainingData
from precompute.preprocessing.prepare import prepare
from precompute.preprocessing.splits import Repeat
from precompute.settings import load_settings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("states", nargs="+")
    parser.add_argument("--steps", type=int, default=150)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    keep_freed_memory()
    data = prepare(
        open_dataset(arguments.data), load_settings("paper", gold_steps=arguments.steps, held_out_samples=240)
    )
    model = Experiment(data, load_model_class("autoencoder"), arguments.device).create_model()
    repeat, rows = Repeat(0), []
    for state in arguments.states:
        split = data.get_fold(repeat)[state]
        seconds, (parameters,) = measure_seconds(
            list, model.fit([TrainingData(split.training, split.validation)], repeat)
        )
        rows.append({"state": state, "seconds": seconds})
        for name, windows in (("training", split.training), ("held_out", split.held_out)):
            samples = draw_held_out_samples(windows, data.settings, state, repeat)
            errors, entry_count = (
                sum_squared_errors(model.predict(parameters, samples), samples),
                samples.loss_mask.sum(),
            )
            rows[-1][f"{name}_loss"] = float(errors.by_sample.sum() / entry_count)
            rows[-1][f"{name}_zero"] = float((samples.signal**2 * samples.loss_mask).sum() / entry_count)
    print_report({"states": rows}, arguments.json)


if __name__ == "__main__":
    main()
