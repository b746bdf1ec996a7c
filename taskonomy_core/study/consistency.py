"""Whether a study's tables agree with its manifest and each other. Every function raises ValueError where not.

A study passes these checks before it is saved with checksums, and one without checksums whenever it is opened.
"""

from collections import Counter

import numpy as np
import pandas as pd

from taskonomy_core.errors import format_truncated_list
from taskonomy_core.study.manifest import Manifest, Training
from taskonomy_core.study.model import BASELINE_KINDS
from taskonomy_core.study.schema import ACTIVATION_TABLES, check_rows

RELATIVE_TOLERANCE = 1e-5  # losses are summed in float32
HAS_SEED_NOISE = {"autoencoder": True, "linear": False}


def list_expected_tables(manifest: Manifest) -> list[str]:
    """The optional tables that every release has written for such a manifest."""
    training = manifest.training
    return [
        *(["subject_losses"] if training else []),
        *(["replication"] if training and training.replicate else []),
        *(ACTIVATION_TABLES if manifest.activation else []),
    ]


def check_table(name: str, table: pd.DataFrame, manifest: Manifest, others: dict[str, pd.DataFrame]) -> None:
    """`others` holds the states and distances, unless they come after `name`."""
    check_rows(name, table, others.get("states", table))
    if name in ACTIVATION_TABLES:
        _require(manifest.activation, "manifest.json describes no activation tables")
    elif manifest.training:
        _check_trained_table(name, table, manifest.training, others)
    elif name == "distances":
        is_trained = (table["kind"] == "fraction").any() or (
            manifest.provenance != "imported" and table["loss"].notna().any()
        )
        _require(not is_trained, "it holds trained models, but `training` in manifest.json is empty")
    else:
        _require(name == "states", "it comes from training, but `training` in manifest.json is empty")


def check_manifest(manifest: Manifest) -> None:
    if training := manifest.training:
        _require(manifest.provenance != "imported", "it describes a training, but its provenance is imported")
        _require(
            training.has_seed_noise == HAS_SEED_NOISE.get(training.model, training.has_seed_noise),
            f"has_seed_noise is {training.has_seed_noise} for the {training.model} model",
        )


def _check_trained_table(name: str, table: pd.DataFrame, training: Training, others: dict[str, pd.DataFrame]) -> None:
    data = training.data
    state_count = len(data.windows_found)
    for column in {"state", "target"} & set(table):
        if different := sorted(set(table[column]) ^ set(data.windows_found)):
            raise ValueError(f"it and manifest.json differ in the states {format_truncated_list(different)}")
    row_counts = {
        "region_errors": 3 * state_count * data.regions,
        "activations": state_count * data.regions,
        "connectivity_similarity": state_count**2,
    }
    if len(table) != row_counts.get(name, len(table)):
        raise ValueError(f"it has {len(table):,} rows, and manifest.json implies {row_counts[name]:,}")
    if name == "distances":
        _check_models(table, training, _count_expected_models(training, set(table["kind"])))
    elif name == "subject_losses":
        losses = dict(zip(_list_keys(others["distances"]), others["distances"]["loss"], strict=True))
        keys = _list_keys(table)
        _require(Counter(keys) == Counter(iter(losses)), "it has other models or repeats than distances.parquet")
        _check_subject_losses(table, np.array([losses[key] for key in keys]))
        subject_count = len(table["shares"].iloc[0])
        expected_count = data.subjects if data.fold_count > 1 else data.held_out_subjects
        _require(
            subject_count == expected_count,
            f"it lists {subject_count:,} {data.split_by}s, and manifest.json implies {expected_count:,}",
        )
    elif name == "replication":
        _require(training.replicate, "manifest.json describes no replication")
        scored_count = 0
        for _, half in table.groupby("half"):
            _check_models(half, training, {"gold": 1, "transfer": state_count - 1})
            _check_subject_losses(half, half["loss"].to_numpy())
            scored_count += np.stack(half["shares"].tolist()).any(axis=0).sum()
        _require(scored_count <= data.subjects, f"it lists more {data.split_by}s than manifest.json")


def _count_expected_models(training: Training, kinds: set[str]) -> dict[str, int]:
    """By kind, for one target and repeat."""
    source_count = len(training.data.windows_found) - 1
    pool_size = min(training.settings.get("pool_size", 1), source_count)
    counts = {"gold": 1, "fraction": 1, "transfer": source_count + 2**pool_size - pool_size - 1}
    if training.data.fold_count > 1 or kinds & set(BASELINE_KINDS):  # format 1 had one split and no baselines
        counts |= dict.fromkeys(BASELINE_KINDS, 1)
    return counts | ({"floor": 1, "pooled": 1} if training.controls else {})


def _check_models(table: pd.DataFrame, training: Training, expected_counts: dict[str, int]) -> None:
    """Every repeat holds the same models, every target equally many of each kind, and distances follow Eq. 3."""
    keys, seeds = _list_keys(table), sorted(set(table["seed"]))
    _require(
        seeds == list(range(training.seeds)),
        f"it has the repeats {format_truncated_list(seeds)}, and manifest.json says that there are {training.seeds}",
    )
    models = {key[1:] for key in keys}
    _require(len(set(keys)) == len(keys) == len(models) * len(seeds), "its repeats do not hold the same models")
    counts = Counter((kind, target) for kind, target, _ in models)
    for kind in sorted({kind for kind, _ in counts} | expected_counts.keys()):
        actual_counts = {target: counts[kind, target] for target in training.data.windows_found}
        expected = expected_counts.get(kind, max(actual_counts.values()))
        for target, count in actual_counts.items():
            _require(count == expected, f"it has {count} models of kind {kind} for {target}, where {expected} belong")
    gold = table["loss"].where(table["kind"] == "gold").groupby([table["seed"], table["target"]]).transform("max")
    _require(
        np.allclose(table["distance"] * gold, table["loss"], RELATIVE_TOLERANCE),
        "its distances are not its losses over those of the gold models",
    )


def _check_subject_losses(table: pd.DataFrame, model_losses: np.ndarray) -> None:
    losses, shares = (np.stack(table[column].tolist()) for column in ("losses", "shares"))
    means = np.where(shares == 0, 0, losses * shares).sum(axis=1)
    _require(
        np.allclose(means, model_losses, RELATIVE_TOLERANCE) and np.allclose(shares.sum(axis=1), 1),
        "its subjects' losses do not average to the models' losses",
    )


def _list_keys(table: pd.DataFrame) -> list[tuple[int, str, str, tuple[str, ...]]]:
    columns = (table[column].tolist() for column in ("seed", "kind", "target"))
    return list(zip(*columns, (tuple(sorted(sources)) for sources in table["sources"]), strict=True))


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)
