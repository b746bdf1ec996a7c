"""Every command from a cold start, and the Python calls, on the usual sizes and on ten times as much.

Stability and policies are timed as pages, in dashboard.py, and as part of the export.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.common import SHIPPED, create_large_table, measure_seconds, print_report
from taskonomy_core import allocate, load_study, statistics
from tests.browser import TASKONOMY

SIZES = {"usual": "", "subjects": "--subjects 200", "regions": "--regions 600", "states": "--states 90"}
COMMANDS = [
    "--help",
    *(line for name, size in SIZES.items() for line in (f"simulate {name} {size}", f"inspect {name}")),
    "precompute usual --out study --preset quick",
    "precompute usual --out linear --model linear",
    "precompute states --out larger --dry-run",
    *(f"allocate {study} --budget 8 --max-sources 3" for study in ("hcp23", "large.csv")),
    "allocate large.csv --budget 76 --max-sources 2 --time-limit 5",
    "allocate hcp23 --minutes 30",
    "plan hcp23 --minutes 30",
    "compare hcp-wm hcp23",
    *(f"export {study} --out bundle.zip" for study in ("hcp-wm", "hcp23", "large.csv")),
]
CALLS = {
    "allocate": lambda study: allocate(study, len(study.state_names) // 3, 2),
    "intervals": statistics.intervals,
    "reliability": statistics.reliability,
    "contributions": statistics.contributions,
    "claims": statistics.claims,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    commands, calls = [], {}
    with tempfile.TemporaryDirectory() as temporary_directory:
        create_large_table(230, seeds=2).to_csv(Path(temporary_directory, "large.csv"), index=False)
        for line in COMMANDS:
            seconds, _ = measure_seconds(
                subprocess.run, [*TASKONOMY, *line.split()], cwd=temporary_directory, check=True, capture_output=True
            )
            commands.append({"command": line.strip(), "seconds": seconds})
        for name, path in {
            "23_states": SHIPPED / "hcp23",
            "230_states": Path(temporary_directory, "large.csv"),
        }.items():
            calls.setdefault("load_study", {})[name], study = measure_seconds(load_study, path)
            for call, work in CALLS.items():
                calls.setdefault(call, {})[name] = measure_seconds(work, study)[0]
    print_report(
        {"commands": commands, "calls": [{"call": call, **seconds} for call, seconds in calls.items()]}, arguments.json
    )


if __name__ == "__main__":
    main()
