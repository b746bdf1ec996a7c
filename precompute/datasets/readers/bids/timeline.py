"""Putting XCP-D's rows back at their true times, after it has removed dummy scans and censored frames."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
lazy import nibabel

from precompute.datasets.dataset import Series
from precompute.datasets.files.matrices import read_text_matrix
from taskonomy_core.errors import TaskonomyError

MAX_INFERRED_DUMMY_SCANS = 50


class TimingFiles(NamedTuple):
    outliers: Path | None
    """A row per volume after dummy removal; 1 where flagged."""
    motion: Path | None
    """A row per volume after dummy removal. Unlike the outliers, it is always written."""
    whole_run: Path | None
    """fMRIPrep's confounds or the raw image, which have every volume."""
    dummy_scans: int | None


def restore_frame_numbers(series: Series, file: Path, timing_files: TimingFiles) -> Series:
    rows = len(series.signal)
    frames, length, notes = np.arange(rows), rows, []
    if timing_files.outliers:
        flagged = _read_outlier_flags(timing_files.outliers)
        length = len(flagged)
        if rows == (~flagged).sum():
            frames = np.flatnonzero(~flagged)
        elif rows == length:
            notes.append("Runs with frames flagged for motion that XCP-D kept or interpolated, used as they are")
        else:
            raise TaskonomyError(
                f"{file} has {rows} rows, but {timing_files.outliers} has {length}, of which {(~flagged).sum()} are "
                "not flagged. Its rows cannot be placed in time; copy both again from one run of XCP-D."
            )
    elif timing_files.motion and (motion_rows := _count_volumes(timing_files.motion)) != rows:
        raise TaskonomyError(
            f"{file} has {rows} rows, but {timing_files.motion} has {motion_rows}. Frames were censored; copy XCP-D's "
            "_outliers.tsv, which says which."
        )
    length_known = timing_files.outliers or timing_files.motion
    volumes = _count_volumes(timing_files.whole_run) if timing_files.whole_run else None
    dummy_scans = timing_files.dummy_scans
    if dummy_scans is None:
        # Without the outliers or the motion table, missing rows could have been censored anywhere.
        inferable = range(MAX_INFERRED_DUMMY_SCANS + 1 if length_known else 1)
        dummy_scans = volumes - length if volumes and volumes - length in inferable else 0
    if volumes and volumes != length + dummy_scans:
        advice = f"If only leading volumes were removed, give `dummy_scans={volumes - length}`; otherwise copy"
        raise TaskonomyError(
            f"{timing_files.outliers or file} has {length} rows, but {timing_files.whole_run} has {volumes} volumes. "
            f"{advice if volumes > length else 'Copy'} the series and any _outliers.tsv again.",
            [{"dummy_scans": None}] if timing_files.dummy_scans is not None else [],
        )
    if length_known and not volumes and timing_files.dummy_scans is None:
        notes.append("Runs read as having no dummy scans removed, since fMRIPrep's confounds are missing")
    return series._replace(frames=frames + dummy_scans, notes=tuple(notes))


def _read_outlier_flags(file: Path) -> np.ndarray:
    table = read_text_matrix(file)
    names = table.regions or ()
    column = next((names.index(name) for name in ("denoising", "framewise_displacement") if name in names), 0)
    return table.signal[:, column] > 0


def _count_volumes(file: Path) -> int | None:
    if file.suffix == ".tsv":
        return len(read_text_matrix(file).signal)
    with suppress(Exception):  # often a stub or a link to an image that was never fetched
        return nibabel.Nifti1Image.from_filename(file).shape[3]
    return None
