"""The positions of the windows within a block."""

import numpy as np

MAX_OVERLAP_SHARE = 0.2  # of one window, summed over a block


def tile_block(block_frames: int, window_frames: int, rng: np.random.Generator) -> np.ndarray:
    """The offsets of windows that barely overlap.

    Where they leave frames over, their position is random, so that all parts of a state's blocks are sampled.
    """
    count = (block_frames + int(MAX_OVERLAP_SHARE * window_frames)) // window_frames
    remainder = block_frames - count * window_frames
    if remainder < 0:
        return np.linspace(0, block_frames - window_frames, count).round().astype(int)
    return rng.integers(remainder + 1) + window_frames * np.arange(count)
