"""CIFTI-2 and GIFTI label files, and averaging surface series by their regions."""

import hashlib
import math
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
lazy from nibabel import cifti2, gifti
lazy from scipy import sparse

from precompute.datasets.dataset import Series
from precompute.datasets.files.cifti import Part, get_step_seconds, iterate_parts
from precompute.datasets.files.images import get_entity, is_volume, translate_read_errors
from precompute.datasets.files.spaces import parse_space, require_same_space
from taskonomy_core.errors import TaskonomyError, format_truncated_list

_PIXDIM_BYTES = slice(104, 168)
_UNLABELLED = -1
_HEMISPHERES = ("CORTEX_LEFT", "CORTEX_RIGHT")
_VERTICES_BY_SPACE = {"fsaverage4": 2562, "fsaverage5": 10242, "fsaverage6": 40962, "fsaverage": 163842, "fsLR": 32492}
# The left and right spellings of a hemisphere in a file name.
_HEMISPHERE_NAMES = (("hemi-L", "hemi-R"), (".L.", ".R."), ("lh.", "rh."), ("_left", "_right"))


@dataclass(frozen=True)
class SurfaceAtlas:
    file: Path
    checksum: str
    names: tuple[str, ...]
    """In key order, the order of series parcellated with it. Keys that label nothing have no region."""
    regions: dict[str, tuple[tuple[int, ...], np.ndarray]]
    """By structure: its size, and the region of each of its vertices or voxels."""

    def select_variants(self, names: list[str]) -> list[str]:
        """Those of the dense variants `names` that can be on this atlas's mesh."""
        sizes = {size[0] for size, _ in self.regions.values() if len(size) == 1}
        is_gifti = self.file.suffix.lower() == ".gii"
        candidates = [name for name in names if name.endswith(".gii") or not is_volume(name)]
        if not candidates:
            raise TaskonomyError(
                f"{self.file} is a surface atlas, but the series are volumes ({format_truncated_list(names)}). Give a "
                "NIfTI label image as `atlas`.",
                [{"atlas": None}],
            )
        atlas_space = parse_space(self.file.name)
        spaces = format_truncated_list(sorted({str(parse_space(name)) for name in candidates}))
        if not (candidates := [name for name in candidates if atlas_space.is_compatible(parse_space(name))]):
            raise TaskonomyError(
                f"The atlas {self.file} is in the space {atlas_space}, and the series are in {spaces}, whose vertices "
                "differ. Give an atlas in the space of the series.",
                [{"atlas": None}],
            )
        known = [name for name in candidates if _VERTICES_BY_SPACE.get(get_entity(name, "space")) in sizes]
        return known or [name for name in candidates if name.endswith(".gii") == is_gifti] or candidates

    def parcellate(self, file: Path) -> Series:
        if is_volume(file.name):
            raise TaskonomyError(f"{file} is a volume, but {self.file} is a surface atlas. Give a NIfTI label image.")
        if file.suffix.lower() == ".gii":
            values, layout = _read_gifti_pair(file, "GIFTI series")
            is_unnamed_cifti = self.file.suffix.lower() != ".gii" and not parse_space(self.file.name).template
            is_fsaverage = parse_space(file.name).template == "fsaverage"
            if is_unnamed_cifti and is_fsaverage and layout[0].size == (_VERTICES_BY_SPACE["fsaverage"],):
                raise TaskonomyError(
                    f"{file} is on fsaverage, and the atlas {self.file} names no space. fsLR has a mesh of the same "
                    "size with other vertices. If the atlas is on fsaverage, add space-fsaverage to its file name."
                )
            return Series(self._average(values, layout, file), self.names)
        with translate_read_errors(file, "CIFTI series"):
            image = cifti2.Cifti2Image.from_filename(file)
            signal = self._average(np.asarray(image.dataobj), iterate_parts(image.header.get_index_map(1)), file)
            return Series(signal, self.names, get_step_seconds(image))

    def create_axis(self) -> Any:
        """The columns of a CIFTI image that holds every region."""
        if self.file.suffix.lower() != ".gii":
            return _load_cifti_labels(self.file).header.get_axis(1)
        return create_mesh_axis((structure, size[0]) for structure, (size, _) in self.regions.items())

    def label_columns(self, layout: Iterable[Part], column_count: int, series_file: Path) -> np.ndarray:
        """Each column's region or -1, matched by structure and vertex."""
        require_same_space(self.file, series_file)
        region_of_column = np.full(column_count, _UNLABELLED)
        for part in layout:
            if part.structure in self.regions:
                size, region_of_index = self.regions[part.structure]
                if size != part.size:
                    raise TaskonomyError(
                        f"{series_file} and {self.file} are on different meshes: {part.structure} has "
                        f"{_describe_size(part.size)} in the series and {_describe_size(size)} in the atlas. "
                        "Give an atlas on the series' mesh."
                    )
                region_of_column[part.columns] = region_of_index[part.indices]
        if (region_of_column == _UNLABELLED).all():
            raise TaskonomyError(f"{self.file} labels none of the columns of {series_file}. Give its own atlas.")
        return region_of_column

    def _average(self, dense: np.ndarray, layout: Iterable[Part], series_file: Path) -> np.ndarray:
        """(frames, columns) to (frames, regions). NaN for a region without any column."""
        region_of_column = self.label_columns(layout, dense.shape[1], series_file)
        columns = np.flatnonzero(region_of_column != _UNLABELLED)
        regions = region_of_column[columns]
        shape = (len(self.names), dense.shape[1])
        members = sparse.csr_array((np.ones(len(columns), np.float32), (regions, columns)), shape=shape)
        # On disk a column's frames lie together, so this is one pass over the file.
        with np.errstate(invalid="ignore"):
            return ((members @ dense.T).T / np.bincount(regions, minlength=len(self.names))).astype(np.float32)


