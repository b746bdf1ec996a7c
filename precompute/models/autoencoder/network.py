"""The masked autoencoder (section 3.2), written once as a stack of models.

Every weight has a leading model axis, so many small models train in the few large matrix products that processors
are good at. One model is a stack of one. Inputs have that axis too, of length one when all models share them.
"""

import math
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

from precompute.models.autoencoder.settings import AutoencoderSettings

Weights = dict[str, Tensor]


def create_random_weights(settings: AutoencoderSettings, regions: int, generator: torch.Generator) -> Weights:
    """A stack of one untrained encoder and decoder."""
    width, patch_values = settings.width, settings.patch_frames * regions
    weights: Weights = {}

    def add_linear(name: str, inputs: int, outputs: int) -> None:
        bound = 1 / math.sqrt(inputs)
        matrix = torch.empty(1, inputs, outputs).uniform_(-bound, bound, generator=generator)
        weights.update({f"{name}.weight": matrix, f"{name}.bias": torch.zeros(1, 1, outputs)})

    def add_norm(name: str) -> None:
        weights.update({f"{name}.weight": torch.ones(1, 1, width), f"{name}.bias": torch.zeros(1, 1, width)})

    add_linear("encoder.patches", patch_values, width)
    weights["encoder.mask_token"] = torch.zeros(1, 1, width)
    for part, layers in (("encoder", settings.encoder_layers), ("decoder", settings.decoder_layers)):
        for layer in range(layers):
            add_norm(f"{part}.{layer}.attention_norm")
            add_linear(f"{part}.{layer}.attention_in", width, 3 * width)
            add_linear(f"{part}.{layer}.attention_out", width, width)
            add_norm(f"{part}.{layer}.feedforward_norm")
            add_linear(f"{part}.{layer}.feedforward_in", width, settings.feedforward_ratio * width)
            add_linear(f"{part}.{layer}.feedforward_out", settings.feedforward_ratio * width, width)
        add_norm(f"{part}.norm")
    add_linear("decoder.output", width, patch_values)
    return weights


def encode(weights: Weights, signal: Tensor, input_mask: Tensor, settings: AutoencoderSettings) -> Tensor:
    """(models, batch, frames, regions) to (models, batch, tokens, width). `input_mask` is True where masked."""
    visible = (~input_mask).to(signal.dtype).reshape(*input_mask.shape[:2], settings.token_count, -1)
    visible_share = visible.mean(-1, keepdim=True)
    # Scaled to the same power under every mask. A Conv1d whose stride equals its kernel is a linear map of each patch.
    patches = signal.reshape(*signal.shape[:2], settings.token_count, -1) * (
        visible * visible_share.clamp(min=1e-4).rsqrt()
    )
    tokens = _apply_linear(weights, "encoder.patches", patches)
    tokens = torch.addcmul(tokens, (visible_share == 0).to(tokens.dtype), weights["encoder.mask_token"][:, None])
    return _apply_transformer(weights, "encoder", settings.encoder_layers, tokens, settings.heads)


def decode_tokens(weights: Weights, latents: Tensor, settings: AutoencoderSettings) -> Tensor:
    """(models, batch, tokens, sources * width) to the input of the output layer. Eq. 5 for several sources.

    A projection to `branches * width` feeds that many decoders, adjacent on the model axis, whose outputs are averaged.
    """
    if "projection.weight" in weights:
        latents = _apply_linear(weights, "projection", latents)
    model_count, branch_count = len(latents), latents.shape[-1] // settings.width
    tokens = latents.unflatten(-1, (branch_count, -1)).movedim(-2, 1).flatten(0, 1)
    tokens = _apply_transformer(weights, "decoder", settings.decoder_layers, tokens, settings.heads)
    tokens = tokens.unflatten(0, (model_count, -1)).movedim(1, -2).flatten(-2)
    return tokens / branch_count if branch_count > 1 else tokens


