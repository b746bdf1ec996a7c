"""A run's series from a file of any kind, as (frames, regions)."""

from functools import partial
from pathlib import Path

import numpy as np
lazy from nibabel import cifti2

from precompute.datasets.dataset import Series
from precompute.datasets.files.afni import is_roi_stats, read_netts, read_roi_stats
from precompute.datasets.files.cache import get_entry_path, read_cached
from precompute.datasets.files.cifti import get_step_seconds
from precompute.datasets.files.images import is_dense, translate_read_errors
from precompute.datasets.files.matrices import read_numeric_npy, read_text_matrix
from precompute.datasets.files.surface_atlas import list_hemisphere_files
from precompute.datasets.files.volume_atlas import find_brain_mask
from precompute.datasets.options import ReadOptions
from taskonomy_core.errors import TaskonomyError

TEXT_SUFFIXES = (".tsv", ".csv", ".txt", ".1d")
MIN_TOTALLED_FRAMES = 4
TOTAL_TOLERANCE = 0.01  # in standard deviations, for totals that were rounded


class SeriesReader:
    def __init__(self, options: ReadOptions) -> None:
        self.options = options
        self.atlas = options.loaded_atlas

    def read(self, file: Path, rows_are_regions: bool = False) -> Series:
        name = file.name.lower()
        if name.endswith(".npy"):
            matrix = read_numeric_npy(file)
            return Series(matrix.T if rows_are_regions else matrix)
        if name.endswith(".netts"):
            return read_netts(file)
        if name.endswith(TEXT_SUFFIXES):
            series = read_roi_stats(file) if is_roi_stats(file) else read_text_matrix(file, rows_are_regions)
            _refuse_totals(file, series.signal)
            return series
        if not name.endswith((".nii", ".nii.gz", ".gii")):
            raise TaskonomyError(
                f"{file} is not a kind of series that can be read. Give NIfTI, CIFTI, .func.gii, .npy, .netts or text."
            )
        if rows_are_regions:
            raise TaskonomyError(f"{file} is an image, whose axes are known. Leave its cell under rows empty.")
        if not is_dense(name):
            return read_cached(self.options.cache, file, "", partial(_read_parcels, file))
        if not self.atlas:
            raise TaskonomyError(
                f"{file} has a value for each voxel or vertex. Give `atlas` to average them by region."
            )
        inputs = [*list_hemisphere_files(file), find_brain_mask(file)]
        others = [get_entry_path(Path(), other).name for other in inputs if other and other != file]
        made_with = "".join([self.atlas.checksum, self.atlas.file.name, *others])  # the name gives its space
        return read_cached(self.options.cache, file, made_with, partial(self.atlas.parcellate, file))


def _refuse_totals(file: Path, signal: np.ndarray) -> None:
    """A spreadsheet's totals row, told by its values. Totals near 0 cannot be told from a censored frame."""
    if len(signal) < MIN_TOTALLED_FRAMES:
        return
    complete = signal[:, np.isfinite(signal).all(axis=0)]
    frames, last = complete[:-1], complete[-1]
    deviations = frames.std(axis=0)
    is_total = np.isclose(last, frames.sum(axis=0), atol=TOTAL_TOLERANCE * deviations)
    if is_total.all() and (np.abs(last) > deviations).sum() > 1:
        raise TaskonomyError(f"{file} ends with the totals of its frames, which are no frame. Remove them.")


def _read_parcels(file: Path) -> Series:
    with translate_read_errors(file, "CIFTI series"):
        image = cifti2.Cifti2Image.from_filename(file)
        names = tuple(parcel.name for parcel in image.header.get_index_map(1).parcels)
        return Series(np.asarray(image.dataobj).copy(), names, get_step_seconds(image))
