"""The models that a study can be made with. A new model is a module and a line in `MODELS`."""

from pkgutil import resolve_name

from precompute.models.protocol import TransferModel
from taskonomy_core.errors import TaskonomyError

MODELS = {
    "autoencoder": "precompute.models.autoencoder.model:AutoencoderModel",
    "linear": "precompute.models.linear:LinearModel",
}


def load_model_class(name: str) -> type[TransferModel]:
    if name not in MODELS:
        raise TaskonomyError(f"`model` must be one of {', '.join(MODELS)}; found {name!r}.")
    return resolve_name(MODELS[name])
