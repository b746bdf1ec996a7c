"""Peak memory for many subjects at HCP size, and parcellating full-size images beside only reading them."""

import argparse
import multiprocessing
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

import nibabel
import numpy as np
from nibabel import cifti2

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.common import measure_seconds, print_report
from precompute.datasets import hcp
from precompute.datasets.dataset import Dataset, Run, Series
from precompute.datasets.files.atlas import read_atlas
from precompute.datasets.readers import open_dataset
from precompute.preprocessing.prepare import prepare
from precompute.settings import Settings

REGIONS = 360
BLOCKS_PER_RUN = {"WM": 1, "MOTOR": 2, "EMOTION": 3, "GAMBLING": 2, "LANGUAGE": 4, "SOCIAL": 2, "RELATIONAL": 3}


def write_subjects(root: Path, subjects: int) -> None:
    """Every subject's directory is a link to one set of files, so that 1,200 take little disk. Each is read in full."""
    rng = np.random.default_rng(0)
    for task, frames in hcp.RUN_FRAMES.items():
        states = [state.trial_type for state in hcp.STATES if state.task == task]
        blocks = states * BLOCKS_PER_RUN[task]
        period = (frames - 10) * hcp.TR_SECONDS / len(blocks)
        for direction in ("LR", "RL"):
            directory = root / "template" / task / f"tfMRI_{task}_{direction}"
            (directory / "EVs").mkdir(parents=True)
            np.save(directory / "data.npy", rng.standard_normal((REGIONS, frames)))
            for state in states:
                rows = (f"{n * period} {0.7 * period} 1\n" for n, block in enumerate(blocks) if block == state)
                (directory / "EVs" / f"{state}.txt").write_text("".join(rows))
    (root / "subjects").mkdir()
    for subject in range(subjects):
        (root / "subjects" / f"{subject:04d}").symlink_to(root / "template")


def make_runs_distinct(dataset: Dataset) -> Dataset:
    """Identical series under several subjects are refused, so each subject's get one value of their own."""

    def read_series(run: Run) -> Series:
        series = run.read_series()
        series.signal[0, 0] = int(run.subject) / 1000
        return series

    return replace(dataset, runs=[replace(run, read_series=partial(read_series, run)) for run in dataset.runs])


def measure_peak_memory(root: Path) -> dict[str, float]:
    seconds, data = measure_seconds(lambda: prepare(make_runs_distinct(open_dataset(root)), Settings()))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    kept = sum(windows.frames.nbytes for windows in data.windows.values())
    sizes = {"peak_gigabytes": peak / 1e9, "kept_gigabytes": kept / 1e9, "memory_ratio": peak / kept}
    return {"subjects": data.summary.participant_count, "states": len(data.states), "seconds": seconds} | sizes


def measure_parcellation(directory: Path) -> dict[str, float]:
    rng, axis = np.random.default_rng(0), cifti2.BrainModelAxis
    cortex = axis.from_surface(np.arange(29696), 32492, "CortexLeft")
    cortex += axis.from_surface(np.arange(29716), 32492, "CortexRight")
    voxels = np.column_stack(np.unravel_index(np.arange(31870), (91, 109, 91)))
    space = cortex + axis("ThalamusLeft", voxel=voxels, affine=np.eye(4), volume_shape=(91, 109, 91))
    labels = cifti2.LabelAxis(["map"], [{key: (f"region {key}", (0, 0, 0, 1)) for key in range(REGIONS + 1)}])
    keys = rng.integers(1, REGIONS + 1, (1, len(cortex))).astype(np.float32)
    cifti2.Cifti2Image(keys, (labels, cortex)).to_filename(directory / "atlas.dlabel.nii")
    file, values = directory / "run.dtseries.nii", rng.standard_normal((405, len(space)), np.float32)
    cifti2.Cifti2Image(values, (cifti2.SeriesAxis(0, 0.72, 405), space)).to_filename(file)
    atlas = read_atlas(directory / "atlas.dlabel.nii")
    pairs = [
        (
            measure_seconds(lambda: np.asarray(nibabel.load(file, mmap=False).dataobj))[0],
            measure_seconds(atlas.parcellate, file)[0],
        )
        for _ in range(7)
    ]
    read, parcellate = map(median, zip(*pairs, strict=True))
    return {"read_seconds": read, "read_and_parcellate_seconds": parcellate, "parcellation_ratio": parcellate / read}


def measure_volumes(directory: Path) -> dict[str, float]:
    """100 frames on the 2 mm MNI grid, with a 1 mm atlas of 400 regions that fills a brain-sized box."""
    rng, labels = np.random.default_rng(0), np.zeros((193, 229, 193), np.int16)
    labels[40:150, 50:170, 40:140] = np.arange(1, 401).reshape(10, 8, 5).repeat(11, 0).repeat(15, 1).repeat(20, 2)
    nibabel.Nifti1Image(labels, np.eye(4)).to_filename(directory / "atlas.nii.gz")
    values, results = np.zeros((97, 115, 97, 100), np.float32, order="F"), {}
    values[15:80, 20:90, 15:75] = rng.normal(1000, 50, (65, 70, 60, 100))
    atlas = read_atlas(directory / "atlas.nii.gz")
    for name, suffix in (("compressed", "nii.gz"), ("uncompressed", "nii")):
        nibabel.Nifti1Image(values, np.diag([2, 2, 2, 1])).to_filename(file := directory / f"run.{suffix}")
        pairs = [
            (
                measure_seconds(np.asarray, nibabel.load(file, mmap=False).dataobj)[0],
                measure_seconds(atlas.parcellate, file)[0],
            )
            for _ in range(3)
        ]
        read, parcellate = map(median, zip(*pairs, strict=True))
        results |= {f"{name}_volume_seconds": parcellate, f"{name}_volume_ratio": parcellate / read}
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subjects", type=int, default=1200)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        write_subjects(Path(temporary_directory, "data"), arguments.subjects)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
            memory = executor.submit(measure_peak_memory, Path(temporary_directory, "data")).result()
        print_report(
            memory | measure_parcellation(Path(temporary_directory)) | measure_volumes(Path(temporary_directory)),
            arguments.json,
        )


if __name__ == "__main__":
    main()
