"""Maps in a temporary file, so that each is read and decompressed once and none stays in memory."""

import tempfile
import threading
import weakref
from pathlib import Path

import numpy as np

from precompute.activation.layouts import UNLABELLED, ImageLayout, ImageTemplate, MapLayout, NamedLayout
from precompute.activation.map_files import Map
from precompute.datasets.files.atlas import Atlas
from taskonomy_core.errors import TaskonomyError
from taskonomy_core.text import normalize_name


class MapStore:
    """A region gets a column when the first map has a value in it, so earlier rows may be shorter than later ones."""

    def __init__(self, atlas: Atlas | None) -> None:
        self.regions: list[str] = []
        self._atlas, self._atlas_layout = atlas, NamedLayout(atlas.names if atlas else ())
        self._atlas_regions: dict[MapLayout, np.ndarray] = {}
        self._columns_by_name: dict[str, int] = {}
        self._columns: dict[MapLayout, np.ndarray] = {}
        self._first: tuple[Path, MapLayout] | None = None
        self._offsets = [0]
        self._file, self._lock = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115 - closed with the store
        weakref.finalize(self, self._file.close)

    def append(self, file: Path, loaded_map: Map) -> None:
        layout, values = self._apply_atlas(file, loaded_map) if self._atlas else loaded_map
        first_file, first_layout = self._first = self._first or (file, layout)
        if layout.space != first_layout.space:
            raise TaskonomyError(
                f"{file} has {layout.description}, but {first_file} has {first_layout.description}. Bring all maps "
                "to one grid, mesh or set of regions, or give an `atlas`."
            )
        if layout not in self._columns:
            self._columns[layout] = np.full(layout.size, UNLABELLED)
        columns, present = self._columns[layout], np.flatnonzero(~np.isnan(values))
        targets = columns[present]
        if len(new := present[targets == UNLABELLED]):
            columns[new] = [
                self._add_region(name, isinstance(layout, NamedLayout)) for name in layout.name_columns(new)
            ]
            targets = columns[present]
        row = np.full(len(self.regions), np.nan, np.float32)
        row[targets] = values[present]
        self._offsets.append(self._offsets[-1] + self._file.write(row.data))

    def read_rows(self, rows: np.ndarray) -> np.ndarray:
        matrix = np.full((len(rows), len(self.regions)), np.nan, np.float32)
        with self._lock:
            for target, row in zip(matrix, rows, strict=True):
                self._file.seek(self._offsets[row])
                self._file.readinto(target[: (self._offsets[row + 1] - self._offsets[row]) // target.itemsize].data)
        return matrix

    def get_template(self) -> ImageTemplate | None:
        """For maps that were stored voxel by voxel or vertex by vertex."""
        if not (self._first and isinstance(layout := self._first[1], ImageLayout)):
            return None
        return ImageTemplate(layout, tuple(self.regions), self._columns[layout])

    def _add_region(self, name: str, is_typed: bool) -> int:
        column = self._columns_by_name.setdefault(normalize_name(name) if is_typed else name, len(self.regions))
        if column == len(self.regions):
            self.regions.append(name)
        return column

    def _apply_atlas(self, file: Path, loaded_map: Map) -> Map:
        """The mean of each region's values that are present. The atlas names a matching list of unnamed regions."""
        layout, values = loaded_map
        if isinstance(layout, NamedLayout):
            is_named_by_atlas = layout.is_positional and layout.size == self._atlas_layout.size
            return Map(self._atlas_layout, values) if is_named_by_atlas else loaded_map
        if isinstance(layout, ImageLayout) and self._atlas and layout not in self._atlas_regions:
            self._atlas_regions[layout] = layout.find_regions(self._atlas, file)
        used = (self._atlas_regions[layout] != UNLABELLED) & ~np.isnan(values)
        regions, size = self._atlas_regions[layout][used], self._atlas_layout.size
        with np.errstate(invalid="ignore"):
            means = np.bincount(regions, values[used], size) / np.bincount(regions, minlength=size)
        return Map(self._atlas_layout, means.astype(np.float32))
