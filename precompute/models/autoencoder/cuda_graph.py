"""Running a training step as a CUDA graph. Launched from Python, its hundreds of kernels leave a GPU mostly idle."""

from collections.abc import Callable, Sequence
from functools import cache

import torch
from torch import Tensor

Step = Callable[[Sequence[Tensor]], None]


def capture_cuda_graph(step: Step, device: torch.device) -> Step:
    """`step` must do the same work on the same tensors each time, but for the values that it is called with."""
    return _CapturedStep(step, device) if device.type == "cuda" else step


@cache
def _get_capture_stream(device: torch.device) -> torch.cuda.Stream:
    """Only one, since cuBLAS keeps a workspace for each."""
    return torch.cuda.Stream(device)


class _CapturedStep:
    def __init__(self, step: Step, device: torch.device) -> None:
        self._step, self._device = step, device
        self._inputs: list[Tensor] = []
        self._graph = torch.cuda.CUDAGraph()

    def __call__(self, inputs: Sequence[Tensor]) -> None:
        if not self._inputs:
            return self._run_and_capture(inputs)
        for recorded, given in zip(self._inputs, inputs, strict=True):
            recorded.copy_(given)
        self._graph.replay()

    def _run_and_capture(self, inputs: Sequence[Tensor]) -> None:
        """Recording runs nothing, and needs a run before it in which libraries load and kernels compile."""
        self._inputs = [tensor.clone() for tensor in inputs]
        stream = _get_capture_stream(self._device)
        stream.wait_stream(torch.cuda.current_stream(self._device))
        with torch.cuda.device(self._device), torch.cuda.stream(stream):
            self._step(self._inputs)
            with torch.cuda.graph(self._graph, stream=stream):
                self._step(self._inputs)
