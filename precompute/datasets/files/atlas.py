"""An atlas of any kind."""

from pathlib import Path

from precompute.datasets.files.images import is_volume
from precompute.datasets.files.surface_atlas import SurfaceAtlas, read_cifti_atlas, read_gifti_atlas
from precompute.datasets.files.volume_atlas import VolumeAtlas

Atlas = SurfaceAtlas | VolumeAtlas


def read_atlas(file: Path) -> Atlas:
    if is_volume(file.name):
        return VolumeAtlas(file)
    return read_gifti_atlas(file) if file.suffix.lower() == ".gii" else read_cifti_atlas(file)
