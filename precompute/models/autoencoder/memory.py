"""How much memory models take, and so how many share a stack."""

import torch

from precompute.models.autoencoder.settings import AutoencoderSettings

# Float32 weights, their gradients and Adam's two moments, and a copy of the weights for the forward pass.
BYTES_PER_TRAINED_WEIGHT = 20
# What backward keeps of one layer, in values per token and unit of width, without the feed-forward's two.
ACTIVATIONS_PER_LAYER = 12
DEVICE_SHARE = 0.7  # the rest is for the data, and for fragments
CPU_STACK_BYTES = 2**29  # past this, a processor gains nothing from stacking


def count_weights(settings: AutoencoderSettings, regions: int, includes_encoder: bool) -> int:
    """For a decoder alone, of one branch with the widest projection."""
    width, patch_values = settings.width, settings.patch_frames * regions
    layer = (4 + 2 * settings.feedforward_ratio) * width**2 + (9 + settings.feedforward_ratio) * width
    decoder = settings.decoder_layers * layer + (width + 1) * patch_values + 2 * width
    encoder = settings.encoder_layers * layer + (patch_values + 4) * width
    return decoder + (encoder if includes_encoder else (settings.pool_size * width + 1) * width)


def estimate_model_bytes(settings: AutoencoderSettings, regions: int, includes_encoder: bool) -> int:
    """An upper bound for one model in training, which holds in float32 too."""
    layers = settings.decoder_layers + settings.encoder_layers * includes_encoder
    per_token = layers * (ACTIVATIONS_PER_LAYER + 2 * settings.feedforward_ratio) * settings.width
    activations = settings.batch_size * (settings.token_count * per_token + 4 * settings.frame_count * regions)
    return BYTES_PER_TRAINED_WEIGHT * count_weights(settings, regions, includes_encoder) + 4 * activations


def estimate_latent_bytes(settings: AutoencoderSettings) -> int:
    """The frozen encoders' outputs that one unit keeps, twice while they are joined."""
    samples = settings.bank_samples + settings.held_out_samples
    return 2 * max(settings.stack_size, settings.pool_size) * samples * settings.token_count * settings.width * 4


def count_fitting_models(
    settings: AutoencoderSettings, regions: int, includes_encoder: bool, device: torch.device, worker_count: int = 1
) -> int:
    """By the device's whole memory, not what is free now, so that a resumed run forms the same stacks."""
    available_bytes = CPU_STACK_BYTES
    if device.type == "cuda":
        available_bytes = int(DEVICE_SHARE * torch.cuda.get_device_properties(device).total_memory / worker_count)
        available_bytes -= 0 if includes_encoder else estimate_latent_bytes(settings)
    return max(available_bytes // estimate_model_bytes(settings, regions, includes_encoder), 1)
