"""What the user can say about how a dataset is read."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, TypedDict

import platformdirs
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    DirectoryPath,
    Field,
    FilePath,
    NonNegativeInt,
    PositiveFloat,
)

from precompute.datasets.files.atlas import Atlas, read_atlas
from taskonomy_core.text import normalize_name

_SESSION_SUFFIX = re.compile(
    r"[-_/. ](ses-.+|(ses|sess|session|visit|run|day|scan|wave|timepoint|tp)[-_ ]?\d+([-_/. ].*)?)$", re.IGNORECASE
)


def get_default_cache() -> Path:
    return Path(os.environ.get("TASKONOMY_CACHE") or platformdirs.user_cache_dir("cognitive-taskonomy", False))


def _split_names(value: object) -> object:
    """One string is one name, not a sequence of characters."""
    return (value,) if isinstance(value, str) else tuple(map(str, value)) if isinstance(value, Iterable) else value


Names = Annotated[tuple[str, ...], BeforeValidator(_split_names)]


class SelectionKeywords(TypedDict, total=False):
    """The fields of `Selection`, as callers may give them."""

    tasks: Sequence[str]
    subjects: Sequence[str | int]
    states: Sequence[str]
    exclude_states: Sequence[str]
    merge_states: Mapping[str, Sequence[str]]
    state_level: Literal["condition", "task"]


class ReadKeywords(SelectionKeywords, total=False):
    """The fields of `ReadOptions`, as callers may give them."""

    atlas: str | Path | None
    families: str | Path | None
    tr_seconds: float | None
    variant: str | None
    raw: str | Path | None
    confounds: Sequence[str] | None
    dummy_scans: int | None
    condition_column: str | None
    cache: str | Path


class Selection(BaseModel):
    """Which runs are used, and what their states are. `open_dataset` documents the fields."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    tasks: Names = ()
    subjects: Names = ()
    states: Names = ()
    exclude_states: Names = ()
    merge_states: dict[str, Names] = {}
    state_level: Literal["condition", "task"] = "condition"

    def is_task_selected(self, task: str) -> bool:
        return not self.tasks or normalize_task(task) in map(normalize_task, self.tasks)

    def is_subject_selected(self, subject: str) -> bool:
        return not self.subjects or normalize_subject(subject) in self._subject_keys

    def is_run_selected(self, subject: str, task: str) -> bool:
        """No file of any other run may be opened: in a partial download, it may be a dangling link."""
        return self.is_subject_selected(subject) and self.is_task_selected(task)

    @cached_property
    def _subject_keys(self) -> set[str]:
        return set(map(normalize_subject, self.subjects))


class ReadOptions(Selection):
    atlas: FilePath | None = None
    families: FilePath | None = None
    tr_seconds: PositiveFloat | None = None
    variant: str | None = None
    raw: DirectoryPath | None = None
    confounds: Names | None = None
    dummy_scans: NonNegativeInt | None = None
    condition_column: str | None = None
    cache: Path = Field(default_factory=get_default_cache)

    @cached_property
    def loaded_atlas(self) -> Atlas | None:
        return read_atlas(self.atlas) if self.atlas else None

    @property
    def event_column(self) -> str | None:
        """Where tasks are the states, no column of conditions is needed."""
        return self.condition_column or ("none" if self.state_level == "task" else None)


def normalize_task(task: str) -> str:
    return normalize_name(task).removeprefix("task-")


def strip_session(subject: str) -> str:
    """Two sessions of one person must not fall on both sides of a split."""
    return _SESSION_SUFFIX.sub("", subject) or subject


def get_session(subject: str) -> str:
    return subject.removeprefix(strip_session(subject))[1:]


def normalize_subject(subject: str) -> str:
    """sub-01, sub-01_ses-2, 01 and a spreadsheet's 1 are one subject."""
    key = normalize_name(strip_session(subject)).removeprefix("sub-").removesuffix(".0")
    return key.lstrip("0") or "0" if key.isdigit() else key
