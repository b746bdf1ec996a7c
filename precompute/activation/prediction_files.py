"""Predicted maps on disk, written one subject at a time."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from precompute.activation.layouts import UNLABELLED, ImageTemplate
from precompute.activation.matching import match_regions
from precompute.activation.prediction import Predictor
from taskonomy_core.errors import TaskonomyError
from taskonomy_core.reporting.spreadsheet import format_cell, to_csv

TEXT = pa.dictionary(pa.int32(), pa.string())
SCHEMA = pa.schema({"subject": TEXT, "state": TEXT, "region": TEXT, "activation": pa.float32()})


class OutputPaths(NamedTuple):
    table: Path
    summary: Path
    images: Path

    @classmethod
    def from_table(cls, table: Path) -> OutputPaths:
        return cls(table, table.with_name(f"{table.stem}-summary.csv"), table.with_name(f"{table.stem}-images"))


def check_prediction_destination(paths: OutputPaths) -> None:
    """Refuse to replace anything but an earlier prediction."""
    if paths.table.suffix.lower() not in (".parquet", ".csv"):
        raise TaskonomyError(f"`output_directory` is {paths.table}. Give a file name that ends in .parquet or .csv.")
    is_own = {
        paths.table: lambda: _read_columns(paths.table) == SCHEMA.names,
        paths.summary: lambda: "expected_recovery" in _read_columns(paths.summary),
        paths.images: lambda: paths.summary.exists() and all(map(_is_subject_image, paths.images.iterdir())),
    }
    for path, check in is_own.items():
        if path.exists() and not check():
            raise TaskonomyError(f"{path} exists and is not an earlier prediction. Choose another `output_directory`.")


def write_predictions(predictor: Predictor, paths: OutputPaths, template: ImageTemplate | None) -> pd.DataFrame:
    """Nothing is replaced until all is written. Returns the summary."""
    image_columns = None if template is None else _find_image_columns(predictor, template)
    is_csv = paths.table.suffix.lower() == ".csv"

    def create_dictionary(texts: list[str]) -> pa.Array:
        return pa.array(map(format_cell, texts) if is_csv else texts, pa.string())

    map_count, region_count, summaries = len(predictor.names), len(predictor.regions), []
    names = [
        pa.DictionaryArray.from_arrays(indices.ravel(), create_dictionary(texts))
        for indices, texts in zip(
            np.indices((map_count, region_count), np.int32), (predictor.names, predictor.regions), strict=True
        )
    ]
    with _stage_files(paths) as staged:
        # Without the Arrow schema, readers get plain text from Parquet's dictionary pages.
        with (
            pyarrow.csv.CSVWriter(staged.table, SCHEMA)
            if is_csv
            else pq.ParquetWriter(staged.table, SCHEMA, store_schema=False, use_dictionary=SCHEMA.names[:3]) as writer
        ):
            for prediction in map(predictor.predict, predictor.subjects):
                values = pa.array(prediction.predicted.ravel(), from_pandas=True)
                subjects = pa.DictionaryArray.from_arrays(
                    np.zeros(len(values), np.int32), create_dictionary([prediction.subject])
                )
                writer.write_table(pa.table([subjects, *names, values], schema=SCHEMA))
                summaries.append(prediction.summary)
                if template and image_columns is not None:
                    image_values = np.pad(prediction.predicted, ((0, 0), (0, 1)), constant_values=np.nan)[
                        :, image_columns
                    ]
                    name = f"sub-{quote(prediction.subject.removeprefix('sub-'), safe='')}{template.layout.suffix}"
                    staged.images.mkdir(exist_ok=True)
                    template.layout.create_image(image_values, predictor.names).to_filename(staged.images / name)
        summary = pd.concat(summaries, ignore_index=True).assign(recalibrated=predictor.calibration.is_recalibrated)
        staged.summary.write_bytes(to_csv(predictor.study, summary))
    return summary


def _find_image_columns(predictor: Predictor, template: ImageTemplate) -> np.ndarray:
    """For each column of an image, its region of the study or -1."""
    template_regions = match_regions(template.regions, predictor.regions, "`atlas`")
    study_regions = np.full(len(template.regions) + 1, UNLABELLED)
    study_regions[template_regions[template_regions >= 0]] = np.flatnonzero(template_regions >= 0)
    return study_regions[template.column_regions]


@contextmanager
def _stage_files(paths: OutputPaths) -> Iterator[OutputPaths]:
    paths.table.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".predict-", dir=paths.table.parent) as directory:
        yield (staged := OutputPaths.from_table(Path(directory, paths.table.name)))
        if paths.images.exists():  # they would belong to the earlier prediction
            shutil.rmtree(paths.images)
        for source, destination in zip(staged, paths, strict=True):
            if source.exists():
                source.replace(destination)


def _read_columns(file: Path) -> list[str]:
    try:
        return (
            pq.read_schema(file).names
            if file.suffix.lower() == ".parquet"
            else pd.read_csv(file, nrows=0).columns.tolist()
        )
    except ValueError, OSError:
        return []


def _is_subject_image(file: Path) -> bool:
    return file.name.startswith("sub-") and file.name.endswith((".nii.gz", ".dscalar.nii"))
