"""What a directory's work was made from, so that a run never mixes it with other settings, data or code."""

import sys
from functools import cache
from importlib.metadata import version
from typing import Any

from precompute.execution.checkpoints import CheckpointStore
from precompute.execution.work_item import ItemResult, Runtime
from precompute.experiment.code_digest import CodeDigest
from precompute.experiment.context import Experiment
from precompute.experiment.plan import Plan
from precompute.models.protocol import TransferModel
from precompute.preprocessing.checksum import are_sketches_equal
from precompute.preprocessing.prepare import PreparedData
from precompute.preprocessing.splits import Splitter, StateSplit
from precompute.preprocessing.window_set import WindowSet
from precompute.settings import Settings
from taskonomy_core.errors import TaskonomyError, format_truncated_list
from taskonomy_core.study import Manifest
from taskonomy_core.study.manifest import DataSummary
from taskonomy_core.study.store import MANIFEST_FILE, read_manifest

RunFingerprint = dict[str, Any]
CodeFingerprint = dict[str, dict[str, str]]
"""`versions` by library, and `digests` by function or class."""

# What turns windows into checkpoints. The code before it needs no digest, since the windows have their own checksum.
TRAINING_CLASSES = (Experiment, Plan, PreparedData, Settings, Splitter, StateSplit, WindowSet)
NUMERICAL_LIBRARIES = ("numpy", "scipy")
NAMES_WITHOUT_EFFECT = (
    *("precompute.execution.checkpoints", "taskonomy_core"),
    *("presets", "from_preset"),  # the settings themselves are compared
    *("describe", "describe_hardware", "list_departures"),
    *("count_models", "estimate_bytes", "get_relative_costs", "get_workload", "measure_costs"),
)


def create_fingerprint(settings: dict[str, Any], summary: DataSummary) -> RunFingerprint:
    shape = f"{len(summary.windows_found)} states, {summary.subjects} {summary.split_by}s, {summary.regions} regions"
    return settings | {"data": f"{shape}, checksum {summary.fingerprint}", "sketch": list(summary.sketch)}


def create_code_fingerprint(model_class: type[TransferModel]) -> CodeFingerprint:
    """Its libraries are the numerical ones, the model's `packages`, and all that a user's own model refers to."""
    packages = {"precompute", "__main__", model_class.__module__.partition(".")[0]}
    code = CodeDigest((model_class, model_class.settings_class, *TRAINING_CLASSES), packages, NAMES_WITHOUT_EFFECT)
    versions = {name: getattr(sys.modules[name], "__version__", "") for name in sorted(code.libraries)}
    versions |= {name: version(name) for name in (*NUMERICAL_LIBRARIES, *model_class.packages)}
    versions["Python"] = f"{sys.version_info.major}.{sys.version_info.minor}"
    # A cluster's driver may have another build of the same release, such as torch's "+cpu".
    return {"versions": {n: str(v).partition("+")[0] for n, v in versions.items()}, "digests": code.get_digests()}


def check_fingerprint(
    checkpoints: CheckpointStore, fingerprint: RunFingerprint, code: CodeFingerprint
) -> Manifest | None:
    """Check against the checkpoints and the finished study, and return that study's manifest if any.

    A finished study needs no check of `code`: only checkpoints are reused.
    """
    directory, advice = checkpoints.study_directory, "Choose another `output_directory`"
    existing = read_manifest(directory) if (directory / MANIFEST_FILE).exists() else None
    if existing and not (existing.training or existing.activation):
        raise TaskonomyError(f"{directory} holds a study that was not trained here. {advice}.")
    if existing and existing.training:
        saved = create_fingerprint(existing.training.settings, existing.training.data)
        _require_equal(saved, fingerprint, f"{directory} holds a study", f"{advice}.")
    if checkpointed := checkpoints.read_fingerprint():
        saved_code = checkpointed.pop("code", None)
        _require_equal(
            checkpointed, fingerprint, f"{checkpoints.directory} holds work", f"{advice}, or delete that directory."
        )
        if saved_code != code and checkpoints.list_saved_files():
            raise TaskonomyError(
                f"{checkpoints.directory} holds work made by other code: {_describe_changes(saved_code, code)}. "
                "Resume with the code that made it, or delete that directory to train everything again."
            )
    return existing


def compute_on_worker(
    experiment: Experiment, code: CodeFingerprint, item: Any, checkpoints: CheckpointStore, runtime: Runtime
) -> ItemResult:
    """A worker imports its own code: on another machine or, where it replaces one, after an upgrade."""
    if (worker_code := _get_worker_code(experiment.model_class)) != code:
        raise TaskonomyError(
            f"A worker has other code than this process: {_describe_changes(code, worker_code)}. Install the same "
            "releases everywhere, restart the workers, and run the same command again. Finished work is saved."
        )
    return experiment.compute(item, checkpoints, runtime)


_get_worker_code = cache(create_code_fingerprint)


def _describe_changes(saved: CodeFingerprint | None, current: CodeFingerprint) -> str:
    if not saved:
        return "an earlier release, which did not record its code"
    before, after = saved["digests"], current["digests"]
    changed = sorted(name for name in before | after if before.get(name) != after.get(name))
    changes = _list_differences(saved["versions"], current["versions"])
    return "; ".join([*changes, *([f"{format_truncated_list(changed)} changed"] if changed else [])])


def _list_differences(saved: dict[str, Any], requested: dict[str, Any]) -> list[str]:
    return [
        f"{name} was {saved.get(name)} and is now {requested.get(name)}"
        for name in saved | requested
        if saved.get(name) != requested.get(name)
    ]


def _require_equal(saved: RunFingerprint, requested: RunFingerprint, subject: str, advice: str) -> None:
    """Another processor's rounding changes the checksum of the same data, but not their sketch."""
    is_same_data = are_sketches_equal(saved.get("sketch", ()), requested["sketch"])
    saved = saved | {name: requested[name] for name in (("sketch", "data") if is_same_data else ("sketch",))}
    if differences := _list_differences(saved, requested):
        raise TaskonomyError(f"{subject} made with other settings or data: {'; '.join(differences)}. {advice}")
