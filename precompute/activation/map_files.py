"""One map from a file: NIfTI, CIFTI, GIFTI or text, as SPM, FSL and nilearn write them."""

import hashlib
import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
lazy import nibabel
lazy from nibabel import cifti2, gifti

from precompute.activation.layouts import MapLayout, NamedLayout, SurfaceLayout, VolumeLayout
from precompute.activation.text_maps import read_text_map
from precompute.datasets.files.images import is_volume, translate_read_errors
from precompute.datasets.files.surface_atlas import create_mesh_axis, is_right_hemisphere, list_hemisphere_files
from precompute.preprocessing.regions import create_numbered_names
from taskonomy_core.errors import TaskonomyError, format_truncated_list
from taskonomy_core.text import normalize_name

TEXT_SUFFIXES = (".txt", ".csv", ".tsv", ".1d")
_DENSE_AXIS = b"CIFTI_INDEX_TYPE_BRAIN_MODELS"


class Map(NamedTuple):
    layout: MapLayout
    values: np.ndarray
    """NaN where there is no estimate."""


class MapReader:
    """Files with equal headers share one layout object. It is safe to use from several threads."""

    def __init__(self) -> None:
        self._layouts: dict[Hashable, MapLayout] = {}
        self._lock = threading.Lock()

    def read(self, file: Path) -> Map:
        name = file.name.lower()
        if name.endswith(TEXT_SUFFIXES):
            names, values = read_text_map(file)
            layout = self._get_layout((names, len(values)), lambda: _create_named_layout(file, names, len(values)))
            return Map(layout, np.where(np.isfinite(values), values, np.nan).astype(np.float32))
        if not name.endswith((".nii", ".nii.gz", ".img", ".hdr", ".gii")):
            raise TaskonomyError(f"{file} is not a kind of map that can be read. Give NIfTI, CIFTI, GIFTI or text.")
        is_cifti = name.endswith(".nii") and not is_volume(name)
        read = self._read_gifti if name.endswith(".gii") else self._read_cifti if is_cifti else self._read_volume
        with translate_read_errors(file, "NIfTI, CIFTI or GIFTI"):
            layout, data = read(file)
        if data.size != layout.size:
            raise TaskonomyError(
                f"{file} holds {data.size // layout.size:,} maps. Give a file with the one estimate of that row's "
                "state."
            )
        flat = data.ravel(order="F").astype(np.float32, copy=False)
        # FSL and nilearn write 0 outside their mask, and SPM writes NaN.
        return Map(layout, np.where(np.isfinite(flat) & (flat != 0), flat, np.float32("nan")))

    def _get_layout(self, key: Hashable, create: Callable[[], MapLayout]) -> MapLayout:
        with self._lock:
            if key not in self._layouts:
                self._layouts[key] = create()
            return self._layouts[key]

    def _read_volume(self, file: Path) -> tuple[MapLayout, np.ndarray]:
        image: Any = nibabel.load(file, mmap=False)
        shape = (*image.shape, 1, 1)[:3]
        layout = self._get_layout((shape, image.affine.tobytes()), lambda: VolumeLayout(shape, image.affine))
        return layout, np.asarray(image.dataobj)

    def _read_cifti(self, file: Path) -> tuple[MapLayout, np.ndarray]:
        """Parsing the XML of a dense header takes far longer than reading the map, so each is parsed once."""

        def create_layout() -> MapLayout:
            axis: Any = cifti2.Cifti2Image.from_filename(file).header.get_axis(1)
            if isinstance(axis, cifti2.ParcelsAxis):
                return _create_named_layout(file, tuple(axis.name.tolist()), len(axis))
            return SurfaceLayout(axis)

        image = nibabel.Nifti2Image.from_filename(file, mmap=False)
        xml = b"".join(extension.content for extension in image.header.extensions)
        key = hashlib.sha256(xml[max(xml.find(_DENSE_AXIS), 0) :].rstrip(b"\0")).digest()
        return self._get_layout(key, create_layout), np.asarray(image.dataobj)

    def _read_gifti(self, file: Path) -> tuple[MapLayout, np.ndarray]:
        """Both hemispheres where the other lies beside it, else one."""
        files = list_map_files(file)
        images = [gifti.GiftiImage.from_filename(path) for path in files]
        arrays = [np.column_stack([array.data for array in image.darrays]) for image in images]
        structures = ("CortexLeft", "CortexRight") if len(files) > 1 else (_find_structure(file, images[0]),)
        meshes = tuple(zip(structures, map(len, arrays), strict=True))
        return self._get_layout(meshes, lambda: SurfaceLayout(create_mesh_axis(meshes))), np.concatenate(arrays)


def list_map_files(file: Path) -> list[Path]:
    with suppress(TaskonomyError):  # a single hemisphere
        return list_hemisphere_files(file)
    return [file]


def _find_structure(file: Path, image: Any) -> str:
    return image.meta.get("AnatomicalStructurePrimary", "CortexRight" if is_right_hemisphere(file) else "CortexLeft")


def _create_named_layout(file: Path, names: tuple[str, ...], size: int) -> NamedLayout:
    if names and (len(set(map(normalize_name, names))) < size or not all(names)):
        raise TaskonomyError(
            f"{file} has regions without a name of their own ({format_truncated_list(names, 3)}). Name each region "
            "once, and write numbers with a decimal point."
        )
    return NamedLayout(names or create_numbered_names(size), is_positional=not names)
