"""The masked autoencoder as a `TransferModel`."""

import gc
import math
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property

import numpy as np
import torch

from precompute.masking.loss import Prediction
from precompute.masking.samples import Samples
from precompute.models.autoencoder import stacks
from precompute.models.autoencoder.batches import Batch
from precompute.models.autoencoder.context import TrainingContext
from precompute.models.autoencoder.costs import compute_relative_costs, get_step_cost, measure_unit_costs
from precompute.models.autoencoder.description import list_autoencoder_departures
from precompute.models.autoencoder.device import choose_device, describe_hardware
from precompute.models.autoencoder.loop import split_into_batches
from precompute.models.autoencoder.memory import (
    CPU_STACK_BYTES,
    count_weights,
    estimate_latent_bytes,
    estimate_model_bytes,
)
from precompute.models.autoencoder.network import Weights, encode, reconstruct
from precompute.models.autoencoder.settings import AutoencoderSettings
from precompute.models.autoencoder.training import train_stack
from precompute.models.autoencoder.transfer import Adaptation
from precompute.models.protocol import (
    MAX_WORKER_THREADS,
    Parameters,
    SourceSet,
    TargetSubset,
    TrainingData,
    TransferModel,
    Workload,
)
from precompute.preprocessing.splits import Repeat
from taskonomy_core.study.autoencoder_text import describe_autoencoder

# A work item's stacks are sized to the whole card, and capturing a CUDA graph needs exclusive use of it.
_GPU_LOCK = threading.Lock()


class AutoencoderModel(TransferModel):
    settings: AutoencoderSettings
    settings_class = AutoencoderSettings
    has_seed_noise = True
    packages = ("torch",)

    @cached_property
    def context(self) -> TrainingContext:
        device, runtime, workers_per_device = choose_device(self.device), self.runtime, 1
        if runtime.process_index is not None:
            workers_per_device = runtime.worker_count
            if device == torch.device("cuda"):
                device = torch.device("cuda", runtime.process_index % torch.cuda.device_count())
                workers_per_device = math.ceil(runtime.worker_count / torch.cuda.device_count())
        settings = self.settings

        def report_step(model_count: int, includes_encoder: bool) -> None:
            runtime.report_progress(model_count * get_step_cost(settings, includes_encoder))

        return TrainingContext(
            settings, self.region_count, device, report_step, runtime.oom_retry_count, workers_per_device
        )

    def fit(self, data: Sequence[TrainingData], repeat: Repeat, is_fraction: bool = False) -> Iterator[Parameters]:
        steps = self.settings.fraction_steps if is_fraction else self.settings.gold_steps
        for group in self.context.split_into_stacks(data, includes_encoder=True):
            stack = train_stack(self.context, group, repeat, steps, is_fraction)
            yield from (stacks.to_parameters(stacks.select_model(stack, index)) for index in range(len(group)))

    def predict(self, parameters: Parameters, samples: Samples) -> Iterator[Prediction]:
        weights, batch = self._load(parameters), Batch.from_samples([samples], self.context.device, torch.float32)
        for indices in split_into_batches(len(samples), self.context.device):
            signal, input_mask, _ = batch.take(indices)
            yield Prediction(reconstruct(weights, signal, input_mask, self.settings).cpu().numpy(), indices)

    def transfer(
        self,
        sources: Mapping[str, Parameters],
        source_sets: Sequence[SourceSet],
        subset: TargetSubset,
        samples: Samples,
    ) -> Iterator[Prediction]:
        return Adaptation(self.context, sources, subset, samples).run(source_sets)

    def encode(self, parameters: Parameters, signal: np.ndarray) -> np.ndarray:
        """The mean of a window's tokens."""
        weights, device, latents = self._load(parameters), self.context.device, []
        for indices in split_into_batches(len(signal), device):
            batch = torch.from_numpy(signal[None, indices]).to(device)
            latents.append(encode(weights, batch, torch.zeros_like(batch, dtype=torch.bool), self.settings)[0].mean(1))
        return torch.cat(latents).cpu().numpy()

    def compute_gradients(self, parameters: Parameters, samples: Samples) -> np.ndarray:
        signal, input_mask, _ = Batch.from_samples([samples], self.context.device, torch.float32)
        is_hidden = input_mask[0, :, 0].float()  # (samples, regions)
        shift = torch.zeros_like(is_hidden, requires_grad=True)
        means = reconstruct(self._load(parameters), signal + shift[:, None], input_mask, self.settings)[0].mean(1)
        totals = (means * is_hidden).sum(0).unbind()
        return torch.stack([torch.autograd.grad(t, shift, retain_graph=True)[0].sum(0) for t in totals]).cpu().numpy()

    def describe(self) -> str:
        return describe_autoencoder(self.settings.model_dump())

    def list_departures(self) -> list[str]:
        return list_autoencoder_departures(self.settings)

    def describe_hardware(self) -> str:
        return describe_hardware(self.settings, self.context.device)

    @contextmanager
    def reserve_workers(self) -> Iterator[int]:
        thread_count = torch.get_num_threads()
        try:
            yield min(thread_count, MAX_WORKER_THREADS) if self._fits_one_core() else 1
        finally:
            torch.set_num_threads(thread_count)
            torch.cuda.empty_cache()  # worker processes may need the memory next

    @contextmanager
    def activate(self) -> Iterator[None]:
        is_local_process = self.runtime.process_index is not None
        core_count = (os.process_cpu_count() or 1) // self.runtime.worker_count if is_local_process else 1
        torch.set_num_threads(1 if self._fits_one_core() else max(torch.get_num_threads(), core_count))
        with _GPU_LOCK if self.context.device.type == "cuda" else nullcontext():
            if self.runtime.oom_retry_count:
                gc.collect()  # the traceback of the last attempt holds its tensors in a cycle
                torch.cuda.empty_cache()
            try:
                yield
            except torch.OutOfMemoryError as error:
                raise MemoryError from error

    def get_relative_costs(self) -> Workload:
        return compute_relative_costs(self.settings)

    def measure_costs(self, data: TrainingData, subset: TargetSubset, samples: Samples) -> Workload:
        return measure_unit_costs(self.context, data, subset, samples)

    def estimate_bytes(self) -> tuple[int, int]:
        device, device_bytes = self.context.device, 0
        if device.type == "cuda":
            device_bytes = torch.cuda.max_memory_reserved(device) + estimate_latent_bytes(self.settings)
        return 4 * count_weights(self.settings, self.region_count, includes_encoder=True), device_bytes

    def _load(self, parameters: Parameters) -> Weights:
        return stacks.convert(stacks.from_parameters(parameters), self.context.device)

    def _fits_one_core(self) -> bool:
        size = estimate_model_bytes(self.settings, self.region_count, includes_encoder=True)
        return self.context.device.type == "cpu" and size <= CPU_STACK_BYTES
