"""Why Tongue is a poor source in the HCP data, which come without motion parameters.

Motion changes the signal at once, and a haemodynamic response takes seconds. So each region's variance over blocks is
compared between Tongue and the limbs, for the change from just before a block to its first two seconds. One repeat of
the single sources is then trained on the data as they are, and with one thing removed from every state: the regions
where that ratio is highest, as many random regions, the state's mean map, or each subject's mean map of it.
"""

import argparse
import sys
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import numpy as np
import pandas as pd
from scipy.stats import zscore

from benchmarks.common import print_report
from benchmarks.training import run_product
from precompute.datasets.dataset import Dataset
from precompute.datasets.readers import open_dataset
from precompute.execution.allocator import keep_freed_memory
from precompute.models import load_settings
from precompute.preprocessing.prepare import PreparedData, prepare

TONGUE = "MOTOR_t"
ONSET_FRAMES = 3
REMOVED_SHARE = 0.1
LISTED_REGIONS = 10


def compute_onset_variance_ratios(dataset: Dataset) -> np.ndarray:
    """By region, Tongue's variance of the change at a block's onset, over the mean of the limbs'."""
    changes = defaultdict(list)
    for run in (run for run in dataset.runs if run.task == "MOTOR"):
        signal = zscore(run.read_series().signal.astype(float))
        for event in run.events:
            onset = round(event.onset_seconds / run.tr_seconds)
            before, after = signal[onset - ONSET_FRAMES : onset], signal[onset + 1 : onset + 1 + ONSET_FRAMES]
            changes[event.state].append(after.mean(axis=0) - before.mean(axis=0))
    variances = {state: np.var(values, axis=0) for state, values in changes.items()}
    return variances.pop(TONGUE) / np.mean(list(variances.values()), axis=0)


def remove_regions(data: PreparedData, removed: np.ndarray) -> PreparedData:
    kept = np.setdiff1d(np.arange(len(data.regions)), removed)
    windows = {state: replace(one, frames=one.frames.take(kept, axis=1)) for state, one in data.windows.items()}
    return replace(data, windows=windows, regions=tuple(data.regions[index] for index in kept))


def remove_means(data: PreparedData, by_subject: bool) -> PreparedData:
    windows = {}
    for state, one in data.windows.items():
        groups = np.zeros(len(one.frames), int)
        groups[one.get_frame_indices()] = one.subjects[:, None] * by_subject
        means = pd.DataFrame(one.frames).groupby(groups).transform("mean").to_numpy(np.float32)
        windows[state] = replace(one, frames=one.frames - means)
    return replace(data, windows=windows)


def measure_source_deficit(data: PreparedData, device: str) -> dict[str, float]:
    """Tongue's mean distance as a source less the other sources', and its share of the affinities' variance."""
    with tempfile.TemporaryDirectory() as directory:
        losses = run_product(data, device, Path(directory, "study"))
    distances = pd.Series(
        {(target, sources[0]): loss / losses[target, ()] for (target, sources), loss in losses.items() if sources}
    ).unstack()
    squares = (distances.sub(distances.mean(axis=1), axis=0).div(distances.std(axis=1), axis=0) ** 2).sum()
    return {
        "excess_distance": (distances[TONGUE] - distances.drop(columns=TONGUE).mean(axis=1)).mean(),
        "variance_share": squares[TONGUE] / squares.sum(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="autoencoder")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    keep_freed_memory()
    dataset = open_dataset(arguments.data)
    data = prepare(dataset, load_settings(model=arguments.model, pool_size=1))
    ratios, removed_count = compute_onset_variance_ratios(dataset), round(REMOVED_SHARE * len(data.regions))
    order = np.argsort(-ratios)
    variants = {
        "nothing": data,
        "highest ratios": remove_regions(data, order[:removed_count]),
        "random regions": remove_regions(data, np.random.default_rng(0).permutation(order)[:removed_count]),
        "state means": remove_means(data, by_subject=False),
        "subject means": remove_means(data, by_subject=True),
    }
    results = {
        "median_ratio": float(np.median(ratios)),
        "highest_ratios": [{"region": data.regions[index], "ratio": ratios[index]} for index in order[:LISTED_REGIONS]],
        "sources": [
            {"removed": name} | measure_source_deficit(one, arguments.device) for name, one in variants.items()
        ],
    }
    print_report(results, arguments.json)


if __name__ == "__main__":
    main()
