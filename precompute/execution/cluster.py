"""Running work items on Dask. Workers read their inputs from the checkpoint directory and write their results there."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import joblib
from distributed import Client, KilledWorker, LocalCluster, get_worker
from threadpoolctl import threadpool_limits

from precompute.execution.allocator import keep_freed_memory
from precompute.execution.checkpoints import TEMPORARY_PREFIX, CheckpointStore
from precompute.execution.work_item import Compute, Runtime, Submit, WorkItem, run_item
from taskonomy_core.errors import TaskonomyError

LOOPBACK = "127.0.0.1"
CONNECT_TIMEOUT_SECONDS = 10


@contextmanager
def open_dask_executor(
    compute: Compute, checkpoints: CheckpointStore, workers: int | None, scheduler: str | None
) -> Iterator[Submit]:
    with ExitStack() as stack:
        directory = tempfile.TemporaryDirectory(".partial", TEMPORARY_PREFIX, dir=checkpoints.directory)
        compute_file = Path(stack.enter_context(directory), "compute.joblib")
        joblib.dump(compute, compute_file)
        address = scheduler or stack.enter_context(_start_local_cluster(workers or 1, compute_file.parent))
        try:
            client = stack.enter_context(Client(address, timeout=CONNECT_TIMEOUT_SECONDS))
        except (OSError, ValueError) as error:
            raise TaskonomyError(
                f"No Dask scheduler answers at {scheduler} ({error}). Give its address, such as tcp://node1:8786."
            ) from error
        executor = client.get_executor(pure=False)
        stack.callback(executor.shutdown, wait=False)
        try:
            yield lambda item, _on_progress: executor.submit(_run_on_worker, compute_file, item, checkpoints, workers)
        except KilledWorker as error:
            raise TaskonomyError(
                "Several workers in a row died on one work item, most likely out of memory. Give them more or use "
                "fewer, and run the same command again. Finished work is saved."
            ) from error


def _run_on_worker(compute_file: Path, item: WorkItem, checkpoints: CheckpointStore, local_workers: int | None) -> None:
    if not compute_file.is_file():
        raise TaskonomyError(
            f"A worker cannot see {checkpoints.directory}. Choose an `output_directory` on a file system that all "
            "workers share."
        )
    if local_workers:
        keep_freed_memory()
    compute = joblib.load(compute_file, mmap_mode="c")
    runtime = Runtime(local_workers, int(get_worker().name)) if local_workers else Runtime()
    threadpool_limits(1, "blas")  # as on threads; a worker's threads would race to restore it
    run_item(compute, item, checkpoints, runtime)


def _start_local_cluster(workers: int, temporary_directory: Path) -> LocalCluster:
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host=LOOPBACK,
        dashboard_address=f"{LOOPBACK}:0",
        scheduler_kwargs={"dashboard": False},
        local_directory=str(temporary_directory),
        memory_limit=None,  # Dask would pause workers for the memory that an allocator retains
        silence_logs=logging.CRITICAL,
    )
