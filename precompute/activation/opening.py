"""Estimates from whatever the user calls their data."""

from pathlib import Path
from typing import Any

from precompute.activation.estimates import ActivationEstimates
from precompute.datasets.readers import open_dataset


def is_estimates_table(path: Path) -> bool:
    return False


def open_estimates(path: str | Path, show_progress: bool = False, **options: Any) -> ActivationEstimates:
    return ActivationEstimates.from_dataset(open_dataset(path, **options), show_progress)
