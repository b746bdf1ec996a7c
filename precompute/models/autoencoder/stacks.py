"""Building stacks of models from other stacks, and taking them apart."""

from collections.abc import Sequence

import torch

from precompute.models.autoencoder.network import Weights
from precompute.models.protocol import Parameters


def concatenate(stacks: Sequence[Weights]) -> Weights:
    return {name: torch.cat([stack[name] for stack in stacks]) for name in stacks[0]}


def select_model(stack: Weights, index: int) -> Weights:
    return {name: tensor[index : index + 1].clone() for name, tensor in stack.items()}


def select_weights(stack: Weights, prefix: str) -> Weights:
    return {name: tensor for name, tensor in stack.items() if name.startswith(prefix)}


def convert(stack: Weights, to: torch.device | torch.dtype) -> Weights:
    return {name: tensor.to(to) for name, tensor in stack.items()}


def from_parameters(parameters: Parameters, prefix: str = "") -> Weights:
    """Only the arrays whose names start with `prefix` are read."""
    return {name: torch.from_numpy(parameters[name]) for name in parameters if name.startswith(prefix)}


def to_parameters(stack: Weights) -> Parameters:
    return {name: tensor.cpu().numpy() for name, tensor in stack.items()}
