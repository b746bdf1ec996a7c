"""Commands from a cold start, beside the same commands of an earlier commit, in this environment.

Each is run alternately with the earlier code and with this code; the ratio is of the quickest runs.
"""

import argparse
import os
import subprocess
import sys
import tarfile
import tempfile
from io import BytesIO
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.common import ROOT, measure_seconds, print_report

MAIN = "from cognitive_taskonomy.app.cli import main; main()"
RELEASED_FIGURES = (
    "fig2a,fig2b,fig2c,fig2d,fig3a,fig3b,fig4a,fig4b,fig4c,extra-errors,minutes,similarity,replication,baselines,"
    "reliability,controls,subsets,predictions,contributions,stability,policies,claims"
)


def unpack_commit(commit: str, directory: Path) -> None:
    """In the layout of an installed package."""
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, check=True, capture_output=True).stdout
    with tarfile.open(fileobj=BytesIO(archive)) as tar:
        tar.extractall(directory)
    (directory / "cognitive_taskonomy").mkdir()
    for name in ("app", "data"):
        (directory / name).rename(directory / "cognitive_taskonomy" / name)


def measure_command(arguments: list[str], environment: dict[str, str]) -> float:
    with tempfile.TemporaryDirectory() as directory:
        command = [sys.executable, "-c", MAIN, *arguments]
        options = {"cwd": directory, "env": os.environ | environment, "check": True, "stdout": sys.stderr}
        return measure_seconds(subprocess.run, command, **options)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the data of hcp23")
    parser.add_argument("--commit", default="7978567", help="by default, release 0.2.0")
    parser.add_argument(
        "--commands", nargs="+", choices=["inspect", "export", "precompute"], default=["inspect", "export"]
    )
    parser.add_argument("--seeds", default="5", help="of precompute")
    parser.add_argument("--runs", type=int, default=2)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    data, rows = str(arguments.data.resolve()), []
    options = {
        "inspect": [data],
        "export": ["hcp23", "--out", "bundle.zip", "--figures", RELEASED_FIGURES],
        "precompute": [data, "--out", "study", "--replicate", "--seeds", arguments.seeds],
    }
    with tempfile.TemporaryDirectory() as directory:
        unpack_commit(arguments.commit, Path(directory))
        subprocess.run([sys.executable, "-m", "compileall", "-q", directory], check=True)
        for name in arguments.commands:
            runs = [
                [
                    measure_command([name, *options[name]], environment)
                    for environment in ({"PYTHONPATH": directory}, {})
                ]
                for _ in range(arguments.runs)
            ]
            before, now = map(min, zip(*runs, strict=True))
            rows.append({"command": name, "earlier_seconds": before, "seconds": now, "ratio": before / now})
    print_report({"commands": rows}, arguments.json)


if __name__ == "__main__":
    main()
