"""A study on disk: a directory of Parquet tables and a manifest."""

import json
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import TypeAdapter, ValidationError

from taskonomy_core.errors import TaskonomyError, format_validation_error
from taskonomy_core.study.checksums import CHECKED_FIELDS, compute_checksum, compute_manifest_checksum
from taskonomy_core.study.consistency import check_manifest, check_table, list_expected_tables
from taskonomy_core.study.manifest import FORMAT_VERSION, Manifest
from taskonomy_core.study.migration import migrate_manifest
from taskonomy_core.study.model import Study
from taskonomy_core.study.schema import ACTIVATION_TABLES, COLUMNS, REQUIRED_TABLES, conform_table, create_empty_table

MANIFEST_FILE = "manifest.json"
_ADVICE = "Restore it from a copy, or run the same taskonomy precompute command again."
_ACTIVATION_ADVICE = "Restore it from a copy, or run the same taskonomy precompute command with `maps_only`."
_MANIFEST_ADVICE = "Restore it from a copy, or rename the study's directory and run taskonomy precompute again."

Checksums = dict[str, str]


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
    return _read_manifest_file(directory)[0]


def _read_manifest_file(directory: Path) -> tuple[Manifest, Checksums]:
    """Formats 1 to 3 have no checksums."""
    file = directory / MANIFEST_FILE
    if not file.is_file():
        raise TaskonomyError(
            f"{directory} is not a study: it has no {MANIFEST_FILE}. "
            "Give a directory that taskonomy precompute wrote, or a table of transfer distances."
        )
    try:
        content = json.loads(text := file.read_bytes())
    except ValueError as error:
        raise TaskonomyError(f"{file} is not valid JSON ({error}). {_MANIFEST_ADVICE}") from error
    version = content.get("format_version") if isinstance(content, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise TaskonomyError(
            f"{file} has format version {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade Cognitive Taskonomy to open it."
        )
    if version not in range(1, FORMAT_VERSION + 1):
        raise TaskonomyError(
            f"{file} has format_version {version!r} where 1 to {FORMAT_VERSION} belongs. {_MANIFEST_ADVICE}"
        )
    try:
        checksums = TypeAdapter(Checksums).validate_python(content.pop("checksums", {}))
        manifest = Manifest.model_validate(migrate_manifest(content))
        check_manifest(manifest)
    except (KeyError, TypeError) as error:
        raise TaskonomyError(f"{file} is damaged ({error!r}). {_MANIFEST_ADVICE}") from error
    except ValidationError as error:
        raise TaskonomyError(f"{file} is damaged ({format_validation_error(error)}). {_MANIFEST_ADVICE}") from error
    except ValueError as error:
        raise TaskonomyError(f"{file} is damaged: {error}. {_MANIFEST_ADVICE}") from error
    if checksums and checksums.get(MANIFEST_FILE) != compute_manifest_checksum(text):
        raise TaskonomyError(
            f"{file} no longer describes its tables: one of its fields {', '.join(CHECKED_FIELDS)} was changed after "
            f"the study was saved. {_MANIFEST_ADVICE}"
        )
    return manifest, checksums


def _read_directory(directory: Path) -> Study:
    manifest, checksums = _read_manifest_file(directory)
    has_distances = manifest.training or not manifest.activation
    expected = {"states", *(["distances"] if has_distances else []), *list_expected_tables(manifest)}
    # Example signals may be deleted before a study is shared.
    expected |= {Path(file_name).stem for file_name in checksums} - {"examples"}
    tables: dict[str, pd.DataFrame] = {}
    damaged: dict[str, str] = {}
    for name in COLUMNS:
        file = directory / f"{name}.parquet"
        problem = "is missing" if name in expected else ""
        if file.exists():
            try:
                table = _read_table(file, checksums)
                if not checksums:
                    check_table(name, table, manifest, tables)
                tables[name], problem = table, ""
            except (ValueError, OSError, pa.ArrowException) as error:
                problem = f"is damaged: {error}"
        if problem and name in REQUIRED_TABLES:
            raise TaskonomyError(f"{file} {problem}. {_ADVICE}")
        if problem:
            # No path here: this reason is printed in reports that get shared.
            damaged[name] = f"{file.name} {problem}. {_ACTIVATION_ADVICE if name in ACTIVATION_TABLES else _ADVICE}"
    distances = tables.pop("distances") if "distances" in tables else create_empty_table("distances")
    return Study(manifest, tables.pop("states"), distances, tables, damaged)


def _read_table(file: Path, checksums: Checksums) -> pd.DataFrame:
    content = file.read_bytes()
    if checksums and file.name not in checksums:
        raise ValueError(f"{MANIFEST_FILE} does not list it, so it comes from another study")
    if checksums and checksums[file.name] != compute_checksum(content):
        raise ValueError(f"its checksum is not that in {MANIFEST_FILE}, so it was changed or comes from another study")
    with pq.ParquetFile(pa.BufferReader(content)) as parquet:
        return conform_table(file.stem, parquet.read()).to_pandas()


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
    tables = {"states": study.states, **({"distances": study.distances} if study.has_transfers else {}), **study.extras}
    text = study.manifest.model_dump_json()
    checksums = {MANIFEST_FILE: compute_manifest_checksum(text)}
    for name, table in tables.items():
        file = directory / f"{name}.parquet"
        try:
            arrow = conform_table(name, pa.Table.from_pandas(table, preserve_index=False))
            check_table(name, table, study.manifest, tables)
        except ValueError as error:
            raise TaskonomyError(f"The study cannot be saved with this table of {name}: {error}.") from error
        pq.write_table(arrow, file, compression="zstd", use_dictionary=False)  # a dictionary enlarges floats
        checksums[file.name] = compute_checksum(file.read_bytes())
    content = json.dumps(json.loads(text) | {"checksums": checksums}, indent=2, ensure_ascii=False)
    (directory / MANIFEST_FILE).write_text(content + "\n", encoding="utf-8")
