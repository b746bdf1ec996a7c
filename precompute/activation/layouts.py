"""Where the values of a map lie: on a voxel grid, on surfaces, or in named regions."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
lazy import nibabel
lazy from nibabel import cifti2

from precompute.datasets.files.atlas import Atlas
from precompute.datasets.files.cifti import iterate_parts
from precompute.datasets.files.volume_atlas import VolumeAtlas
from taskonomy_core.errors import TaskonomyError

UNLABELLED = -1


class MapLayout(ABC):
    size: int
    space: Hashable
    """Maps can be compared value by value only where this is equal."""
    description: str

    @abstractmethod
    def name_columns(self, columns: np.ndarray) -> list[str]:
        """Names by which regions are matched between files, and between a study and new data."""


class NamedLayout(MapLayout):
    def __init__(self, names: tuple[str, ...], is_positional: bool = False) -> None:
        self.names, self.size, self.is_positional = names, len(names), is_positional
        self.space = len(names) if is_positional else "named"
        self.description = f"{len(names):,} {'unnamed' if is_positional else 'named'} regions"

    def name_columns(self, columns: np.ndarray) -> list[str]:
        return [self.names[column] for column in columns]


class ImageLayout(MapLayout):
    suffix: str

    @abstractmethod
    def find_regions(self, atlas: Atlas, file: Path) -> np.ndarray:
        """Each column's region of `atlas`, or `UNLABELLED`. `file` has this layout."""

    @abstractmethod
    def create_image(self, values: np.ndarray, names: Sequence[str]) -> Any:
        """From (maps, columns)."""


class VolumeLayout(ImageLayout):
    """Columns are voxels in Fortran order, as on disk."""

    suffix = ".nii.gz"

    def __init__(self, shape: tuple[int, ...], affine: np.ndarray) -> None:
        self.shape, self.affine, self.size = shape, affine, int(np.prod(shape))
        self.space = (shape, (affine.round(2) + 0.0).tobytes())
        origin = ", ".join(f"{value:g}" for value in affine[:3, 3])
        self.description = f"{' × '.join(map(str, shape))} voxels from ({origin}) mm"

    def name_columns(self, columns: np.ndarray) -> list[str]:
        return _name_voxels(np.transpose(np.unravel_index(columns, self.shape, order="F")), self.affine)

    def find_regions(self, atlas: Atlas, file: Path) -> np.ndarray:
        if not isinstance(atlas, VolumeAtlas):
            raise TaskonomyError(f"{file} is a volume, but {atlas.file} is a surface atlas. Give a NIfTI label image.")
        return atlas.label_voxels(file, self.shape, self.affine)

    def create_image(self, values: np.ndarray, names: Sequence[str]) -> Any:
        return nibabel.Nifti1Image(values.T.reshape(*self.shape, len(values), order="F"), self.affine)


class SurfaceLayout(ImageLayout):
    """The columns of a CIFTI file, or of GIFTI hemispheres."""

    suffix = ".dscalar.nii"

    def __init__(self, axis: Any) -> None:
        self.axis, self.size = axis, len(axis)
        self.space = tuple(sorted(axis.nvertices.items()))
        meshes = (f"{count:,} vertices of {_shorten_structure(name)}" for name, count in self.space)
        self.description = " and ".join(meshes) or "CIFTI voxels"

    def name_columns(self, columns: np.ndarray) -> list[str]:
        axis = self.axis
        names = np.empty(len(columns), object)
        on_surface = axis.surface_mask[columns]
        prefixes = {name: f"{_shorten_structure(name)}/{count}" for name, count in axis.nvertices.items()}
        vertices = zip(axis.name[columns[on_surface]].tolist(), axis.vertex[columns[on_surface]].tolist(), strict=True)
        names[on_surface] = [f"{prefixes[structure]} {vertex}" for structure, vertex in vertices]
        if not on_surface.all():
            names[~on_surface] = _name_voxels(axis.voxel[columns[~on_surface]], axis.affine)
        return names.tolist()

    def find_regions(self, atlas: Atlas, file: Path) -> np.ndarray:
        if isinstance(atlas, VolumeAtlas):
            raise TaskonomyError(f"{file} is a surface map, but {atlas.file} is a volume. Give a surface atlas.")
        return atlas.label_columns(iterate_parts(self.axis.to_mapping(1)), self.size, file)

    def create_image(self, values: np.ndarray, names: Sequence[str]) -> Any:
        image = cifti2.Cifti2Image(values, (cifti2.ScalarAxis(list(names)), self.axis))
        image.nifti_header.set_intent("ConnDenseScalar")
        return image


class ImageTemplate(NamedTuple):
    """How maps over some regions become images."""

    layout: ImageLayout
    regions: tuple[str, ...]
    column_regions: np.ndarray
    """For each column of `layout`, its index in `regions` or `UNLABELLED`."""


def create_atlas_template(atlas: Atlas) -> ImageTemplate:
    layout = VolumeLayout(*atlas.grid) if isinstance(atlas, VolumeAtlas) else SurfaceLayout(atlas.create_axis())
    return ImageTemplate(layout, atlas.names, layout.find_regions(atlas, atlas.file))


def _name_voxels(indices: np.ndarray, affine: np.ndarray) -> list[str]:
    """By their coordinates in millimetres, which do not depend on the order of the axes on disk."""
    coordinates = nibabel.affines.apply_affine(affine, indices).round(2) + 0.0
    return [f"voxel {x:g} {y:g} {z:g}" for x, y, z in coordinates.tolist()]


def _shorten_structure(name: str) -> str:
    return name.removeprefix("CIFTI_STRUCTURE_")
