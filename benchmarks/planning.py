"""The speed of the planner, the activation tables and prediction, each beside its baseline."""

import argparse
import subprocess
import sys
import tempfile
import tracemalloc
from dataclasses import replace
from pathlib import Path

import nibabel
import numpy as np
from nibabel import cifti2

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.common import measure_seconds, print_report
from precompute import ActivationEstimates, ActivationModel
from taskonomy_core import Study, plan_protocol, save_study
from tests.activation import Battery, load_mdtb
from tests.browser import TASKONOMY

MAX_RUNS = 4
CORTICAL_VERTICES, MESH_VERTICES, GRAYORDINATES = 29_706, 32_492, 91_282


def measure_command(*arguments: object) -> float:
    return measure_seconds(subprocess.run, [*TASKONOMY, *map(str, arguments)], check=True, capture_output=True)[0]


def measure_search(name: str, study: Study) -> list[dict]:
    """With 10%, 25% and 50% of the time for all runs; nothing is cached. A move then adds 5%."""
    total = MAX_RUNS * sum(task.run_minutes for task in study.manifest.activation.tasks.values())
    rows = []
    for share in (0.1, 0.25, 0.5):
        uncached = replace(study)
        seconds, plan = measure_seconds(plan_protocol, uncached, share * total, max_runs=MAX_RUNS)
        move_seconds, _ = measure_seconds(plan_protocol, uncached, 1.05 * share * total, max_runs=MAX_RUNS)
        times = {"seconds": seconds, "move_seconds": move_seconds}
        rows.append({"battery": name, "runs": sum(plan.runs.values()), **times, "gap": plan.gap})
    return rows


def write_dense_table(directory: Path, subject_count: int) -> Path:
    """Generated dscalar files: 23 states in two runs, on a header of the size of HCP's."""
    surfaces = [
        cifti2.BrainModelAxis.from_surface(np.arange(CORTICAL_VERTICES), MESH_VERTICES, name)
        for name in ("CortexLeft", "CortexRight")
    ]
    mask = np.arange(91 * 109 * 91).reshape(91, 109, 91) < GRAYORDINATES - 2 * CORTICAL_VERTICES
    axis = surfaces[0] + surfaces[1] + cifti2.BrainModelAxis.from_mask(mask, "thalamus_left", np.diag([2, 2, 2, 1]))
    image = cifti2.Cifti2Image(np.zeros((1, GRAYORDINATES), np.float32), (cifti2.ScalarAxis(["beta"]), axis))
    header = image.to_bytes()[: -4 * GRAYORDINATES]
    battery = Battery(23, 1, GRAYORDINATES)
    table = battery.create_labels(subject_count).assign(minutes=3)
    table["map"] = [f"{index}.dscalar.nii" for index in table.index]
    for subject, (_, files) in enumerate(table.groupby("subject")["map"]):
        for file, values in zip(files, battery.draw(1, subject)[0].reshape(len(files), -1), strict=True):
            (directory / file).write_bytes(header + values.astype(np.float32).tobytes())
    table.to_csv(directory / "maps.csv", index=False)
    return directory / "maps.csv"


def measure_dense(directory: Path, subject_count: int) -> dict:
    """nibabel reads one subject's files, which is scaled to all; the other times are whole."""
    table = write_dense_table(directory, subject_count)
    files = sorted(directory.glob("*.nii"))
    reading, _ = measure_seconds(lambda: [nibabel.load(file).get_fdata(dtype=np.float32).sum() for file in files[:46]])
    loading, estimates = measure_seconds(ActivationEstimates.from_path, table)
    fitting, model = measure_seconds(ActivationModel().fit, estimates)
    save_study(model.study_, directory / "study")
    subjects = ",".join(f"s{index:03d}" for index in range(10))
    predicting = measure_command(
        "predict", directory / "study", table, "--subjects", subjects, "--out", directory / "out.parquet"
    )
    peaks = {}
    for count in (10, 30):
        tracemalloc.start()
        ActivationModel().fit(replace(estimates, labels=estimates.labels[: 46 * count]))
        peaks[f"dense_peak_gigabytes_for_{count}_subjects"] = tracemalloc.get_traced_memory()[1] / 1e9
        tracemalloc.stop()
    return peaks | {
        "dense_nibabel_seconds": reading * subject_count,
        "dense_loading_seconds": loading,
        "dense_fitting_seconds": fitting,
        "dense_ratio": (loading + fitting) / (reading * subject_count),
        "dense_plan_command_seconds": measure_command("plan", directory / "study", "--minutes", 30),
        "dense_predict_10_subjects_command_seconds": predicting,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the time series of hcp23")
    parser.add_argument("--mdtb", type=Path, help="as for recovery.py")
    parser.add_argument("--dense-subjects", type=int, default=100, help="needs 50 MB of temporary files for each")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    studies = {f"{count} generated tasks": Battery(count, 2, 360, seed=7).fit(60).study_ for count in (17, 50)}
    studies |= {"MDTB": ActivationModel().fit(load_mdtb(arguments.mdtb)).study_} if arguments.mdtb else {}
    results: dict = {"search": [row for name, study in studies.items() for row in measure_search(name, study)]}
    results["plan_command_seconds"] = measure_command("plan", "hcp23", "--minutes", 30)
    with tempfile.TemporaryDirectory() as name:
        if arguments.data:
            inspecting = measure_command("inspect", arguments.data)
            fitting = measure_command("precompute", arguments.data, "--maps-only", "--out", Path(name, "maps"))
            predicting = measure_command("predict", "hcp23", arguments.data, "--out", Path(name, "maps.parquet"))
            results |= {
                "inspect_seconds": inspecting,
                "maps_only_seconds": fitting,
                "maps_only_ratio": fitting / inspecting,
            }
            results["predict_seconds"] = predicting
        results |= measure_dense(Path(name), arguments.dense_subjects) if arguments.dense_subjects else {}
    print_report(results, arguments.json)


if __name__ == "__main__":
    main()
