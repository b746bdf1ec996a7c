"""Running the stages of a plan, with a progress bar."""

import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import as_completed
from functools import partial

from tqdm import tqdm

from precompute.execution.checkpoints import CheckpointStore
from precompute.execution.work_item import Submit, WorkItem


class Runner[Item: WorkItem]:
    def __init__(
        self,
        submit: Submit,
        checkpoints: CheckpointStore,
        get_cost: Callable[[Item], float],
        expected_stages: Mapping[str, Sequence[Item]],
        show_progress: bool,
    ) -> None:
        self.checkpoints = checkpoints
        self._submit = submit
        self._get_cost = get_cost
        self._costs = {stage: sum(self._get_pending_costs(items).values()) for stage, items in expected_stages.items()}
        self._lock = threading.Lock()
        self._bar = tqdm(
            total=sum(self._costs.values()),
            bar_format="{desc:<15} {percentage:3.0f}%|{bar}| {elapsed} so far, {remaining} left",
            smoothing=0,
            mininterval=0.5 if sys.stderr.isatty() else 30,
            maxinterval=60,
            disable=not show_progress,
        )

    def run(self, stage: str, items: Sequence[Item]) -> None:
        """Run those of `items` that are not done. They may differ from the items that were expected."""
        pending = self._get_pending_costs(items)
        self._costs[stage] = sum(pending.values())
        self._bar.total = sum(self._costs.values())
        self._bar.set_description_str(stage)

        def advance(item: Item, cost: float) -> None:
            with self._lock:
                cost = min(round(cost), pending[item])
                pending[item] -= cost
                self._bar.update(cost)

        futures = {self._submit(item, partial(advance, item)): item for item in pending}
        for future in as_completed(futures):
            future.result()
            advance(futures[future], pending[futures[future]])

    def close(self) -> None:
        self._bar.close()

    def _get_pending_costs(self, items: Sequence[Item]) -> dict[Item, int]:
        return {item: round(self._get_cost(item)) for item in items if not item.is_done(self.checkpoints)}
