"""AdamW on float32 weights, for a forward pass that may run in fewer bits."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from precompute.models.autoencoder.network import Weights

MIN_COMPILED_VALUES = 2**19  # in one model's matrix; below this, compiling takes longer than it saves
ROW_LENGTH = 1024  # a fixed row length lets one kernel with wide loads serve matrices of every size


class AdamOptions(NamedTuple):
    weight_decay: float
    beta1: float
    beta2: float


class OptimizerState(NamedTuple):
    """One tensor of a stack, with all that its update reads and writes."""

    weight: Tensor
    working: Tensor
    mean: Tensor
    mean_square: Tensor
    steps: Tensor


class Optimizer:
    """Updates `weights` in place. It works elementwise, which keeps the models of a stack apart.

    A weight that `rate_shares` names trains at that share of `rate`.
    """

    def __init__(
        self, weights: Weights, dtype: torch.dtype, options: AdamOptions, rate_shares: Mapping[str, float]
    ) -> None:
        device = next(iter(weights.values())).device
        self.working = {name: tensor.to(dtype).detach().requires_grad_() for name, tensor in weights.items()}
        """The weights in `dtype`, to take gradients by."""
        self._fused = device.type in ("cpu", "cuda")
        self.rate = torch.zeros((), device=device if self._fused else "cpu")
        self._options = options
        self._groups: dict[tuple[float, bool], dict[int, OptimizerState]] = {}
        """By rate share and whether the update is compiled: each tensor's state, by the index of its gradient."""
        for index, (name, weight) in enumerate(weights.items()):
            moments_and_steps = map(torch.zeros_like, (weight, weight, self.rate))
            state = OptimizerState(weight, self.working[name].detach(), *moments_and_steps)
            self._groups.setdefault((rate_shares.get(name, 1), _should_compile(state)), {})[index] = state

    def step(self, gradients: Sequence[Tensor]) -> None:
        for (share, is_compiled), states in self._groups.items():
            rate = self.rate * share
            if is_compiled:
                for index, state in states.items():
                    _run_compiled_update(state, gradients[index], rate, self._options)
            else:
                _update(list(states.values()), [gradients[index] for index in states], rate, self._options, self._fused)


def _update(
    trained: Sequence[Sequence[Tensor]], gradients: Sequence[Tensor], rate: Tensor, options: AdamOptions, fused: bool
) -> None:
    weights, working, means, mean_squares, steps = map(list, zip(*trained, strict=True))
    adamw(
        weights,
        [gradient.float().contiguous() for gradient in gradients],
        means,
        mean_squares,
        [],
        steps,
        foreach=False,
        fused=fused,
        capturable=rate.is_cuda,
        amsgrad=False,
        beta1=options.beta1,
        beta2=options.beta2,
        lr=rate,
        weight_decay=options.weight_decay,
        eps=1e-8,
        maximize=False,
    )
    for copy, weight in zip(working, weights, strict=True):
        copy.copy_(weight)


def _should_compile(trained: OptimizerState) -> bool:
    """A large model's step goes on moving memory. Compiled, the update and its two casts make one pass."""
    weight, values = trained.weight, trained.weight[0].numel()
    large = values >= MIN_COMPILED_VALUES and not values % ROW_LENGTH
    return large and weight.is_cuda and trained.working.dtype != weight.dtype and _can_compile(weight.device)


@cache
def _can_compile(device: torch.device) -> bool:
    """Tries an update on scratch tensors, since compiling needs Triton, a C compiler and Python's header files."""
    weight, mean, mean_square = (torch.zeros(2, ROW_LENGTH, device=device) for _ in range(3))
    steps, rate = (torch.zeros((), device=device) for _ in range(2))
    state = OptimizerState(weight, weight.bfloat16(), mean, mean_square, steps)
    try:
        _run_compiled_update(state, weight.bfloat16(), rate, AdamOptions(0.01, 0.9, 0.999))
    except Exception as error:  # torch, Triton and the compiler's subprocess each raise their own types
        logging.getLogger(__name__).warning(
            "The optimizer's update cannot be compiled (%s), so training uses the slower fused update. "
            "Compiling needs gcc or clang, and Python's header files.",
            type(error).__name__,
        )
        return False
    return True


def _run_compiled_update(trained: OptimizerState, gradient: Tensor, rate: Tensor, options: AdamOptions) -> None:
    *state, rows = (tensor.view(-1, ROW_LENGTH).detach() for tensor in (*trained[:-1], gradient.contiguous()))
    _compile_update()([(*state, trained.steps)], [rows], rate, options, fused=False)


@cache
def _compile_update() -> Callable[..., None]:
    return torch.compile(_update, fullgraph=True)