def decode(weights: Weights, latents: Tensor, settings: AutoencoderSettings) -> Tensor:
    """(models, batch, tokens, sources * width) to (models, batch, frames, regions)."""
    tokens = decode_tokens(weights, latents, settings)
    model_count, branch_count = len(tokens), tokens.shape[-1] // settings.width
    output = {
        "output.weight": weights["decoder.output.weight"].view(model_count, branch_count * settings.width, -1),
        "output.bias": weights["decoder.output.bias"].view(model_count, branch_count, -1).mean(1, keepdim=True),
    }
    patches = _apply_linear(output, "output", tokens)
    return patches.view(*patches.shape[:2], settings.frame_count, -1)


def reconstruct(weights: Weights, signal: Tensor, input_mask: Tensor, settings: AutoencoderSettings) -> Tensor:
    return decode(weights, encode(weights, signal, input_mask, settings), settings)


def compute_residuals(reconstruction: Tensor, signal: Tensor, scale: Tensor) -> Tensor:
    """Eq. 2 is the sum of their squares over the number of scored entries, with a `scale` of 1 there and 0 elsewhere.

    Overwrites `reconstruction`, the largest tensor of a step, which backward does not need. With `detach` in place of
    `data`, autograd would see that and copy its gradient into a new tensor of zeros.
    """
    return reconstruction.data.sub_(signal).mul_(scale)


def compute_loss_gradient(reconstruction: Tensor, signal: Tensor, loss_mask: Tensor) -> Tensor:
    """The derivative of each model's Eq. 2 by its reconstruction. Training never needs the loss itself."""
    entries = loss_mask.sum((1, 2, 3), keepdim=True).clamp(min=1)
    return compute_residuals(reconstruction, signal, loss_mask * (2 / entries))


def _apply_transformer(weights: Weights, part: str, layers: int, tokens: Tensor, heads: int) -> Tensor:
    """Pre-norm layers with GELU and no dropout."""
    tokens = tokens + compute_positional_encoding(*tokens.shape[2:], tokens.device, tokens.dtype)
    for layer in (f"{part}.{number}" for number in range(layers)):
        tokens = tokens + _apply_attention(
            weights, layer, _apply_norm(weights, f"{layer}.attention_norm", tokens), heads
        )
        widened = _apply_linear(
            weights, f"{layer}.feedforward_in", _apply_norm(weights, f"{layer}.feedforward_norm", tokens)
        )
        tokens = tokens + _apply_linear(weights, f"{layer}.feedforward_out", functional.gelu(widened))
    return _apply_norm(weights, f"{part}.norm", tokens)


@cache
def compute_positional_encoding(tokens: int, width: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    angles = torch.arange(tokens)[:, None] / 10_000 ** (torch.arange(0, width, 2) / width)
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1).to(device, dtype)


def _apply_attention(weights: Weights, layer: str, tokens: Tensor, heads: int) -> Tensor:
    models, batch, length, width = tokens.shape
    packed = _apply_linear(weights, f"{layer}.attention_in", tokens).view(
        models * batch, length, 3, heads, width // heads
    )
    query, key, value = packed.permute(2, 0, 3, 1, 4).contiguous()
    # On so few tokens this is four times quicker than scaled_dot_product_attention. With the keys on the first
    # axis, softmax runs along whole vectors.
    scores = (query @ key.mT).view(-1, length).T.contiguous() / math.sqrt(width // heads)
    mixed = scores.softmax(0).T.contiguous().view(-1, heads, length, length) @ value
    return _apply_linear(weights, f"{layer}.attention_out", mixed.transpose(1, 2).reshape(models, batch, length, width))


def _apply_norm(weights: Weights, name: str, tokens: Tensor) -> Tensor:
    normalised = functional.layer_norm(tokens, tokens.shape[-1:])
    return torch.addcmul(weights[f"{name}.bias"][:, None], normalised, weights[f"{name}.weight"][:, None])


def _apply_linear(weights: Weights, name: str, inputs: Tensor) -> Tensor:
    matrix = weights[f"{name}.weight"]
    rows = inputs.flatten(1, 2).expand(len(matrix), -1, -1)
    return torch.baddbmm(weights[f"{name}.bias"], rows, matrix).unflatten(1, inputs.shape[1:3])
