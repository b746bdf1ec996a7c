"""Reading the manifests of earlier format versions. Their tables need no change."""

from typing import Any

from pydantic import BaseModel

from taskonomy_core.study.autoencoder_text import describe_autoencoder
from taskonomy_core.study.manifest import FORMAT_VERSION


class _Version1Data(BaseModel):
    windows_found: dict[str, int]
    blocks_per_state: int
    windows_per_block: int


class _Version1Settings(BaseModel):
    window_frames: int


class _Version1Training(BaseModel):
    data: _Version1Data
    settings: _Version1Settings


def migrate_manifest(content: dict[str, Any]) -> dict[str, Any]:
    """The manifest in the current format, with every field that it had. Raises if one is missing or invalid."""
    if content.get("training"):
        for migrate in (_migrate_version_1, _migrate_version_2)[content["format_version"] - 1 :]:
            content = migrate(content)
    return content | {"format_version": FORMAT_VERSION}


def _migrate_version_1(content: dict[str, Any]) -> dict[str, Any]:
    training = _Version1Training.model_validate(content["training"])
    data, states = training.data, training.data.windows_found
    block_frames = data.windows_per_block + training.settings.window_frames - 1
    # Version 1 had one split for all repeats, no filter, and equally many sliding windows for every state.
    added = {
        "fold_count": 1,
        "high_pass_seconds": 0,
        "tiled": False,
        "training_windows": dict.fromkeys(states, data.blocks_per_state * data.windows_per_block),
        "training_frames": dict.fromkeys(states, data.blocks_per_state * block_frames),
    }
    return content | {"training": content["training"] | {"data": content["training"]["data"] | added}}


def _migrate_version_2(content: dict[str, Any]) -> dict[str, Any]:
    """Version 2 had one kind of model, and always split by subject."""
    training = content["training"]
    data = training["data"] | {
        "participant_count": training["data"]["training_subjects"] + training["data"]["held_out_subjects"]
    }
    mask_kinds = "region" if data.get("low_passed") else "all"
    description = describe_autoencoder(training["settings"] | {"mask_kinds": mask_kinds})
    added = {"model": "autoencoder", "model_description": description, "has_seed_noise": True, "data": data}
    return content | {"training": training | added}
