"""Denoising fMRIPrep's series, which it leaves to the user."""

from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from precompute.datasets.dataset import Series
from precompute.datasets.files.matrices import read_text_matrix
from taskonomy_core.errors import TaskonomyError, format_truncated_list

# Head motion and its derivatives, tissue signals and slow drift. Not the global signal, which carries task effects.
DEFAULT_CONFOUNDS = (
    *("trans_[xyz]", "rot_[xyz]", "trans_[xyz]_derivative1", "rot_[xyz]_derivative1"),
    *("csf", "white_matter", "cosine*"),
)
# fMRIPrep writes as many of these as a run needs, which may be none.
_VARIABLE_CONFOUNDS = ("motion_outlier", "non_steady_state_outlier", "cosine")
NO_CONFOUNDS = ("none",)
_UNSTEADY = "non_steady_state_outlier"


def regress_confounds(
    series: Series, series_file: Path, confounds_file: Path, patterns: tuple[str, ...] | None
) -> Series:
    """Leave out the volumes before the steady state, and regress the confounds out of the rest."""
    table = read_text_matrix(confounds_file)
    names = table.regions or ()
    if len(table.signal) != len(series.signal):
        raise TaskonomyError(
            f"{series_file} has {len(series.signal)} frames, but {confounds_file} has {len(table.signal)} rows. "
            "Both must come from one run of fMRIPrep; copy them again."
        )
    matches = {
        pattern: [column for column, name in enumerate(names) if fnmatchcase(name.casefold(), pattern.casefold())]
        for pattern in (() if patterns == NO_CONFOUNDS else patterns or DEFAULT_CONFOUNDS)
    }
    missing = [
        pattern
        for pattern, columns in matches.items()
        if not columns and not pattern.casefold().startswith(_VARIABLE_CONFOUNDS)
    ]
    if missing and (patterns or not any(matches.values())):
        raise TaskonomyError(
            f"{confounds_file} has no column {format_truncated_list(missing)}. Choose `confounds` from "
            f"{format_truncated_list(names, 20)}.",
            [{"confounds": None}, {"confounds": NO_CONFOUNDS}],
        )
    unsteady = table.signal[:, [name.startswith(_UNSTEADY) for name in names]]
    frames = np.flatnonzero(~(unsteady > 0).any(axis=1))
    confounds = table.signal[frames][:, sorted({column for columns in matches.values() for column in columns})]
    if len(frames) <= 2 * confounds.shape[1]:
        raise TaskonomyError(
            f"{series_file} has {len(frames)} steady frames, too few for {confounds.shape[1]} confounds. "
            "Choose fewer with `confounds`, or remove the run.",
            [{"confounds": ("trans_[xyz]", "rot_[xyz]")}, {"confounds": NO_CONFOUNDS}],
        )
    # A derivative has no value in the first row; there it takes its mean.
    centred = np.ma.masked_invalid(confounds).anom(axis=0).filled(0)
    design = centred / np.maximum(np.linalg.norm(centred, axis=0), np.finfo(float).tiny)
    signal = series.signal[frames].astype(np.float64)
    with np.errstate(invalid="ignore"):
        signal = signal - design @ (np.linalg.pinv(design, rcond=1e-8) @ (signal - signal.mean(axis=0)))
    return series._replace(signal=signal, frames=frames, confounds=design)
