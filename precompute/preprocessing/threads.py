"""Mapping a function over runs, subjects or files in a few threads."""

import os
import sys
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_limits
from tqdm import tqdm

MAX_READER_THREADS = 4  # each may hold a dense surface run of 150 MB
MAX_PENDING_RESULTS = 2 * MAX_READER_THREADS


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Collection[Item], progress_title: str = ""
) -> Iterator[Result]:
    """With `progress_title`, a progress bar appears once the work has taken two seconds."""
    with (
        threadpool_limits(1, "blas"),
        ThreadPoolExecutor(min(os.process_cpu_count() or 1, MAX_READER_THREADS)) as executor,
    ):
        interval = 0.5 if sys.stderr.isatty() else 30
        results = executor.map(function, items, buffersize=MAX_PENDING_RESULTS)
        yield from tqdm(
            results, progress_title, len(items), False, mininterval=interval, delay=2, disable=not progress_title
        )
