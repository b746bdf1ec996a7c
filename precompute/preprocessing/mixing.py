"""Windows drawn evenly from several states."""

from collections.abc import Sequence

import numpy as np

from precompute.preprocessing.window_set import WindowSet, concatenate_windows


def mix_windows(states: Sequence[WindowSet], size_in_states: int = 1) -> WindowSet:
    """`size_in_states` times the smallest state's window count, taken from the states in round-robin order.

    Training windows are interleaved by subject, so the mixture covers the subjects as evenly as one state does.
    """
    indices = np.arange(min(map(len, states)))
    return concatenate_windows(
        [
            windows.take(indices[(indices - state_index) % len(states) < size_in_states])
            for state_index, windows in enumerate(states)
        ]
    )
