"""The space of an image by its file name, and whether an atlas fits it."""

import re
from pathlib import Path
from typing import NamedTuple

from precompute.datasets.files.images import get_entity, is_volume
from taskonomy_core.errors import TaskonomyError

# How files outside BIDS name their template.
_VOLUME_PATTERNS = {"MNI152NLin6Asym": "FSLMNI152"}
_SURFACE_PATTERNS = {"fsLR": "fs_?LR", "fsaverage": "fsavg|fsaverage(?!_?sym)"}


class Space(NamedTuple):
    """Each part is empty where the name does not give it."""

    template: str
    cohort: str

    def __str__(self) -> str:
        return f"{self.template} (cohort {self.cohort})".lstrip() if self.cohort else self.template

    def is_compatible(self, other: Space) -> bool:
        return all(not (a and b) or a.casefold() == b.casefold() for a, b in zip(self, other, strict=True))


def parse_space(name: str) -> Space:
    """fsaverage's resolutions are one template: their meshes differ in size, which is checked on reading."""
    template, _, cohort = get_entity(name, "space", "tpl").partition("+")
    file_name = name.rpartition("/")[2]
    patterns = _VOLUME_PATTERNS if is_volume(name) else _SURFACE_PATTERNS
    named = [key for key, pattern in patterns.items() if re.search(pattern, template or file_name, re.IGNORECASE)]
    return Space(named[0] if len(named) == 1 else template, (cohort or get_entity(name, "cohort")).lstrip("0"))


def require_same_space(atlas_file: Path, file: Path) -> None:
    if not (expected := parse_space(atlas_file.name)).is_compatible(actual := parse_space(file.name)):
        raise TaskonomyError(
            f"{file} is in the space {actual}, but the atlas {atlas_file} is in {expected}. Give a matching atlas."
        )
    atlas_subject, series_subject = get_entity(atlas_file.name, "sub"), get_entity(file.name, "sub")
    if atlas_subject and series_subject and atlas_subject.casefold() != series_subject.casefold():
        raise TaskonomyError(
            f"{file} is of sub-{series_subject}, but the atlas {atlas_file} is of sub-{atlas_subject}. Give a matching "
            "atlas.",
            [{"subjects": (atlas_subject,)}],
        )
