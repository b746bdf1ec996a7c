"""Training whole autoencoders: gold models on all of a state's training data, fraction models on its 1%."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import torch
from torch import Tensor

from precompute.masking.samples import draw_validation_samples
from precompute.models.autoencoder import stacks
from precompute.models.autoencoder.batches import Batch, generate_batches
from precompute.models.autoencoder.context import TrainingContext
from precompute.models.autoencoder.initialization import initialize_from_components
from precompute.models.autoencoder.loop import ForwardOutput, fit, split_into_batches
from precompute.models.autoencoder.network import Weights, compute_residuals, decode_tokens, encode, reconstruct
from precompute.models.autoencoder.output_layer import solve_output_layer
from precompute.models.protocol import TrainingData
from precompute.preprocessing.splits import Repeat
from precompute.preprocessing.window_set import WindowSet


def create_starting_weights(context: TrainingContext, training: WindowSet, repeat: Repeat) -> Weights:
    if context.settings.initialization == "random":
        return context.get_random_weights(repeat)
    random_weights = replace(context, device=torch.device("cpu")).get_random_weights(repeat)
    return stacks.convert(initialize_from_components(random_weights, training, context.settings), context.device)


def train_stack(
    context: TrainingContext, data: Sequence[TrainingData], repeat: Repeat, steps: int, is_fraction: bool = False
) -> Weights:
    """Train one model for each element of `data`, with early stopping on its validation windows.

    A fraction model's output layer is solved as a transfer's is. A gold model has too much data to gain from that.
    """
    settings, device = context.settings, context.device
    # bfloat16 keeps about three digits, and checkpoints differ by about 1% of the loss.
    validation = Batch.from_samples(
        [draw_validation_samples(one.validation, settings, repeat) for one in data], device, torch.float32
    )

    def forward(weights: Weights, signal: Tensor, input_mask: Tensor, loss_mask: Tensor) -> ForwardOutput:
        return ForwardOutput(reconstruct(weights, signal, input_mask, settings), signal, loss_mask)

    def validate(weights: Weights) -> Tensor:
        batches = map(validation.take, split_into_batches(validation.signal.shape[1], device))
        errors = [compute_residuals(*forward(weights, *batch)).square_().sum(2).sum(2) for batch in batches]
        return torch.cat(errors, dim=1).sum(1)

    windows = [one.training for one in data]
    solve_steps = math.ceil(settings.bank_samples / settings.batch_size) if is_fraction and settings.output_ridge else 0
    batches = generate_batches(windows, steps + solve_steps, repeat, settings, device)
    weights = fit(
        stacks.concatenate([create_starting_weights(context, training, repeat) for training in windows]),
        forward,
        islice(batches, steps),
        context.create_schedule(steps, len(data), includes_encoder=True),
        validate,
    )
    if not solve_steps:
        return weights
    decoded = (
        (decode_tokens(weights, encode(weights, signal.float(), input_mask, settings), settings), signal, loss_mask)
        for signal, input_mask, loss_mask in batches
    )
    return solve_output_layer(weights, decoded, windows, settings)
