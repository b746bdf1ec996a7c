"""Region, time and combined masks."""

import math
from typing import NamedTuple

import numpy as np

from precompute.settings import Settings

MASK_KINDS = ("region", "time", "combined")


class Masks(NamedTuple):
    """An entry is hidden where its region or its frame is."""

    regions: np.ndarray
    """(samples, regions); True where hidden."""
    frames: np.ndarray
    """(samples, frames); True where hidden."""

    def to_array(self) -> np.ndarray:
        """(samples, frames, regions)"""
        return self.frames[:, :, None] | self.regions[:, None, :]


def list_mask_kinds(settings: Settings) -> tuple[str, ...]:
    return MASK_KINDS if settings.mask_kinds == "all" else MASK_KINDS[:1]


def draw_masks(
    count: int,
    region_count: int,
    settings: Settings,
    generator: np.random.Generator,
    first_index: int = 0,
    region_mask_count: int | None = None,
    region_generator: np.random.Generator | None = None,
) -> Masks:
    """Draw `count` masks, whose kinds cycle from `first_index`.

    With `region_mask_count`, a multiple of 3, the hidden regions repeat after that many masks. They are drawn from
    `region_generator` if it is given.
    """
    ratio = settings.mask_ratio
    # Hiding this share of both the regions and the patches hides `mask_ratio` of all entries.
    combined_ratio = 1 - math.sqrt(1 - ratio)
    kinds = (first_index + np.arange(count)) % len(list_mask_kinds(settings))
    regions = _draw_subsets(
        region_count, (ratio, 0, combined_ratio), kinds[:region_mask_count], region_generator or generator
    )
    patches = _draw_subsets(settings.token_count, (0, ratio, combined_ratio), kinds, generator)
    return Masks(regions[np.arange(count) % len(regions)], patches.repeat(settings.patch_frames, axis=1))


def _draw_subsets(
    size: int, share_by_kind: tuple[float, ...], kinds: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    counts = np.array([min(max(round(share * size), 1), size - 1) if share else 0 for share in share_by_kind])
    return generator.random((len(kinds), size)).argsort(axis=1) < counts[kinds, None]
