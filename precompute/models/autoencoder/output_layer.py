"""Solving a trained model's output layer in closed form, which takes the place of most of a new decoder's steps."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from precompute.models.autoencoder.network import Weights, compute_residuals
from precompute.models.autoencoder.settings import AutoencoderSettings
from precompute.preprocessing.window_set import WindowSet


def solve_output_layer(
    weights: Weights,
    batches: Iterable[tuple[Tensor, Tensor, Tensor]],
    window_sets: Sequence[WindowSet],
    settings: AutoencoderSettings,
) -> Weights:
    """Take one Newton step on Eq. 2 plus a ridge penalty, in the output layer of each model of the stack.

    A batch is the decoder's final tokens, the signal and the loss mask. Regions are hidden at random, so one Hessian
    serves them all. The penalty is that of `output_ridge` patches, against the distinct patches of each model's
    element of `window_sets`.
    """
    layer = torch.cat([weights["decoder.output.weight"], weights["decoder.output.bias"]], dim=1)
    identity = torch.eye(layer.shape[1], device=layer.device)
    gradient, hessian = torch.zeros_like(layer), layer.new_zeros(len(layer), *identity.shape)
    for tokens, signal, loss_mask in batches:
        inputs = functional.pad(tokens.flatten(1, 2), (0, 1), value=1)
        targets, mask = (part.reshape(len(part), inputs.shape[1], -1).float() for part in (signal, loss_mask))
        gradient.baddbmm_(inputs.mT, compute_residuals(inputs @ layer, targets, mask))
        hessian.baddbmm_((inputs * mask.mean(-1, keepdim=True)).mT, inputs)
    patch_counts = layer.new_tensor([w.count_distinct_frames()[-1] / settings.patch_frames for w in window_sets])
    penalty = settings.output_ridge * hessian[:, -1:, -1:] / patch_counts[:, None, None]
    layer -= torch.linalg.solve_ex(hessian + penalty * identity, gradient + penalty * layer).result
    return weights | {"decoder.output.weight": layer[:, :-1].clone(), "decoder.output.bias": layer[:, -1:].clone()}
