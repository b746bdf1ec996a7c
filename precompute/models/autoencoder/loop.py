"""The one training loop."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from precompute.models.autoencoder.cuda_graph import capture_cuda_graph
from precompute.models.autoencoder.network import Weights, compute_loss_gradient
from precompute.models.autoencoder.optimizer import AdamOptions, Optimizer

CPU_SCORING_BATCH = 16  # its reconstructions stay in the cache
ACCELERATOR_SCORING_BATCH = 128
VALIDATION_CHECKS = 10
VALIDATION_TOLERANCE = 0.01


class ForwardOutput(NamedTuple):
    """A batch's reconstruction, and its target."""

    reconstruction: Tensor
    signal: Tensor
    loss_mask: Tensor


class Schedule(NamedTuple):
    steps: int
    learning_rate: float
    warm_up_share: float
    adam: AdamOptions
    dtype: torch.dtype
    fixed_weights: frozenset[str]
    rate_shares: Mapping[str, float]
    on_step: Callable[[], object]

    def get_learning_rate(self, step: int) -> float:
        warm_up = min(1, (step + 1) / max(self.warm_up_share * self.steps, 1))
        return self.learning_rate * warm_up * (1 + math.cos(math.pi * step / self.steps)) / 2


class EarlyStopping:
    """Keeps each model of a stack at its last checkpoint within `VALIDATION_TOLERANCE` of its lowest validation loss.

    Without the tolerance, a few validation subjects pick checkpoints by chance, which doubles the noise between seeds.
    """

    def __init__(self, weights: Weights, validate: Callable[[Weights], Tensor]) -> None:
        self.best_weights = {name: tensor.clone() for name, tensor in weights.items()}
        self._validate = validate
        self._best_losses = validate(weights)

    def update(self, weights: Weights) -> None:
        losses = self._validate(weights)
        # A NaN loss is accepted, so that scoring reports the divergence.
        accepted = ~(losses > self._best_losses * (1 + VALIDATION_TOLERANCE))
        self._best_losses = torch.minimum(losses, self._best_losses)
        for name, best in self.best_weights.items():
            torch.where(accepted[:, None, None], weights[name], best, out=best)


def fit(
    weights: Weights,
    forward: Callable[..., ForwardOutput],
    batches: Iterable[Sequence[Tensor]],
    schedule: Schedule,
    validate: Callable[[Weights], Tensor] | None = None,
) -> Weights:
    """Train `weights` in place. `forward` takes them and the tensors of one batch.

    With `validate`, which gives a loss for each model, each model is returned as early stopping selects it.
    """
    trainable = {name: tensor for name, tensor in weights.items() if name not in schedule.fixed_weights}
    optimizer = Optimizer(trainable, schedule.dtype, schedule.adam, schedule.rate_shares)
    working = {name: weights[name].to(schedule.dtype) for name in weights.keys() - trainable.keys()} | optimizer.working
    early_stopping = EarlyStopping(weights, validate) if validate else None
    checkpoints = {schedule.steps * (index + 1) // VALIDATION_CHECKS for index in range(VALIDATION_CHECKS)}

    @torch.autograd.set_multithreading_enabled(False)  # in autograd's own thread, cuBLAS warns that it has no context
    def run_step(batch: Sequence[Tensor]) -> None:
        output = forward(working, *batch)
        parameters = list(optimizer.working.values())
        optimizer.step(torch.autograd.grad(output.reconstruction, parameters, compute_loss_gradient(*output)))

    take_step = capture_cuda_graph(run_step, optimizer.rate.device)
    for step, batch in zip(range(schedule.steps), batches, strict=True):
        optimizer.rate.fill_(schedule.get_learning_rate(step))
        take_step(batch)
        schedule.on_step()
        if early_stopping and step + 1 in checkpoints:
            early_stopping.update(weights)
    return early_stopping.best_weights if early_stopping else weights


def split_into_batches(count: int, device: torch.device) -> list[slice]:
    size = CPU_SCORING_BATCH if device.type == "cpu" else ACCELERATOR_SCORING_BATCH
    return [slice(start, start + size) for start in range(0, count, size)]
