"""A work item computes one table, which is checkpointed under a name that identifies its contents."""

import hashlib
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from precompute.execution.checkpoints import CheckpointStore, WorkRecord
from taskonomy_core.errors import TaskonomyError

MAX_OOM_RETRIES = 4


class Runtime(NamedTuple):
    """How one work item is being executed."""

    worker_count: int = 1
    """How many items run side by side on this machine."""
    process_index: int | None = None
    """Its worker's index among the local Dask processes."""
    oom_retry_count: int = 0
    """How often an item has raised `MemoryError`, and so should now use less memory."""
    report_progress: Callable[[float], object] = lambda cost: None
    """Takes the cost of the work just done. Raises when the run is cancelled."""


@dataclass(frozen=True)
class WorkItem:
    """Its class name and fields key its checkpoint."""

    @property
    def name(self) -> str:
        return f"results/{type(self).__name__.lower()}-{compute_digest(self)}"

    def list_array_names(self) -> list[str]:
        """The array checkpoints that it writes beside its table."""
        return []

    def is_done(self, checkpoints: CheckpointStore) -> bool:
        return checkpoints.has_table(self.name) and all(map(checkpoints.has_arrays, self.list_array_names()))


class ItemResult(NamedTuple):
    table: pd.DataFrame
    hardware: str


Compute = Callable[[Any, CheckpointStore, Runtime], ItemResult]
Submit = Callable[[WorkItem, Callable[[float], object]], Future]
"""Takes an item and its progress callback."""


def compute_digest(value: object) -> str:
    """State names may hold any character, so file names hold this in their place."""
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def run_item(compute: Compute, item: WorkItem, checkpoints: CheckpointStore, runtime: Runtime) -> int:
    """Compute and checkpoint `item`. Returns the `oom_retry_count` that it took, for the next item to start from."""
    started = time.perf_counter()
    for retry_count in range(runtime.oom_retry_count, MAX_OOM_RETRIES + 1):
        with suppress(MemoryError):
            result = compute(item, checkpoints, runtime._replace(oom_retry_count=retry_count))
            seconds = (time.perf_counter() - started) / runtime.worker_count
            checkpoints.write_table(item.name, result.table, WorkRecord(seconds, result.hardware))
            return retry_count
    raise TaskonomyError(
        "The device has too little free memory. Free it, or choose a smaller `preset`. Finished work is saved."
    )


def read_results(items: Iterable[WorkItem], checkpoints: CheckpointStore) -> pd.DataFrame:
    return pd.concat([checkpoints.read_table(item.name) for item in items], ignore_index=True)
