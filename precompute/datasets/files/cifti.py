"""Opening CIFTI-2 files, and where their columns lie."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

VOLUME = "the volume"


class Part(NamedTuple):
    """Columns that belong to one surface, or to the volume."""

    structure: str
    size: tuple[int, ...]
    """The vertices of the mesh, or the volume's dimensions."""
    indices: np.ndarray
    """Each column's vertex, or its voxel's flat index."""
    columns: np.ndarray


def iterate_parts(brain_models: Any) -> Iterator[Part]:
    """From the header's own index map: nibabel's axis object takes longer to build than the file takes to read."""
    for model in brain_models.brain_models:
        columns = model.index_offset + np.arange(model.index_count)
        if model.model_type == "CIFTI_MODEL_TYPE_SURFACE":
            vertices = np.array(model.vertex_indices[:])
            structure = model.brain_structure.removeprefix("CIFTI_STRUCTURE_")
            yield Part(structure, (model.surface_number_of_vertices,), vertices, columns)
        else:
            size = tuple(brain_models.volume.volume_dimensions)
            voxels = np.array(list(model.voxel_indices_ijk)).T
            yield Part(VOLUME, size, np.ravel_multi_index(tuple(voxels), size), columns)


def get_step_seconds(image: Any) -> float | None:
    time = image.header.get_index_map(0)
    return time.series_step * 10.0**time.series_exponent if time.series_unit == "SECOND" else None
