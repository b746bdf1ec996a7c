"""What a directory's work was made from, so that a run never mixes it with other settings or data."""

from typing import Any

from precompute.execution.checkpoints import CheckpointStore
from taskonomy_core.errors import TaskonomyError
from taskonomy_core.study import Manifest
from taskonomy_core.study.manifest import DataSummary
from taskonomy_core.study.store import MANIFEST_FILE, read_manifest

RunFingerprint = dict[str, Any]


def create_fingerprint(settings: dict[str, Any], summary: DataSummary) -> RunFingerprint:
    shape = f"{len(summary.windows_found)} states, {summary.subjects} {summary.split_by}s, {summary.regions} regions"
    return settings | {"data": f"{shape}, checksum {summary.fingerprint}"}


def check_fingerprint(checkpoints: CheckpointStore, fingerprint: RunFingerprint) -> Manifest | None:
    """Check `fingerprint` against the checkpoints and the finished study, and return that study's manifest if any."""
    directory, advice = checkpoints.study_directory, "Choose another `output_directory`"
    existing = read_manifest(directory) if (directory / MANIFEST_FILE).exists() else None
    if existing and not (existing.training or existing.activation):
        raise TaskonomyError(f"{directory} holds a study that was not trained here. {advice}.")
    if existing and existing.training:
        saved = create_fingerprint(existing.training.settings, existing.training.data)
        _require_equal(saved, fingerprint, f"{directory} holds a study", f"{advice}.")
    if checkpointed := checkpoints.read_fingerprint():
        _require_equal(
            checkpointed, fingerprint, f"{checkpoints.directory} holds work", f"{advice}, or delete that directory."
        )
    return existing


def _require_equal(saved: RunFingerprint, requested: RunFingerprint, subject: str, advice: str) -> None:
    differences = [
        f"{name} was {saved.get(name)} and is now {requested.get(name)}"
        for name in saved | requested
        if saved.get(name) != requested.get(name)
    ]
    if differences:
        raise TaskonomyError(f"{subject} made with other settings or data: {'; '.join(differences)}. {advice}")
