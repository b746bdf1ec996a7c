"""One repeat of the gold and transfer models under `paper-small`, against the default preset on the same CPU cores.

The default runs before and after, and the ratio is to the quicker of the two. Pinning the cores needs Linux.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import torch

from benchmarks.common import measure_seconds, print_report
from benchmarks.training import run_product
from precompute.datasets.readers import open_dataset
from precompute.execution.allocator import keep_freed_memory
from precompute.models import load_settings
from precompute.models.autoencoder.device import describe_hardware
from precompute.preprocessing.prepare import prepare


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cores", nargs="+", type=int, default=[0, 1])
    parser.add_argument("--precision", choices=["auto", "float32", "bfloat16"], default="auto")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, arguments.cores)
    torch.set_num_threads(len(arguments.cores))
    keep_freed_memory()
    dataset, rows = open_dataset(arguments.data), []
    prepared = {
        preset: prepare(dataset, load_settings(preset, precision=arguments.precision))
        for preset in ("cpu", "paper-small")
    }
    for preset in ("cpu", "paper-small", "cpu"):
        with tempfile.TemporaryDirectory() as directory:
            seconds, losses = measure_seconds(run_product, prepared[preset], "cpu", Path(directory, "study"))
        rows.append({"preset": preset, "models": len(losses), "seconds": seconds})
        print(f"{preset}: {seconds:.1f} s", file=sys.stderr)
    before, paper_small, after = (row["seconds"] for row in rows)
    hardware = describe_hardware(prepared["cpu"].settings, torch.device("cpu"))
    print_report({"hardware": hardware, "runs": rows, "ratio": paper_small / min(before, after)}, arguments.json)


if __name__ == "__main__":
    main()
