"""The models that a study can be made with. A new model is a module and a line in `MODELS`."""

import tomllib
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from pydantic import ValidationError

from precompute.models.protocol import TransferModel
from precompute.settings import Settings
from taskonomy_core.errors import TaskonomyError, format_validation_error
from taskonomy_core.text import read_text


class ModelEntry(NamedTuple):
    """Import paths. Settings can be loaded without the model's libraries."""

    model_class: str
    settings_class: str


MODELS = {
    "autoencoder": ModelEntry(
        "precompute.models.autoencoder.model:AutoencoderModel",
        "precompute.models.autoencoder.settings:AutoencoderSettings",
    ),
    "linear": ModelEntry("precompute.models.linear:LinearModel", "precompute.models.linear:LinearSettings"),
}


def load_model_class(name: str) -> type[TransferModel]:
    return resolve_name(_get_entry(name).model_class)


def load_settings(
    preset: str = "cpu",
    config: str | Path | None = None,
    model_class: type[TransferModel] | None = None,
    **overrides: Any,
) -> Settings:
    """A preset, overridden by a TOML file, overridden by keywords; for `model_class`, or else the setting `model`.

    The settings of the other models in `MODELS` are ignored, so that one file serves a comparison of models.
    """
    try:
        values = (tomllib.loads(read_text(Path(config))) if config else {}) | overrides
    except tomllib.TOMLDecodeError as error:
        raise TaskonomyError(
            f"{config} is not valid TOML ({error}). Write one name = value pair on each line."
        ) from error
    settings_class = (
        model_class.settings_class if model_class else _load_settings_class(values.get("model", "autoencoder"))
    )
    registered = {name for model in MODELS for name in _load_settings_class(model).model_fields}
    ignored = registered - settings_class.model_fields.keys()
    try:
        return settings_class.from_preset(preset, {name: values[name] for name in values if name not in ignored})
    except ValidationError as error:
        raise TaskonomyError(
            f"{config or 'Settings'}: {format_validation_error(error)}. The settings are "
            f"{', '.join(settings_class.model_fields)}."
        ) from error


def _load_settings_class(name: str) -> type[Settings]:
    return resolve_name(_get_entry(name).settings_class)


def _get_entry(name: object) -> ModelEntry:
    if str(name) not in MODELS:
        raise TaskonomyError(f"`model` must be one of {', '.join(MODELS)}; found {name!r}.")
    return MODELS[str(name)]
