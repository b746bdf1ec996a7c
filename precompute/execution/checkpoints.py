"""Checkpoints beside a study: fitted models and finished work items, kept apart from what users share."""

import json
import os
import re
import shutil
import threading
import uuid
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from cachetools import LRUCache, cached
from filelock import FileLock, Timeout

from taskonomy_core.errors import TaskonomyError

CACHE_BYTES = 2**26
MAX_CACHED_FILE_BYTES = 2**21
TEMPORARY_PREFIX = "signals-"
_PARTIAL_NAME = re.compile(rf"([0-9a-f]{{32}}|{TEMPORARY_PREFIX}\w{{8}})\.partial")
_SAVED_NAME = re.compile(r"\w+-[0-9a-f]{16}\.(parquet|npz)")


class WorkRecord(NamedTuple):
    """How a table was computed. It is stored in the Parquet file's metadata."""

    seconds: float
    hardware: str


def _is_intact(file: Path) -> bool:
    if not file.is_file():
        return False
    return _verify_checksums(file, _get_version(file))


def _get_version(file: Path) -> tuple[int, ...]:
    status = file.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _count_bytes(arrays: dict[str, np.ndarray]) -> int:
    return sum(array.nbytes for array in arrays.values())


@cached(LRUCache(CACHE_BYTES, getsizeof=_count_bytes), lock=threading.Lock())
def _load_arrays(file: Path, _version: tuple[int, ...]) -> dict[str, np.ndarray]:
    """Every target reads every source, and parsing a small model's file takes as long as adapting it."""
    with np.load(file) as archive:
        return dict(archive)


def _read_table(file: Path) -> tuple[pd.DataFrame, WorkRecord]:
    table = pd.read_parquet(file, page_checksum_verification=True)
    record, table.attrs = WorkRecord(**{str(name): value for name, value in table.attrs.items()}), {}
    return table, record


@lru_cache(maxsize=2**16)
def _verify_checksums(file: Path, _version: tuple[int, ...]) -> bool:
    """`_version` is only part of the cache key."""
    with suppress(Exception):  # damage surfaces as errors of the zip, Thrift, Arrow and JSON readers alike
        if file.suffix == ".npz":
            with zipfile.ZipFile(file) as archive:
                return archive.testzip() is None
        return bool(_read_table(file))
    return False


class CheckpointStore:
    def __init__(self, study_directory: Path) -> None:
        self.study_directory = study_directory.resolve()
        self.directory = self.study_directory.with_name(self.study_directory.name + ".work")

    @contextmanager
    def lock(self) -> Iterator[None]:
        """The operating system frees the lock when its holder dies, however that happens."""
        self.directory.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(self.directory / "lock", blocking=False):
                self._remove_partial_files()
                yield
        except Timeout as error:
            raise TaskonomyError(
                f"Another run is writing {self.study_directory}. Wait for it, or choose another `output_directory`."
            ) from error

    def _remove_partial_files(self) -> None:
        for path in [path for path in self.directory.rglob("*.partial") if _PARTIAL_NAME.fullmatch(path.name)]:
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink(missing_ok=True)

    def read_fingerprint(self) -> dict[str, Any] | None:
        """None where it is missing or damaged."""
        with suppress(OSError, ValueError):
            fingerprint = json.loads((self.directory / "fingerprint.json").read_bytes())
            return fingerprint if isinstance(fingerprint, dict) else None
        return None

    def list_saved_files(self) -> list[Path]:
        files = [*self.directory.glob("results/*"), *self.directory.glob("weights/*")]
        return [file for file in files if _SAVED_NAME.fullmatch(file.name)]

    def write_fingerprint(self, fingerprint: dict[str, Any]) -> None:
        if not self.read_fingerprint():  # then nothing says which settings, data and code the saved work came from
            for file in self.list_saved_files():
                file.unlink()
        self._write("fingerprint.json", json.dumps(fingerprint, indent=2).encode())

    def has_table(self, name: str) -> bool:
        return _is_intact(self.directory / f"{name}.parquet")

    def read_table(self, name: str) -> pd.DataFrame:
        return _read_table(self.directory / f"{name}.parquet")[0]

    def read_record(self, name: str) -> WorkRecord:
        return _read_table(self.directory / f"{name}.parquet")[1]

    def write_table(self, name: str, table: pd.DataFrame, record: WorkRecord) -> None:
        table = table.copy(deep=False)
        table.attrs = dict(zip(record._fields, record, strict=True))
        self._write(f"{name}.parquet", table.to_parquet(write_page_checksum=True))

    def has_arrays(self, name: str) -> bool:
        return _is_intact(self.directory / f"{name}.npz")

    def read_arrays(self, name: str) -> Mapping[str, np.ndarray]:
        """The arrays of a large file are read when they are accessed."""
        file = self.directory / f"{name}.npz"
        if file.stat().st_size > MAX_CACHED_FILE_BYTES:
            return np.load(file)
        return {key: array.copy() for key, array in _load_arrays(file, _get_version(file)).items()}

    def write_arrays(self, name: str, arrays: Mapping[str, Any]) -> None:
        content = BytesIO()
        np.savez(content, **arrays)
        self._write(f"{name}.npz", content.getbuffer())

    def _write(self, name: str, content: bytes | memoryview) -> None:
        """A file appears under its name only when it is complete."""
        file = self.directory / name
        partial = file.with_name(f"{uuid.uuid4().hex}.partial")
        try:
            file.parent.mkdir(exist_ok=True)
            with partial.open("wb") as stream:
                stream.write(content)
                stream.flush()
                os.fsync(stream.fileno())
            partial.replace(file)
        except OSError as error:
            raise TaskonomyError(
                f"{self.directory} cannot be written to: {error.strerror}. Finished work is saved, so correct that "
                "and run the same command again."
            ) from error
        finally:
            partial.unlink(missing_ok=True)
