"""Masked windows: what every model is validated and scored on."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from precompute.masking.masks import Masks, draw_masks
from precompute.preprocessing.splits import Repeat
from precompute.preprocessing.window_set import WindowSet
from precompute.randomness import create_generator
from precompute.settings import Settings

MAX_VALIDATION_SAMPLES = 96
MIN_FRAME_COVERAGE = 2  # the mean number of scored windows that hold a held-out frame, after thinning


@dataclass(frozen=True)
class Samples:
    """One mask for each window."""

    windows: WindowSet
    masks: Masks

    def __len__(self) -> int:
        return len(self.windows)

    def take(self, indices: np.ndarray | slice) -> Samples:
        return Samples(self.windows.take(indices), Masks(*(part[indices] for part in self.masks)))

    @cached_property
    def usable_regions(self) -> np.ndarray:
        """(samples, regions)"""
        return ~np.isnan(self.windows.frames[self.windows.starts])

    @cached_property
    def signal(self) -> np.ndarray:
        """(samples, frames, regions); 0 in unusable regions."""
        signal = self.windows.to_array()
        return signal if self.usable_regions.all() else np.nan_to_num(signal, copy=False)

    @cached_property
    def input_mask(self) -> np.ndarray:
        """True where an entry is hidden from the model."""
        return self.masks.to_array()

    @cached_property
    def loss_mask(self) -> np.ndarray:
        """1 where an entry is hidden and its region is usable, else 0."""
        return (self.input_mask & self.usable_regions[:, None]).astype(np.float32)


def spread_indices(count: int, total: int) -> np.ndarray:
    """`count` indices spread evenly below `total`; repeated indices are adjacent."""
    return np.arange(count) * total // count


def draw_samples(
    windows: WindowSet,
    count: int,
    settings: Settings,
    generator: np.random.Generator,
    *,
    region_mask_count: int | None = None,
    region_generator: np.random.Generator | None = None,
) -> Samples:
    """`count` samples spread evenly over `windows`. See `draw_masks` for the keywords."""
    masks = draw_masks(count, windows.frames.shape[1], settings, generator, 0, region_mask_count, region_generator)
    return Samples(windows.take(spread_indices(count, len(windows))), masks)


def draw_validation_samples(
    windows: WindowSet, settings: Settings, repeat: Repeat, region_mask_count: int | None = None
) -> Samples:
    """All models of a repeat get the same masks."""
    count = min(MAX_VALIDATION_SAMPLES, settings.held_out_samples)
    generator = create_generator("validation", repeat)
    return draw_samples(windows, count, settings, generator, region_mask_count=region_mask_count)


def count_held_out_samples(windows: WindowSet, settings: Settings) -> int:
    """Every window equally often, and at least once. Sliding windows, which repeat their frames, may be thinned."""
    covering_count = math.ceil(MIN_FRAME_COVERAGE * windows.count_distinct_frames()[-1] / windows.window_frames)
    if len(windows) > (thinned_count := max(settings.held_out_samples, covering_count)):
        return thinned_count
    return len(windows) * max(round(settings.held_out_samples / len(windows)), 1)


def draw_held_out_samples(windows: WindowSet, settings: Settings, target: str, repeat: Repeat) -> Samples:
    """The samples that every model of `target` is scored on. The targets of a repeat share their region masks."""
    return draw_samples(
        windows,
        count_held_out_samples(windows, settings),
        settings,
        create_generator("held out", target, repeat),
        region_mask_count=settings.held_out_region_masks,
        region_generator=create_generator("held out regions", repeat),
    )
