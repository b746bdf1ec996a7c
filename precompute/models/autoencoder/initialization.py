"""Starting an autoencoder from the principal components of its own training windows.

At step 0 the network is then a linear autoencoder with temporal smoothing. Its patch and output matrices stay fixed,
so the few steps that a laptop allows all go to the Transformer layers.
"""

import torch
from scipy.fft import dct
from torch import Tensor

from precompute.models.autoencoder.network import Weights, compute_positional_encoding
from precompute.models.autoencoder.settings import AutoencoderSettings
from precompute.preprocessing.window_set import WindowSet

FIXED_WEIGHTS = frozenset({"encoder.patches.weight", "decoder.output.weight", "decoder.output.bias"})

SIGNAL_RMS = 0.26  # of a token; well below the positional encoding, so that layer normalisation is nearly linear
MASK_TOKEN_NORM = 9.0
MASK_KEY_GAIN = 1.5
ATTENTION_GAIN = 0.2
QUERY_KEY_RANDOM_SCALE = 0.3
MAX_POSITION_AXES = 5
MIN_VARIANCE = 1e-3
CHUNK_WINDOWS = 512


def initialize_from_components(random_weights: Weights, windows: WindowSet, settings: AutoencoderSettings) -> Weights:
    """A stack of one, on the CPU. `random_weights` supplies whatever the data do not determine."""
    weights = {name: tensor.clone() for name, tensor in random_weights.items()}
    positions = compute_positional_encoding(settings.token_count, settings.width, torch.device("cpu"), torch.float32)
    positions = positions - positions.mean(1, keepdim=True)
    # Orthonormal axes of a token: the constant that layer normalisation removes, then by falling positional variance.
    position_rank = min(settings.token_count - 1, MAX_POSITION_AXES, settings.width // 4)
    axes = torch.linalg.svd(torch.cat([10 * torch.ones(1, settings.width), positions])).Vh
    position_axes, mask_axis, free_axes = axes[1 : 1 + position_rank], axes[-1], axes[1 + position_rank : -1].flip(0)

    mean, variances, components = compute_patch_components(windows, settings.patch_frames)
    count = min(len(free_axes), len(variances))
    residual_variance = variances[count:].mean() if count < len(variances) else variances[-1]
    variances, components, signal_axes = variances[:count], components[:, :count], free_axes[:count]
    scales = variances**-0.25  # partial whitening
    scales *= SIGNAL_RMS * (settings.width / (scales**2 * variances).sum()).sqrt()
    # The gain of the encoder's and the decoder's final normalisation; the decoder adds the positions again.
    signal_power = SIGNAL_RMS**2 / 2
    gain = (positions.var(1).mean() + signal_power).rsqrt()
    gain = gain * ((1 + gain) ** 2 * positions.var(1).mean() + gain**2 * signal_power).rsqrt()
    wiener_gains = 1 - residual_variance / variances

    patch_matrix = (components * scales) @ signal_axes
    weights["encoder.patches.weight"][0] = patch_matrix
    weights["encoder.patches.bias"][0] = -(1 - settings.mask_ratio) * mean @ patch_matrix
    weights["encoder.mask_token"][0] = MASK_TOKEN_NORM * mask_axis
    weights["decoder.output.weight"][0] = signal_axes.T @ (components * wiener_gains / (scales * gain)).T
    weights["decoder.output.bias"][0] = mean

    value_axes = torch.cat([free_axes, position_axes, mask_axis[None], torch.zeros(1, settings.width)])
    query_axes = torch.linalg.svd(positions - positions.mean(0)).Vh[
        : min(position_rank, settings.width // settings.heads)
    ]
    for part, layer_count in (("encoder", settings.encoder_layers), ("decoder", settings.decoder_layers)):
        for layer in (f"{part}.{index}" for index in range(layer_count)):
            # Queries and keys read the position, so that each token starts by attending to its neighbours.
            packed = weights[f"{layer}.attention_in.weight"].view(settings.width, 3, settings.heads, -1)
            packed[:, :2] *= QUERY_KEY_RANDOM_SCALE
            packed[:, :2, :, : len(query_axes)] += query_axes.T[:, None, None]
            # A constant query against a key that reads the mask token keeps attention off the hidden patches.
            packed[:, 1, :, -1] -= MASK_KEY_GAIN * mask_axis[:, None]
            weights[f"{layer}.attention_in.bias"].view(3, settings.heads, -1)[0, :, -1] = MASK_KEY_GAIN
            packed[:, 2] = value_axes.T.reshape(settings.width, settings.heads, -1)
            weights[f"{layer}.attention_out.weight"][0] = ATTENTION_GAIN * value_axes @ signal_axes.T @ signal_axes
            weights[f"{layer}.feedforward_out.weight"].zero_()
    return weights


def compute_patch_components(windows: WindowSet, patch_frames: int) -> tuple[Tensor, Tensor, Tensor]:
    """The mean patch, and the variances and (patch values, components) matrix of its components, largest first.

    Each component is a cosine over the patch's frames times a spatial eigenvector. That holds for a stationary signal,
    and leaves `patch_frames` times fewer values to estimate than an unconstrained decomposition.
    """
    cosines = torch.from_numpy(dct(torch.eye(patch_frames).numpy(), norm="ortho", axis=0))
    region_count = windows.frames.shape[1]
    sums, products = torch.zeros(patch_frames, region_count), torch.zeros(patch_frames, region_count, region_count)
    for start in range(0, len(windows), CHUNK_WINDOWS):
        signal = torch.from_numpy(windows.take(slice(start, start + CHUNK_WINDOWS)).to_array()).nan_to_num_(0)
        patches = torch.einsum("cf,wtrf->cwtr", cosines, signal.unfold(1, patch_frames, 1)).flatten(1, 2)
        sums += patches.sum(1)
        products += patches.mT @ patches
    patch_count = len(windows) * (windows.window_frames - patch_frames + 1)
    means = sums / patch_count
    variances, vectors = torch.linalg.eigh(products / patch_count - means[:, :, None] * means[:, None])
    components = torch.einsum("cf,crk->frck", cosines, vectors).flatten(0, 1).flatten(1)
    variances, order = variances.flatten().clamp(min=MIN_VARIANCE).sort(descending=True, stable=True)
    return (means[0] * cosines[0, 0]).repeat(patch_frames), variances, components[:, order]
