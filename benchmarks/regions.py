"""A whole linear study on generated data at 100 and at 1,000 regions, and the ratio of their times.

A small study runs first and is not reported, so that neither time includes imports.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.common import measure_seconds, print_report
from precompute import TransferTaskonomy, open_dataset
from precompute.execution.allocator import keep_freed_memory
from precompute.simulation.forward import write_dataset
from precompute.simulation.planted import PlantedDesign, create_planted_inputs


def measure_study(design: PlantedDesign, seeds: int) -> dict[str, float]:
    """From the files to the saved study; generating the files is not timed."""
    with tempfile.TemporaryDirectory() as directory:
        data_directory = Path(directory, "data")
        write_dataset(data_directory, create_planted_inputs(design, seed=0))
        estimator, started = TransferTaskonomy("linear", seeds=seeds), time.process_time()
        seconds, _ = measure_seconds(lambda: estimator.fit(open_dataset(data_directory)))
        return {"regions": design.regions, "seconds": seconds, "cpu_seconds": time.process_time() - started}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--regions", nargs=2, type=int, default=[100, 1000])
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    keep_freed_memory()
    measure_study(PlantedDesign(subjects=10, states=3, regions=10), seeds=1)
    first, second = (measure_study(PlantedDesign(regions=count), arguments.seeds) for count in arguments.regions)
    ratios = {"ratio": second["seconds"] / first["seconds"], "cpu_ratio": second["cpu_seconds"] / first["cpu_seconds"]}
    print_report({"runs": [first, second]} | ratios, arguments.json)


if __name__ == "__main__":
    main()
