"""NIfTI label images, and averaging volumes by their regions."""

import hashlib
import math
import re
from collections import Counter
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
lazy import nibabel
lazy from nilearn.image import resample_img

from precompute.datasets.dataset import Series
from precompute.datasets.files.images import get_entity, is_volume, translate_read_errors
from precompute.datasets.files.records import read_records
from precompute.datasets.files.spaces import parse_space, require_same_space
from taskonomy_core.errors import TaskonomyError, format_truncated_list
from taskonomy_core.text import normalize_name, parse_numbers

CHUNK_FRAMES = 8
MIN_OVERLAP = 0.1  # of the labelled volume; a slab covers more, and an image in another space often none
MIN_COVERAGE = 0.5  # of a region's voxels that must be in the brain mask, as in XCP-D
NATIVE_SPACES = ("", "T1w", "anat", "func", "run", "boldref", "sbref")
# The extent of each template's grid in millimetres, to within one voxel.
TEMPLATE_EXTENTS = {"MNI152NLin6Asym": (182, 218, 182), "MNI152NLin2009cAsym": (193, 229, 193)}

_SECONDS_BY_UNIT = {"sec": 1.0, "msec": 1e-3}
_LABEL_HEADINGS = {"index": ("index", "id", "value", "roi_label"), "name": ("name", "label", "roi_name", "label_name")}


