"""Joining activation tables with a trained study, and saving them without mixing two datasets."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from precompute.activation.estimates import ActivationEstimates
from precompute.activation.fitting import fit_activation_study
from precompute.datasets.dataset import Dataset
from precompute.execution.checkpoints import CheckpointStore
from taskonomy_core.errors import TaskonomyError, UnavailableError, format_truncated_list
from taskonomy_core.study import Study, save_study
from taskonomy_core.study.schema import ACTIVATION_TABLES
from taskonomy_core.study.store import MANIFEST_FILE, check_study_destination, read_study


class DataShape(NamedTuple):
    """What a study records of its data, which names no subject and no file."""

    provenance: str
    subject_count: int
    region_count: int
    states: frozenset[str]


def get_data_shape(study: Study) -> DataShape:
    manifest, counts = study.manifest, (0, 0)
    if manifest.training:
        counts = manifest.training.data.participant_count, manifest.training.data.regions
    elif manifest.activation:
        counts = manifest.activation.subject_count, manifest.activation.region_count
    return DataShape(manifest.provenance, *counts, frozenset(study.state_names))


def require_same_data(directory: Path, given: DataShape, stored: DataShape) -> None:
    """The two analyses may leave out different states, so a majority must be common."""
    is_similar = 2 * len(given.states & stored.states) > min(len(given.states), len(stored.states))
    if given[:3] != stored[:3] or not is_similar:
        descriptions = [
            f"{shape.provenance} data of {shape.subject_count:,} subjects in {shape.region_count:,} regions, with the "
            f"states {format_truncated_list(sorted(shape.states), 3)}"
            for shape in (stored, given)
        ]
        raise TaskonomyError(
            f"{directory} holds a study of {descriptions[0]}, and these are {descriptions[1]}. Give the data and "
            "options that it was made with, or choose another `output_directory`."
        )


def add_activation_tables(study: Study, dataset: Dataset, show_progress: bool = False) -> Study:
    """Data that support transfers may have no retest. The study then records why it has no activation tables."""
    try:
        estimates = ActivationEstimates.from_dataset(dataset, show_progress)
        return _join_studies(study, fit_activation_study(estimates, show_progress=show_progress))
    except TaskonomyError as error:
        return replace(study, manifest=study.manifest.model_copy(update={"no_activation_reason": _get_reason(error)}))


def save_activation_study(
    estimates: ActivationEstimates, output_directory: Path, title: str | None = None, show_progress: bool = False
) -> Study:
    """Write a study of `estimates`, or add its tables to the study of the same data in `output_directory`."""
    checkpoints = CheckpointStore(output_directory)
    directory = checkpoints.study_directory
    check_study_destination(directory)
    study = fit_activation_study(estimates, title, show_progress)
    with checkpoints.lock() if checkpoints.directory.exists() else nullcontext():
        if (directory / MANIFEST_FILE).exists():
            existing, shape = read_study(directory), get_data_shape(study)
            if existing.has_transfers:  # windows need no retest, so they may come from more subjects
                shape = shape._replace(subject_count=estimates.labels["subject"].nunique())
            require_same_data(directory, shape, get_data_shape(existing))
            if damaged := [reason for name, reason in existing.damaged.items() if name not in ACTIVATION_TABLES]:
                raise TaskonomyError(f"{directory}: {damaged[0]}")
            study = _join_studies(existing, study) if existing.has_transfers else study
            study = replace(
                study, manifest=study.manifest.model_copy(update={"title": title or existing.manifest.title})
            )
        save_study(study, directory)
    return study


def _join_studies(trained: Study, activation: Study) -> Study:
    update = {
        "activation": activation.manifest.activation,
        "no_activation_reason": "",
        "versions": activation.manifest.versions | trained.manifest.versions,
    }
    manifest = trained.manifest.model_copy(update=update)
    return replace(trained, manifest=manifest, extras=trained.extras | activation.extras, damaged={})


def _get_reason(error: TaskonomyError) -> str:
    """Other messages may name a file or a subject, which must not enter a study."""
    if isinstance(error, UnavailableError):
        return str(error)
    return "Its data were refused; taskonomy inspect with `maps_only` gives the cause."