def create_mesh_axis(meshes: Iterable[tuple[str, int]]) -> Any:
    """A CIFTI axis of every vertex, from each surface's structure and vertex count."""
    first, *others = (cifti2.BrainModelAxis.from_surface(np.arange(count), count, name) for name, count in meshes)
    return sum(others, first)


def _load_cifti_labels(file: Path) -> Any:
    content = bytearray(file.read_bytes())
    # The official Glasser file has an all-zero pixdim, which nibabel 5.5 refuses. CIFTI never uses the field.
    content[_PIXDIM_BYTES] = struct.pack("<8d", *[1.0] * 8)
    return cifti2.Cifti2Image.from_bytes(bytes(content))


def read_cifti_atlas(file: Path) -> SurfaceAtlas:
    """Its first map."""
    with translate_read_errors(file, "CIFTI label (.dlabel.nii)"):
        image = _load_cifti_labels(file)
        names = {key: name for key, (name, _) in image.header.get_axis(0).label[0].items()}
        keys = np.asarray(image.dataobj)[0].round().astype(int)
        return _create_atlas(file, keys, names, list(iterate_parts(image.header.get_index_map(1))))


def read_gifti_atlas(file: Path) -> SurfaceAtlas:
    """Both hemispheres. They may reuse keys and names, so a region is a hemisphere and a key."""
    values, layout = _read_gifti_pair(file, "GIFTI label")
    keys = values[0].round().astype(int).clip(0)
    names: dict[int, str] = {}
    for side, part, hemisphere_file in zip("LR", layout, list_hemisphere_files(file), strict=True):
        labels = gifti.GiftiImage.from_filename(hemisphere_file).labeltable.get_labels_as_dict()
        offset, hemisphere_keys = max(names, default=0), keys[part.columns]
        names |= {
            offset + key: f"{side} {labels.get(key) or key}"
            for key in np.unique(hemisphere_keys[hemisphere_keys > 0]).tolist()
        }
        keys[part.columns] = np.where(hemisphere_keys > 0, hemisphere_keys + offset, 0)
    return _create_atlas(file, keys, names, layout)


def list_hemisphere_files(file: Path) -> list[Path]:
    """The left and right files of a GIFTI pair, given either; any other file alone."""
    if file.suffix.lower() != ".gii":
        return [file]
    for left, right in _HEMISPHERE_NAMES:
        pair = [file.with_name(file.name.replace(*names)) for names in ((right, left), (left, right))]
        if pair[0] != pair[1] and all(map(Path.exists, pair)):
            return pair
    raise TaskonomyError(f"{file} has no other hemisphere beside it. Name the two files alike, with hemi-L and hemi-R.")


def is_right_hemisphere(file: Path) -> bool:
    return any(right in file.name for _, right in _HEMISPHERE_NAMES)


def _read_gifti_pair(file: Path, kind: str) -> tuple[np.ndarray, list[Part]]:
    """(frames, vertices of both hemispheres), and where each hemisphere lies."""
    arrays: list[np.ndarray] = []
    layout = []
    with translate_read_errors(file, kind):
        for structure, hemisphere_file in zip(_HEMISPHERES, list_hemisphere_files(file), strict=True):
            values = np.column_stack([array.data for array in gifti.GiftiImage.from_filename(hemisphere_file).darrays])
            vertices = np.arange(len(values))
            layout.append(Part(structure, (len(values),), vertices, vertices + sum(map(len, arrays))))
            arrays.append(values)
        return np.concatenate(arrays).T, layout


def _create_atlas(file: Path, keys: np.ndarray, names: dict[int, str], layout: list[Part]) -> SurfaceAtlas:
    used = np.setdiff1d(keys, [0])
    region_of_column = np.where(keys == 0, _UNLABELLED, np.searchsorted(used, keys))
    regions: dict[str, tuple[tuple[int, ...], np.ndarray]] = {}
    for part in layout:
        if keys[part.columns].any():
            _, region_of_index = regions.setdefault(
                part.structure, (part.size, np.full(math.prod(part.size), _UNLABELLED))
            )
            region_of_index[part.indices] = region_of_column[part.columns]
    used_names = tuple(names[key] for key in used.tolist())
    digest = hashlib.sha256(repr((used_names, list(regions))).encode())
    for _, region_of_index in regions.values():
        digest.update(region_of_index.data)
    return SurfaceAtlas(file, digest.hexdigest(), used_names, regions)


def _describe_size(size: tuple[int, ...]) -> str:
    return f"{size[0]} vertices" if len(size) == 1 else f"{' × '.join(map(str, size))} voxels"
