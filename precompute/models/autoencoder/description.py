"""How the autoencoder departs from the paper's."""

from precompute.models.autoencoder.settings import AutoencoderSettings
from precompute.settings import list_changed_settings

PAPER_MODEL_VALUES = {"width": 1024, "encoder_layers": 8, "decoder_layers": 6, "learning_rate": 3e-5}


def list_autoencoder_departures(settings: AutoencoderSettings) -> list[str]:
    changed = list_changed_settings(settings, PAPER_MODEL_VALUES)
    applies = {
        f"Model settings that differ: {'; '.join(changed)}.": changed,
        f"Gold and fraction models stop early on {settings.validation_share:.0%} of the training side, which "
        "they are not fitted to.": True,
        "A patch's visible entries are divided by the square root of their share, and a fully hidden patch gets a "
        "learned mask token.": True,
        "A model's patch and output matrices are fixed to the principal components of its own training windows, and "
        "its attention starts as temporal smoothing; the paper trains all weights.": (
            settings.initialization == "components"
        ),
        "The learning rate has a linear warm-up before the cosine annealing.": settings.warm_up_share,
        "Target decoders start warm, from their sources' gold decoders; the paper trains a new one. A set's projection "
        "starts as the identity and feeds each member's decoder, and their outputs are averaged. The fraction model "
        "therefore lacks a trained decoder as well as a trained encoder.": settings.decoder == "warm",
        "The output layer of a transfer or fraction model is solved in closed form after its last step.": (
            settings.output_ridge
        ),
        "A set's projection starts as the mean of its members' latents, and trains at "
        f"{settings.projection_rate_share:g} times the learning rate.": settings.decoder == "fresh",
        "Transfers draw their batches from a fixed bank of masked samples.": True,
    }
    return [sentence for sentence, condition in applies.items() if condition]
