"""A sample of the `paper` preset: the gold, fraction and transfer models of a few states.

For each kind of model: the mean held-out loss, and the seconds to train and score one. The first gold model's time
includes compilation. `extrapolated_minutes` weights those times as in one repeat of all the data's states.
"""

import argparse
import sys
import tempfile
from collections import Counter
from itertools import chain
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import pandas as pd

from benchmarks.common import measure_seconds, print_report
from precompute.datasets.readers import open_dataset
from precompute.execution.allocator import keep_freed_memory
from precompute.execution.checkpoints import CheckpointStore
from precompute.execution.work_item import Runtime
from precompute.experiment.context import Experiment
from precompute.experiment.items import Baselines, Fraction, Gold, Transfers
from precompute.experiment.plan import Plan
from precompute.models import load_model_class, load_settings
from precompute.preprocessing.prepare import prepare
from precompute.preprocessing.splits import Repeat


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("states", nargs="+")
    parser.add_argument("--config", type=Path, help="a TOML file that overrides the preset")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    keep_freed_memory()
    data = prepare(open_dataset(arguments.data), load_settings("paper", arguments.config))
    experiment = Experiment(data, load_model_class("autoencoder"), arguments.device)
    repeat, states, tables = Repeat(0), tuple(arguments.states), []
    items = [Gold(repeat, states), Fraction(repeat, states), Baselines(repeat, states)]
    for target in states:
        sources = tuple(state for state in states if state != target)
        items.append(Transfers(repeat, target, (*((source,) for source in sources), sources)))
    with tempfile.TemporaryDirectory() as directory, (checkpoints := CheckpointStore(Path(directory, "study"))).lock():
        for item in items:
            seconds, (table, _) = measure_seconds(experiment.compute, item, checkpoints, Runtime())
            tables.append(table.assign(seconds=seconds / len(table), item=type(item).__name__))
    scores = pd.concat(tables).assign(sources=lambda table: table["sources"].str.join("+"))
    model_counts: Counter[str] = Counter()
    for item in chain(*Plan(tuple(data.windows), data.settings, seeds=1).list_stages().values()):
        model_counts[type(item).__name__] += item.count_models()
    seconds_by_item = scores.groupby("item")["seconds"].mean()
    results = {
        "hardware": experiment.create_model().describe_hardware(),
        "models": scores[["kind", "target", "sources", "loss"]].to_dict("records"),
        "kinds": scores.groupby("kind", as_index=False)[["loss", "seconds"]].mean().to_dict("records"),
        "extrapolated_minutes": sum(seconds * model_counts[name] for name, seconds in seconds_by_item.items()) / 60,
    }
    print_report(results, arguments.json)


if __name__ == "__main__":
    main()
