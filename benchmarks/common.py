"""What the benchmarks share."""

import json
import time
from collections.abc import Callable
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

ROOT = Path(__file__).resolve().parents[1]
SHIPPED = ROOT / "data" / "studies"


def measure_seconds(function: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[float, Any]:
    started = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - started, result


def print_report(results: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(results, indent=2))
        return
    for name, value in results.items():
        if isinstance(value, list):
            print(f"{name}:\n{pd.DataFrame(value).to_string(index=False, float_format='{:.4g}'.format)}")
        else:
            print(f"{name}: {value:.4g}" if isinstance(value, float) else f"{name}: {value}")


def create_large_table(states: int, seeds: int = 1, random_seed: int = 0) -> pd.DataFrame:
    """Every single source, and every subset of each target's best five, with groups of ten and noise."""
    rng = np.random.default_rng(random_seed)
    positions = rng.standard_normal((states // 10 + 1, 4))[np.arange(states) // 10] + rng.normal(0, 0.5, (states, 4))
    singles = 1 + 0.01 * np.linalg.norm(positions[:, None] - positions, axis=2) + rng.normal(0, 0.003, (states, states))
    rows = []
    for target, distances in enumerate(singles):
        others = [source for source in distances.argsort() if source != target]
        sets = [(s,) for s in others] + [s for size in range(2, 6) for s in combinations(others[:5], size)]
        for sources in sets:
            distance = distances[list(sources)].mean() - 0.003 * np.log(len(sources)) + rng.normal(0, 0.001)
            names = "+".join(f"state{source:03d}" for source in sources)
            rows += [(f"state{target:03d}", names, seed, distance + rng.normal(0, 0.002)) for seed in range(seeds)]
    return pd.DataFrame(rows, columns=["target", "sources", "seed", "distance"])
