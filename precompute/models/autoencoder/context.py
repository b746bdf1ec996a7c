"""What every part of the autoencoder's training needs: the settings, the device and its limits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import torch

from precompute.execution.batching import split_evenly
from precompute.models.autoencoder import stacks
from precompute.models.autoencoder.device import get_training_dtype
from precompute.models.autoencoder.initialization import FIXED_WEIGHTS
from precompute.models.autoencoder.loop import Schedule
from precompute.models.autoencoder.memory import count_fitting_models
from precompute.models.autoencoder.network import Weights, create_random_weights
from precompute.models.autoencoder.optimizer import AdamOptions
from precompute.models.autoencoder.settings import AutoencoderSettings
from precompute.preprocessing.splits import Repeat
from precompute.randomness import create_seed


@lru_cache(maxsize=1)
def _create_cached_weights(
    settings: AutoencoderSettings, region_count: int, repeat: Repeat, device: torch.device
) -> Weights:
    """Every fresh decoder starts from these, and drawing them takes a second at the paper's size."""
    generator = create_torch_generator("weights", repeat)
    return stacks.convert(create_random_weights(settings, region_count, generator), device)


def create_torch_generator(*purpose: object) -> torch.Generator:
    """Always on the CPU, so that every device sees the same draws."""
    return torch.Generator().manual_seed(create_seed(*purpose))


@dataclass(frozen=True)
class TrainingContext:
    settings: AutoencoderSettings
    region_count: int
    device: torch.device
    on_step: Callable[[int, bool], object] = lambda model_count, includes_encoder: None
    oom_retry_count: int = 0
    """Each retry halves the stacks."""
    workers_per_device: int = 1
    """How many processes share this GPU's memory."""

    @property
    def dtype(self) -> torch.dtype:
        return get_training_dtype(self.settings, self.device)

    def get_random_weights(self, repeat: Repeat) -> Weights:
        """All models of a repeat share these draws, which takes one source of noise out of their differences."""
        return dict(_create_cached_weights(self.settings, self.region_count, repeat, self.device))

    def create_schedule(self, steps: int, model_count: int, includes_encoder: bool) -> Schedule:
        settings = self.settings
        warm = not includes_encoder and settings.decoder == "warm"
        rate, warm_up = (settings.warm_learning_rate, 0.0) if warm else (settings.learning_rate, settings.warm_up_share)
        fixed = FIXED_WEIGHTS if settings.initialization == "components" and includes_encoder else frozenset()
        on_step = partial(self.on_step, model_count, includes_encoder)
        adam = AdamOptions(settings.weight_decay, settings.adam_beta1, settings.adam_beta2)
        rate_shares = dict.fromkeys(("projection.weight", "projection.bias"), settings.projection_rate_share)
        return Schedule(steps, rate, warm_up, adam, self.dtype, fixed, rate_shares, on_step)

    def split_into_stacks[Item](
        self, items: Sequence[Item], includes_encoder: bool, branch_count: int = 1
    ) -> list[tuple[Item, ...]]:
        """Split one work item's models, of `branch_count` decoders each, into the stacks that fit the device."""
        fitting = count_fitting_models(
            self.settings, self.region_count, includes_encoder, self.device, self.workers_per_device
        )
        max_size = min(fitting // branch_count, self.settings.stack_size) // 2**self.oom_retry_count
        return split_evenly(items, max(max_size, 1))
