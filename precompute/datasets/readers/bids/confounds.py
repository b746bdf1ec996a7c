"""Denoising fMRIPrep's series, which it leaves to the user."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from itertools import compress
from pathlib import Path

import numpy as np

from precompute.datasets.dataset import Series
from precompute.datasets.denoising import remove_confounds
from precompute.datasets.files.matrices import read_text_matrix
from taskonomy_core.errors import TaskonomyError, format_truncated_list

_MOTION = tuple(f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz")
# Not the global signal, which carries task effects, nor the cosines, whose 128 s high-pass attenuates long blocks.
DEFAULT_CONFOUNDS = (*_MOTION, *(f"{name}_derivative1" for name in _MOTION), "csf", "white_matter")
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
    unsteady = table.signal[:, [name.startswith(_UNSTEADY) for name in names]]
    frames = np.flatnonzero(~(unsteady > 0).any(axis=1))
    # A derivative has no value in the first row; there it takes its mean.
    values = np.ma.masked_invalid(table.signal[frames])
    varies = (values != values.max(axis=0)).any(axis=0).filled(False) if len(frames) else np.ones(len(names), bool)
    matches = {
        pattern: [column for column, name in enumerate(names) if fnmatchcase(name.casefold(), pattern.casefold())]
        for pattern in (() if patterns == NO_CONFOUNDS else patterns or DEFAULT_CONFOUNDS)
    }
    matched = sorted({column for columns in matches.values() for column in columns})
    missing = _select_required(pattern for pattern, columns in matches.items() if not varies[columns].any())
    if missing and (patterns or not varies[matched].any()):
        remaining = tuple(pattern for pattern in patterns or () if pattern not in missing)
        raise TaskonomyError(
            f"{confounds_file} has no column {format_truncated_list(missing)} with varying values. Choose `confounds` "
            f"from {format_truncated_list(compress(names, varies), 20)}.",
            [{"confounds": remaining or None}, {"confounds": None}, {"confounds": NO_CONFOUNDS}],
        )
    skipped = missing or _select_required(names[column] for column in matched if not varies[column])
    confounds = values[:, [column for column in matched if varies[column]]]
    if len(frames) <= 2 * confounds.shape[1]:
        raise TaskonomyError(
            f"{series_file} has {len(frames)} steady frames, too few for {confounds.shape[1]} confounds. "
            "Choose fewer with `confounds`, or remove the run.",
            [{"confounds": ("trans_[xyz]", "rot_[xyz]")}, {"confounds": NO_CONFOUNDS}],
        )
    centred = confounds.anom(axis=0).filled(0)
    if not patterns:
        # Drift would otherwise bias the coefficients of confounds that drift too. The high-pass removes a line anyway.
        centred = np.column_stack([centred, frames - frames.mean()])
    design = centred / np.linalg.norm(centred, axis=0).clip(np.finfo(float).tiny)
    signal = remove_confounds(series.signal[frames].astype(np.float64), design)
    notes = [f"Runs denoised without {', '.join(skipped)}, absent or empty in their confounds"] if skipped else []
    return series._replace(signal=signal, frames=frames, confounds=design, notes=(*series.notes, *notes))


def _select_required(names: Iterable[str]) -> list[str]:
    return [name for name in names if not name.casefold().startswith(_VARIABLE_CONFOUNDS)]
