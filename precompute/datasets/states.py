"""States for datasets that name their own: one for each task and trial type."""

from collections import Counter
from collections.abc import Iterable

from precompute.datasets import hcp
from precompute.datasets.dataset import Event, State
from taskonomy_core.text import normalize_name

Trial = tuple[float, float, str]
"""Onset and duration in seconds, and trial type."""


class StateRegistry:
    """Spellings that differ only in letter case are one state. HCP's keep their catalogue labels and order."""

    def __init__(self) -> None:
        self._catalogue = {(state.task.casefold(), state.trial_type.casefold()): state for state in hcp.STATES}
        self._found: dict[tuple[str, str], State] = {}
        self._tasks: dict[str, str] = {}

    def create_events(self, task: str, trials: Iterable[Trial]) -> list[Event]:
        task = self._tasks.setdefault(normalize_name(task), task)
        return [Event(onset, duration, self._get_state(task, kind).name) for onset, duration, kind in trials]

    def _get_state(self, task: str, trial_type: str) -> State:
        key = (normalize_name(task), normalize_name(trial_type))
        if key not in self._found:
            self._found[key] = self._catalogue.get(key) or State(task, trial_type, task or "Task", trial_type or task)
        return self._found[key]

    def list_states(self) -> list[State]:
        known = [state for key, state in self._catalogue.items() if key in self._found]
        states = known + [self._found[key] for key in sorted(self._found.keys() - self._catalogue.keys())]
        labels = Counter(state.label.casefold() for state in states)
        return [
            state._replace(label=f"{state.task} {state.label}") if labels[state.label.casefold()] > 1 else state
            for state in states
        ]