class VolumeAtlas:
    def __init__(self, file: Path) -> None:
        self.file = file
        with translate_read_errors(file, "NIfTI label"):
            image: Any = nibabel.load(file)
            values = np.nan_to_num(np.asarray(nibabel.squeeze_image(image).dataobj))
            # Labels stored with a scale factor lie up to half of it from their integers.
            slope = abs(getattr(image.dataobj, "slope", 1))
        tolerance = 1e-3 + (slope / 2 if slope <= 0.5 else 0)
        if values.ndim != 3 or not values.any() or not np.allclose(values, values.round(), rtol=0, atol=tolerance):
            raise TaskonomyError(
                f"{file} has the shape {values.shape} and is not a label image. Give a 3D image of integer labels, "
                "with 0 for the background."
            )
        labels = values.round().astype(np.int32)
        keys = np.setdiff1d(labels, [0])
        names = _read_label_names(file, keys.tolist())
        self.names = tuple(names.get(key) or f"label {key}" for key in keys.tolist())
        self._regions = np.where(labels == 0, 0, np.searchsorted(keys, labels) + 1).astype(np.int32)
        self._affine = image.affine
        self.checksum = hashlib.sha256(
            self._regions.tobytes() + repr((self._affine.tolist(), self.names)).encode()
        ).hexdigest()
        self.space = parse_space(file.name).template
        self._get_voxels = lru_cache(maxsize=4)(self._resample)

    def select_variants(self, names: list[str]) -> list[str]:
        """Those of the dense variants `names` that are in this atlas's space."""
        atlas_space, spaces = (
            parse_space(self.file.name),
            {name: parse_space(name) for name in names if is_volume(name)},
        )
        is_individual = bool(get_entity(self.file.name, "sub"))
        candidates = {space for space in spaces.values() if atlas_space.is_compatible(space)}
        if atlas_space.template:
            candidates = {space for space in candidates if space.template}
        else:
            candidates = {space for space in candidates if (space.template in NATIVE_SPACES) == is_individual}
        if len(candidates) != 1 and not (atlas_space.template or is_individual):
            extent = np.array(self._regions.shape) * nibabel.affines.voxel_sizes(self._affine)
            by_grid = {space for space, size in TEMPLATE_EXTENTS.items() if np.allclose(extent, size, rtol=0, atol=4)}
            candidates = {space for space in candidates if space.template in by_grid}
        if len(candidates) != 1:
            series_spaces = format_truncated_list(sorted({str(space) or "native" for space in spaces.values()}))
            raise TaskonomyError(
                f"The atlas {self.file} {f'is in the space {atlas_space}' if any(atlas_space) else 'names no space'}, "
                f"and the series are in {series_spaces or 'no volume space'}. Give an atlas in one of those spaces, "
                "with space-<name> and any cohort-<name> in its file name.",
                [{"atlas": None}],
            )
        return [name for name, space in spaces.items() if space in candidates]

    def parcellate(self, file: Path) -> Series:
        """The mean of each region, as nilearn's NiftiLabelsMasker gives it; NaN for a region without any voxel.

        Where fMRIPrep's brain mask lies beside `file`, only its voxels count, and a region mostly outside it is NaN.
        That masker loads the whole run and takes several times as long as reading it. This holds a few frames.
        """
        self._require_same_space(file)
        with translate_read_errors(file, "NIfTI series"):
            image: Any = nibabel.load(file, keep_file_open=True)
            if len(image.shape) != 4:
                raise TaskonomyError(
                    f"{file} has the shape {image.shape}. Give a 4D image with a volume for each frame."
                )
            voxels, counts = self._find_voxels(file, image.shape[:3], image.affine)
            if mask_file := find_brain_mask(file):
                voxels, counts = _apply_mask(voxels, counts, _read_mask(mask_file, image))
            present = counts > 0
            starts = (counts.cumsum() - counts)[present]
            signal = np.full((image.shape[3], len(counts)), np.nan)
            for start in range(0, len(signal) * present.any(), CHUNK_FRAMES):
                chunk = image.dataobj[..., start : start + CHUNK_FRAMES]
                values = chunk.reshape(-1, chunk.shape[3], order="F").T.take(voxels, axis=1)
                sums = np.add.reduceat(values, starts, axis=1, dtype=float)
                if not np.isfinite(sums).all():
                    sums = np.add.reduceat(np.nan_to_num(values, posinf=0, neginf=0), starts, axis=1, dtype=float)
                signal[start : start + CHUNK_FRAMES, present] = sums / counts[present]
            step_seconds = _SECONDS_BY_UNIT.get(image.header.get_xyzt_units()[1], 0) * float(
                image.header.get_zooms()[3]
            )
        return Series(signal.astype(np.float32), self.names, step_seconds or None)

    @property
    def grid(self) -> tuple[tuple[int, ...], np.ndarray]:
        """Its shape and affine."""
        return self._regions.shape, self._affine

    def label_voxels(self, file: Path, shape: tuple[int, ...], affine: np.ndarray) -> np.ndarray:
        """By flat index in the grid of `file`, the voxel's region or -1."""
        self._require_same_space(file)
        voxels, counts = self._find_voxels(file, shape, affine)
        regions = np.full(math.prod(shape), -1)
        regions[voxels] = np.arange(len(counts)).repeat(counts)
        return regions

    def _find_voxels(self, file: Path, shape: tuple[int, ...], affine: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        voxels, counts = self._get_voxels(shape, tuple(map(tuple, affine)))
        covered = len(voxels) * abs(np.linalg.det(affine) / np.linalg.det(self._affine))
        if (share := covered / np.count_nonzero(self._regions)) < MIN_OVERLAP:
            raise TaskonomyError(
                f"Only {share:.0%} of the atlas {self.file} lies within {file}, so they are in different spaces. "
                "Give an atlas in the space of the series."
            )
        return voxels, counts

    def _require_same_space(self, file: Path) -> None:
        if not is_volume(file.name):
            raise TaskonomyError(f"{file} is a surface series, but {self.file} is a volume. Give a surface atlas.")
        require_same_space(self.file, file)

    def _resample(self, shape: tuple[int, ...], affine: tuple[tuple[float, ...], ...]) -> tuple[np.ndarray, np.ndarray]:
        """On that grid: the flat indices of the labelled voxels, sorted by region, and each region's voxel count."""
        regions = self._regions
        if shape != regions.shape or not np.allclose(affine, self._affine):
            image = nibabel.Nifti1Image(regions, self._affine)
            regions = np.asarray(resample_img(image, np.array(affine), shape, interpolation="nearest").dataobj)
        flat = regions.ravel(order="F").astype(int)
        voxels = np.flatnonzero(flat)
        return voxels[flat[voxels].argsort(kind="stable")], np.bincount(flat, minlength=len(self.names) + 1)[1:]


def find_brain_mask(file: Path) -> Path | None:
    """fMRIPrep's. Outside the field of view its series hold a faint copy of the edge, which only the mask reveals."""
    if not (match := re.fullmatch(r"(.+)_desc-[A-Za-z0-9]+_bold\.nii(\.gz)?", file.name)):
        return None
    stems = (match[1], re.sub(r"_(echo|part)-[A-Za-z0-9]+", "", match[1]))
    masks = (file.with_name(f"{stem}_desc-brain_mask{suffix}") for stem in stems for suffix in (".nii.gz", ".nii"))
    return next(filter(Path.exists, masks), None)


def _read_mask(file: Path, series_image: Any) -> np.ndarray:
    """By flat index in the grid of `series_image`."""
    with translate_read_errors(file, "NIfTI mask"):
        image: Any = nibabel.squeeze_image(nibabel.load(file))
        if image.shape != series_image.shape[:3] or not np.allclose(image.affine, series_image.affine, atol=1e-3):
            raise TaskonomyError(f"{file} is on another grid than its series. Copy both from one run of fMRIPrep.")
        return np.asarray(image.dataobj).ravel(order="F") > 0.5


def _apply_mask(voxels: np.ndarray, counts: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`voxels` and `counts` within `mask`. A region under `MIN_COVERAGE` keeps no voxel."""
    regions, inside = np.arange(len(counts)).repeat(counts), mask[voxels]
    inside &= (np.bincount(regions[inside], minlength=len(counts)) >= MIN_COVERAGE * counts)[regions]
    return voxels[inside], np.bincount(regions[inside], minlength=len(counts))


def _read_label_names(file: Path, keys: list[int]) -> dict[int, str]:
    """From the table with the image's name or, by BIDS inheritance, the _dseg.tsv with the most of its entities."""
    stem = re.sub(r"\.nii(\.gz)?$", "", file.name, flags=re.IGNORECASE)
    tables = [
        table_file
        for table_file in sorted(file.parent.glob("*.tsv"))
        if table_file.stem == stem
        or (table_file.stem.endswith("dseg") and set(table_file.stem.split("_")) <= set(stem.split("_")))
    ]
    if not tables:
        return {}
    table = max(tables, key=lambda candidate: len(candidate.name))
    records = read_records(table, _LABEL_HEADINGS, tuple(_LABEL_HEADINGS))
    indices = parse_numbers([(line, cells["index"]) for line, cells, _ in records], str(table), "a label's index")
    names = {
        int(index): record.cells["name"] for index, record in zip(indices, records, strict=True) if math.isfinite(index)
    }
    if missing := [key for key in keys if key not in names]:
        raise TaskonomyError(
            f"{table} has no row for the labels {format_truncated_list(missing)} of {file}. Give the table of this "
            "atlas, or remove it."
        )
    counts = Counter(map(normalize_name, names.values()))
    return {
        key: name if name and counts[normalize_name(name)] == 1 else f"{name or 'label'} {key}"
        for key, name in names.items()
    }
