"""From estimates to a study's activation tables. Each pass holds one subject per thread, and keeps only sums."""

import hashlib
from contextlib import suppress
from importlib.metadata import version

import numpy as np
import pandas as pd

from precompute.activation.covariances import compute_block_covariances, fit_covariances, sum_products, weight_subject
from precompute.activation.estimates import ActivationEstimates
from precompute.activation.group_maps import CHANNELS, GroupMaps, MapMoments, RunningMoments, append_run_mean
from precompute.activation.selection import RetestSelection, select_retests
from precompute.datasets import hcp
from precompute.preprocessing.threads import map_in_threads
from taskonomy_core.errors import TaskonomyError
from taskonomy_core.planning.contrasts import parse_contrasts
from taskonomy_core.planning.covariances import FOLD_COUNT, CrossValidation
from taskonomy_core.study import Manifest, Study
from taskonomy_core.study.manifest import ActivationSummary
from taskonomy_core.study.schema import create_empty_table

RECORDED_PACKAGES = ("cognitive-taskonomy", "nilearn", "numpy", "scipy")
MIN_DUPLICATE_VALUES = 20  # fewer could agree by chance
DIGEST_VALUES = 256  # of each map


def fit_activation_study(
    estimates: ActivationEstimates, title: str | None = None, show_progress: bool = False
) -> Study:
    """A study with activation tables and no transfers."""
    selection = select_retests(estimates)
    groups = _fit_group_maps(selection)
    if np.isnan(groups[-1].scale).all():
        raise TaskonomyError("No region varies between the subjects' estimates. Check that the maps hold effect sizes.")
    if selection.reader.connectivity_tasks:
        groups = _add_connectivity_means(selection, groups)
    cross_validation = _cross_validate(selection, groups, show_progress)
    for column in np.flatnonzero(np.isnan(groups[-1].scale)):
        selection.exclusions.add(
            "Regions that are constant, or missing in nearly all subjects", estimates.regions[column]
        )
    manifest = Manifest(
        **estimates.origin._replace(title=title or estimates.origin.title)._asdict(),
        activation=summarize_selection(selection),
        versions={package: version(package) for package in RECORDED_PACKAGES},
    )
    states = pd.DataFrame(map(dict, selection.states)).rename(columns={"name": "state"})
    tables = {"activation_covariances": cross_validation.to_table(), **groups[-1].to_tables(estimates.regions)}
    return Study(manifest, states[["state", "paradigm", "label", "task"]], create_empty_table("distances"), tables)


def summarize_selection(selection: RetestSelection) -> ActivationSummary:
    reader, estimates = selection.reader, selection.reader.estimates
    summary = ActivationSummary(
        layout=estimates.layout,
        method=estimates.method,
        states=selection.states,
        tasks=selection.tasks,
        contrasts={},
        channels=list(CHANNELS[: 2 + bool(reader.connectivity_tasks)]),
        subject_count=len(reader.subjects),
        run_count=len(reader.rows[["subject", "task", "run"]].drop_duplicates()),
        region_count=len(estimates.regions),
        dropped=selection.exclusions.get_counts(),
    )
    contrasts = {}
    for name, expression in hcp.CONTRASTS.items():
        with suppress(TaskonomyError):  # the data lack one of its states
            parse_contrasts(summary, [expression])
            contrasts[name] = expression
    return summary.model_copy(update={"contrasts": contrasts})


def _fit_group_maps(selection: RetestSelection) -> list[GroupMaps]:
    """For the training subjects of each fold and, last, for all subjects."""
    reader, digests = selection.reader, dict[bytes, str]()
    shape = (reader.position_count, reader.state_count, len(reader.estimates.regions))

    def sum_fold(fold: int) -> MapMoments:
        moments = MapMoments.create(*shape)
        for subject in (name for name in reader.subjects if selection.blocks[name] % FOLD_COUNT == fold):
            values = reader.read(subject).values
            _refuse_copies(values, selection.state_tasks, subject, digests)
            moments.add(values)
        return moments

    folds = list(map_in_threads(sum_fold, range(FOLD_COUNT)))
    return [
        GroupMaps.from_moments(MapMoments.combine([moments for index, moments in enumerate(folds) if index != fold]))
        for fold in range(FOLD_COUNT + 1)
    ]


def _refuse_copies(values: np.ndarray, state_tasks: np.ndarray, subject: str, digests: dict[bytes, str]) -> None:
    """A copied run is a perfect retest, or puts one person in two folds."""
    samples = values[:, :, :: max(values.shape[2] // DIGEST_VALUES, 1)]
    for task in dict.fromkeys(state_tasks):
        for position, sample in enumerate(samples[:, state_tasks == task]):
            if len(np.unique(sample)) >= MIN_DUPLICATE_VALUES:
                location = f"subject {subject} (task {task}, run position {position + 1})"
                original = digests.setdefault(hashlib.sha256(sample.tobytes()).digest(), location)
                if original != location:
                    raise TaskonomyError(
                        f"The estimates of {original} and of {location} are identical. One is a copy; remove it."
                    )


def _add_connectivity_means(selection: RetestSelection, groups: list[GroupMaps]) -> list[GroupMaps]:
    moments = [RunningMoments(group.means.shape) for group in groups]
    for subject in selection.reader.subjects:
        maps = selection.reader.read(subject)
        for fold, group in enumerate(groups):
            if fold != selection.blocks[subject] % FOLD_COUNT:
                moments[fold].add(append_run_mean(group.project_connectivity(maps)))
    return [group.add_connectivity_means(part) for group, part in zip(groups, moments, strict=True)]


def _cross_validate(selection: RetestSelection, groups: list[GroupMaps], show_progress: bool) -> CrossValidation:
    reader, block_count = selection.reader, max(selection.blocks.values()) + 1

    def sum_block(block: int) -> np.ndarray:
        """`ProductSums` under each of `groups`: weighted where the block is training data."""
        total: np.ndarray = np.zeros(())
        for subject in (name for name in reader.subjects if selection.blocks[name] == block):
            maps, by_group = reader.read(subject), []
            for fold, group in enumerate(groups):
                is_training = fold != block % FOLD_COUNT
                sums = sum_products(*group.compute_features(maps, is_training))
                by_group.append(weight_subject(sums, reader.state_count) if is_training else sums)
            total = total + np.array(by_group)
        return total

    held_out, by_fold = [], [np.zeros(())] * FOLD_COUNT
    for block, sums in enumerate(map_in_threads(sum_block, range(block_count), "covariances" * show_progress)):
        held_out.append(sums[block % FOLD_COUNT].copy())
        by_fold[block % FOLD_COUNT] = by_fold[block % FOLD_COUNT] + sums
    training = map_in_threads(
        lambda fold: fit_covariances(
            [sums[fold] for index, sums in enumerate(by_fold) if index != fold], selection.state_tasks
        ),
        range(len(groups)),
    )
    return CrossValidation(
        list(training),
        [(group.patterns @ group.patterns.T).astype(float) / group.patterns.shape[1] for group in groups],
        compute_block_covariances(held_out),
        np.arange(block_count) % FOLD_COUNT,
    )
