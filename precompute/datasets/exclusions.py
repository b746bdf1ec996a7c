"""Counting whatever is left out of a dataset."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

MAX_EXAMPLES = 3
UNUSED_ATLAS = "Atlases not used, since the dataset names its regions"


class ExclusionLog:
    """Counts and examples, by reason."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, list[str]] = {}

    def add(self, reason: str, location: str, count: int = 1) -> None:
        """The reason goes into the study, so only `location` may name a subject or a file."""
        if count:
            self._record(reason, count, [location])

    def discard(self, reason: str) -> None:
        self._counts.pop(reason, None)
        self._examples.pop(reason, None)

    def copy(self) -> ExclusionLog:
        copy = ExclusionLog()
        copy.extend(self)
        return copy

    def extend(self, other: ExclusionLog) -> None:
        for reason, count in other._counts.items():
            self._record(reason, count, other._examples[reason])

    def add_subjects_without_runs(self, directories: Iterable[Path], with_runs: set[str]) -> None:
        for directory in sorted(directories):
            if not {directory.name, directory.name.removeprefix("sub-")} & with_runs:
                self.add("Subjects without a run", str(directory))

    def get_counts(self) -> dict[str, int]:
        return dict(self._counts)

    def format_messages(self) -> list[str]:
        return [
            f"{reason}: {count:,} ({'such as ' * (count > len(examples))}{'; '.join(examples)})"
            for (reason, count), examples in zip(self._counts.items(), self._examples.values(), strict=True)
        ]

    def format_list(self) -> str:
        """An indented line for each reason, to append to a sentence; empty if nothing was left out."""
        return _indent_messages(self.format_messages())

    def _record(self, reason: str, count: int, locations: list[str]) -> None:
        self._counts[reason] += count
        self._examples[reason] = (self._examples.get(reason, []) + locations)[:MAX_EXAMPLES]


def format_report(messages: Iterable[str]) -> str:
    """The closing section of a command's output, from `ExclusionLog.format_messages`."""
    return f"Left out:{_indent_messages(messages) or '  nothing'}"


def _indent_messages(messages: Iterable[str]) -> str:
    return "".join(f"\n  {message}" for message in messages)
