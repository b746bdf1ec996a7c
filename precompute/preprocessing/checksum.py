"""Identifying a study's windows: exactly, and up to the rounding that differs between processors.

Filtering and regression go through BLAS, whose kernels sum in an order that depends on the processor. Another machine
therefore gives the same data another checksum, but the same sketch.
"""

import hashlib
import math
from collections.abc import Sequence

import numpy as np

from precompute.preprocessing.threads import map_in_threads
from precompute.preprocessing.window_set import WindowSet
from precompute.randomness import create_generator

SIGN_COUNT = 256  # rounding flips one of them in about one dataset of 50,000, which then counts as other data
SKETCH_SIZE = 8
SKETCH_TOLERANCE = 2e-5  # in standard deviations; rounding gives under 1e-6
MISSING_VALUE = np.float32(-10)  # replaces NaN, and any z-score below it
CHUNK_FRAMES = 1024


def compute_checksum(windows: dict[str, WindowSet], families: np.ndarray) -> str:
    return _hash_windows(windows, families, [state_windows.frames for state_windows in windows.values()])[:16]


def compute_key(windows: dict[str, WindowSet], families: np.ndarray) -> str:
    """A digest of the windows' positions and the signs of a few values. No study stores it."""
    signs = []
    for state_windows in windows.values():
        values = state_windows.frames.ravel()
        signs.append(values[np.linspace(0, len(values) - 1, math.ceil(SIGN_COUNT / len(windows)), dtype=int)] > 0)
    return _hash_windows(windows, families, signs)


def compute_sketch(windows: dict[str, WindowSet], key: str) -> tuple[float, ...]:
    """Random projections of all values, seeded by `key`.

    Two sketches with one key differ by about the root mean square difference of their windows.
    """

    def project_state(state: str) -> np.ndarray:
        frames, generator = windows[state].frames, create_generator("sketch", key, state)
        region_weights = generator.standard_normal((frames.shape[1], SKETCH_SIZE), np.float32)
        chunks = np.split(frames, range(CHUNK_FRAMES, len(frames), CHUNK_FRAMES))
        by_frame = np.concatenate([np.fmax(chunk, MISSING_VALUE) @ region_weights for chunk in chunks])
        return (by_frame * generator.standard_normal(by_frame.shape)).sum(axis=0)

    value_count = sum(state_windows.frames.size for state_windows in windows.values())
    projections = np.sum(list(map_in_threads(project_state, windows)), axis=0) / math.sqrt(value_count)
    return tuple(projections.round(7).tolist())


def are_sketches_equal(saved: Sequence[float], requested: Sequence[float]) -> bool:
    """Up to rounding. False where either is empty."""
    return 0 < len(saved) == len(requested) and np.allclose(saved, requested, rtol=0, atol=SKETCH_TOLERANCE)


def _hash_windows(windows: dict[str, WindowSet], families: np.ndarray, values_by_state: list[np.ndarray]) -> str:
    digest = hashlib.sha256(families.tobytes())
    for (state, state_windows), values in zip(windows.items(), values_by_state, strict=True):
        digest.update(f"{state}{state_windows.frames.shape}".encode())
        for array in (values, state_windows.starts, state_windows.subjects):
            digest.update(array.data)
    return digest.hexdigest()
