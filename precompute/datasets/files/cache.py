"""Parcellated series, kept so that slow files are read once."""

import hashlib
import uuid
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from precompute.datasets.dataset import Series

CACHE_VERSION = 1


def get_entry_path(cache: Path, file: Path, made_with: str = "") -> Path:
    status = file.stat()
    identity = (CACHE_VERSION, str(file.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns, made_with)
    return cache / hashlib.sha256(repr(identity).encode()).hexdigest()[:32]


def read_cached(cache: Path, file: Path, made_with: str, read: Callable[[], Series]) -> Series:
    """A cache that is damaged or cannot be written costs only time."""
    entry = get_entry_path(cache, file, made_with).with_suffix(".npz")
    with suppress(OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile), np.load(entry) as saved:
        return Series(saved["signal"], tuple(saved["regions"].tolist()) or None, float(saved["step"]) or None)
    series = read()
    partial = entry.with_name(f"{uuid.uuid4().hex}.partial.npz")
    with suppress(OSError):
        cache.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds subjects' data
        try:
            np.savez(partial, signal=series.signal, regions=series.regions or (), step=series.step_seconds or 0)
            partial.replace(entry)
        finally:
            partial.unlink(missing_ok=True)
    return series
