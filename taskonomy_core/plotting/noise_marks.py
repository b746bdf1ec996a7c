"""How heatmaps show which cells are significant."""

import numpy as np
import pandas as pd

from taskonomy_core.noise.measurements import compute_measurements, describe_unknown_noise, is_noise_known
from taskonomy_core.study import Study


def get_marks(distinct: pd.DataFrame, mark_noise: bool, fade: bool = True) -> np.ndarray:
    """1 where a cell is significant and gets a dot, 0 where it is faded, and NaN where it is drawn plainly.

    On a sequential scale paler means worse, so there `fade` must be False.
    """
    marks = distinct.astype("Float64").to_numpy(float, na_value=np.nan)
    return np.where(mark_noise & (fade | (marks == 1)), marks, np.nan)


def describe_marks(study: Study, mark_noise: bool, distinct: pd.Series, reference_name: str, fade: bool = True) -> str:
    if not is_noise_known(study):
        return f" No cell is marked. {describe_unknown_noise(study)}"
    shown = f"They have a dot{', and the others are pale' * fade}." if mark_noise else "They are not marked here."
    if not distinct.any() and len(compute_measurements(study).by_seed) == 2:
        shown = "Two repeats say little about one cell’s noise; a third helps much."
    return (
        f" {distinct.sum():,} of {distinct.count():,} cells can be told from {reference_name}, with false discoveries "
        f"held to 5%. {shown}"
    )
