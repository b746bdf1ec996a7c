"""A study on disk: a directory of Parquet tables and a manifest."""

import json
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import ValidationError

from taskonomy_core.errors import TaskonomyError, format_validation_error
from taskonomy_core.study.manifest import FORMAT_VERSION, Manifest
from taskonomy_core.study.migration import migrate_manifest
from taskonomy_core.study.model import Study
from taskonomy_core.study.schema import COLUMNS, REQUIRED_TABLES, check_rows, conform_table, create_empty_table

MANIFEST_FILE = "manifest.json"
_ADVICE = "Restore it from a copy, or run the same taskonomy precompute command again."


def read_study(path: Path) -> Study:
    # A study replaced while we read would mix old and new tables, so then we read again.
    while True:
        stamp = get_modification_stamp(path)
        try:
            study = _read_directory(path)
        except TaskonomyError:
            if get_modification_stamp(path) == stamp:
                raise
        else:
            if get_modification_stamp(path) == stamp:
                return study


def get_modification_stamp(path: Path) -> tuple[tuple[str, int, int], ...]:
    """A value that changes whenever the study or table at `path` does."""
    files = [path, path / MANIFEST_FILE, *(path / f"{name}.parquet" for name in COLUMNS)]
    return tuple((file.name, file.stat().st_mtime_ns, file.stat().st_size) for file in files if file.is_file())


def read_manifest(directory: Path) -> Manifest:
    file = directory / MANIFEST_FILE
    if not file.is_file():
        raise TaskonomyError(
            f"{directory} is not a study: it has no {MANIFEST_FILE}. "
            "Give a directory that taskonomy precompute wrote, or a table of transfer distances."
        )
    try:
        content = json.loads(file.read_bytes())
    except ValueError as error:
        raise TaskonomyError(f"{file} is not valid JSON ({error}). {_ADVICE}") from error
    version = content.get("format_version") if isinstance(content, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise TaskonomyError(
            f"{file} has format version {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade Cognitive Taskonomy to open it."
        )
    if version not in range(1, FORMAT_VERSION + 1):
        raise TaskonomyError(f"{file} has format_version {version!r} where 1 to {FORMAT_VERSION} belongs. {_ADVICE}")
    try:
        return Manifest.model_validate(migrate_manifest(content))
    except (KeyError, TypeError) as error:
        raise TaskonomyError(f"{file} is damaged ({error!r}). {_ADVICE}") from error
    except ValidationError as error:
        raise TaskonomyError(f"{file} is damaged ({format_validation_error(error)}). {_ADVICE}") from error


def _read_directory(directory: Path) -> Study:
    manifest = read_manifest(directory)
    tables: dict[str, pd.DataFrame] = {}
    damaged: dict[str, str] = {}
    for name in COLUMNS:
        file = directory / f"{name}.parquet"
        if not file.exists():
            if name == "distances" and manifest.activation and not manifest.training:
                tables[name] = create_empty_table(name)
            elif name in REQUIRED_TABLES:
                raise TaskonomyError(f"{file} is missing. {_ADVICE}")
            continue
        try:
            with pq.ParquetFile(file) as parquet:
                table = conform_table(name, parquet.read()).to_pandas()
            check_rows(name, table, tables.get("states", table))
        except (ValueError, OSError, pa.ArrowException) as error:
            if name in REQUIRED_TABLES:
                raise TaskonomyError(f"{file} is damaged: {error}. {_ADVICE}") from error
            # No path here: this reason is printed in reports that get shared.
            damaged[name] = f"{file.name} is damaged: {error}. {_ADVICE}"
        else:
            tables[name] = table
    return Study(manifest, tables.pop("states"), tables.pop("distances"), tables, damaged)


def save_study(study: Study, directory: str | Path) -> None:
    """Write a study atomically. Other files in its directory stay.

    Parameters
    ----------
    study : Study
    directory : path
        A new or empty directory, or one that holds a study.
    """
    directory = Path(directory).resolve()
    check_study_destination(directory)
    directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{directory.name}-", dir=directory.parent) as temporary_directory:
        new, old = Path(temporary_directory, "new"), Path(temporary_directory, "old")
        if directory.exists():
            shutil.copytree(directory, new, symlinks=True)
        new.mkdir(exist_ok=True)
        _write_files(study, new)
        try:
            if directory.exists():
                directory.rename(old)
            new.rename(directory)
        finally:
            if old.exists() and not directory.exists():
                old.rename(directory)


def check_study_destination(directory: Path) -> None:
    """Refuse a path that holds something other than a study."""
    if directory.is_file() or (directory.is_dir() and any(directory.iterdir()) and not _is_study(directory)):
        raise TaskonomyError(f"{directory} exists and is not a study. Choose a new or empty directory.")


def _is_study(directory: Path) -> bool:
    """Other programs write files named manifest.json too."""
    with suppress(OSError, ValueError):
        content = json.loads((directory / MANIFEST_FILE).read_bytes())
        return isinstance(content, dict) and content.keys() >= {"format_version", "provenance", "title"}
    return False


def _write_files(study: Study, directory: Path) -> None:
    for name in COLUMNS:
        (directory / f"{name}.parquet").unlink(missing_ok=True)
    distances = {"distances": study.distances} if study.has_transfers else {}
    for name, table in {"states": study.states, **distances, **study.extras}.items():
        check_rows(name, table, study.states)
        arrow = conform_table(name, pa.Table.from_pandas(table, preserve_index=False))
        pq.write_table(arrow, directory / f"{name}.parquet", compression="zstd")
    (directory / MANIFEST_FILE).write_text(study.manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")
