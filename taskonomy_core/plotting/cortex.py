"""A picture of the cortex whose pixels know their Glasser region."""

import re
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np
import pandas as pd

IMAGE_FILE = "glasser_views.npz"


class Cortex(NamedTuple):
    pixels: np.ndarray
    """(height, width): the position of each pixel's region in the list given, or -1."""

    def paint(self, values: pd.Series) -> np.ndarray:
        return np.append(values.to_numpy(np.float32), np.float32("nan"))[self.pixels]


def match_glasser_regions(regions: list[str]) -> Cortex | None:
    """None unless the regions are Glasser's, spelled as HCP (R_V1_ROI), Neuromatch (R_V1) or XCP-D (Right_V1) do."""
    names, pixels = _load_image()
    positions = {normalize_region(region): position for position, region in enumerate(regions)}
    keys = [normalize_region(name) for name in names]
    if not positions.keys() <= set(keys):
        return None
    return Cortex(np.array([-1, *(positions.get(key, -1) for key in keys)])[pixels])


def normalize_region(name: str) -> str:
    """The same for R_V1_ROI, R_V1 and Right_V1."""
    return re.sub(r"^([lr])(?:eft|ight)?_|_roi$", r"\1", name.casefold())


@cache
def _load_image() -> tuple[list[str], np.ndarray]:
    with files("taskonomy_core.plotting").joinpath(IMAGE_FILE).open("rb") as stream, np.load(stream) as archive:
        return archive["names"].tolist(), archive["pixels"]
