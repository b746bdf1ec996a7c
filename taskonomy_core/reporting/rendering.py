"""The bundle's image files, drawn in several processes because matplotlib holds the interpreter lock."""

import gc
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Self

lazy import loky  # unlike multiprocessing, it does not run the caller's script again
lazy import psutil

from taskonomy_core.plotting.engines import Drawing, DrawPage
from taskonomy_core.study import Study
lazy from taskonomy_core.plotting.matplotlib_tools import render_figure, use_print_style

MIN_FIGURES_PER_PROCESS = 4  # starting a worker takes as long as drawing two or three
PARENT_POLL_SECONDS = 0.2
GC_THRESHOLD = 200_000  # allocations; at the default, collecting takes a twentieth of matplotlib's time

type Images = dict[str, bytes]


class RenderQueue:
    """Workers render figures while the caller computes the next ones. In `collect`, the caller renders too."""

    def __init__(self, study: Study, formats: Sequence[str], figure_count: int) -> None:
        # Drawing needs no table of the study, and each task would pickle them all.
        self._study = replace(study, distances=study.distances.head(0), extras={})
        self._formats = formats
        worker_count = min(os.process_cpu_count() or 1, figure_count // MIN_FIGURES_PER_PROCESS) - 1 if formats else 0
        self._tasks: dict[Future[Images], tuple[str, Callable[[], Images]]] = {}
        # A process pool takes tasks ahead of time, after which they cannot be cancelled. These threads pass each on
        # when a worker is idle, so that the caller can take any task that has not begun.
        self._dispatcher = ThreadPoolExecutor(max(worker_count, 1))
        self._workers = None
        if worker_count > 0:
            self._workers = loky.ProcessPoolExecutor(worker_count, initializer=_start_worker, initargs=[os.getpid()])
            for _ in range(worker_count):
                self._dispatcher.submit(self._workers.submit(_import_matplotlib).result)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._dispatcher.shutdown(wait=False, cancel_futures=True)
        if self._workers:
            self._workers.shutdown(kill_workers=True)

    @property
    def done_count(self) -> int:
        return sum(future.done() for future in self._tasks)

    def submit[Data](self, name: str, drawing: Drawing[Data], data: Data) -> None:
        task = partial(_render_images, self._study, name, drawing.draw_matplotlib, data, self._formats)
        workers = self._workers
        future: Future[Images] = self._dispatcher.submit(lambda: workers.submit(task).result()) if workers else Future()
        self._tasks[future] = name, task

    def collect(self) -> Iterator[tuple[str, Images]]:
        """Each figure's name and files, in no fixed order."""
        for future, (name, task) in self._tasks.items():
            if future.cancel():
                yield name, task()
        for future in as_completed(future for future in self._tasks if not future.cancelled()):
            yield self._tasks[future][0], future.result()


def _render_images[Data](study: Study, name: str, draw: DrawPage[Data], data: Data, formats: Sequence[str]) -> Images:
    with use_print_style(study):
        figure = draw(study, data)
    return {f"{name}.{suffix}": render_figure(figure, suffix) for suffix in formats}


def _start_worker(parent_id: int) -> None:
    gc.set_threshold(GC_THRESHOLD)
    threading.Thread(target=_exit_with_parent, args=[parent_id], daemon=True).start()


def _exit_with_parent(parent_id: int) -> None:
    """A parent that is killed cannot shut its workers down."""
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(parent_id)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(PARENT_POLL_SECONDS)
    os._exit(1)


def _import_matplotlib() -> None:
    """A first task, so that no figure waits for a worker that is still starting."""
    import_module("taskonomy_core.plotting.matplotlib_tools")
