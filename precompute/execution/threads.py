"""Running work items side by side in this process.

A small model's operations are too short to share among cores, so each core takes an item of its own. That is also
why results do not depend on the number of cores.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager

from threadpoolctl import threadpool_limits

from precompute.execution.checkpoints import CheckpointStore
from precompute.execution.work_item import Compute, Runtime, Submit, WorkItem, run_item


@contextmanager
def open_thread_executor(compute: Compute, checkpoints: CheckpointStore, worker_count: int) -> Iterator[Submit]:
    cancelled, oom_retry_count = threading.Event(), 0

    def run(item: WorkItem, on_progress: Callable[[float], object]) -> None:
        nonlocal oom_retry_count

        def report_progress(cost: float) -> None:
            if cancelled.is_set():
                raise CancelledError
            on_progress(cost)

        runtime = Runtime(worker_count, None, oom_retry_count, report_progress)
        oom_retry_count = run_item(compute, item, checkpoints, runtime)

    executor = ThreadPoolExecutor(worker_count)
    with threadpool_limits(1, "blas"):  # sums depend on the number of threads
        try:
            yield lambda item, on_progress: executor.submit(run, item, on_progress)
        finally:
            cancelled.set()
            executor.shutdown(cancel_futures=True)
