"""Masked windows on the device."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from precompute.masking.masks import draw_masks
from precompute.masking.samples import Samples, draw_samples
from precompute.models.autoencoder.device import get_training_dtype
from precompute.models.autoencoder.settings import AutoencoderSettings
from precompute.models.protocol import TargetSubset
from precompute.preprocessing.splits import Repeat
from precompute.preprocessing.window_set import WindowSet, concatenate_windows
from precompute.randomness import create_generator


class Batch(NamedTuple):
    """Each is (models or 1, samples, frames, regions). See `Samples`."""

    signal: Tensor
    input_mask: Tensor
    loss_mask: Tensor

    @classmethod
    def from_samples(cls, samples: Sequence[Samples], device: torch.device, dtype: torch.dtype) -> Batch:
        """One element of `samples` for each model; all have the same masks."""
        signal, loss_mask = (
            torch.from_numpy(arrays[0][None] if len(arrays) == 1 else np.stack(arrays)).to(device, dtype)
            for arrays in ([one.signal for one in samples], [one.loss_mask for one in samples])
        )
        return cls(signal, torch.from_numpy(samples[0].input_mask[None]).to(device), loss_mask)

    def take(self, indices: Tensor | slice) -> Batch:
        return Batch(*(take_samples(part, indices) for part in self))


def take_samples(stack: Tensor, indices: Tensor | slice) -> Tensor:
    """index_select copies whole rows, which is several times quicker than indexing."""
    return stack[:, indices] if isinstance(indices, slice) else stack.index_select(1, indices)


def draw_batch_indices(total: int, steps: int, settings: AutoencoderSettings, generator: np.random.Generator) -> Tensor:
    """(steps, batch), in shuffled epochs."""
    count = steps * settings.batch_size
    epochs = np.concatenate([generator.permutation(total) for _ in range(-(-count // total))])
    return torch.from_numpy(epochs[:count]).view(steps, settings.batch_size)


def generate_batches(
    window_sets: Sequence[WindowSet], steps: int, repeat: Repeat, settings: AutoencoderSettings, device: torch.device
) -> Iterator[Batch]:
    """A batch for each step. A model's batches and masks do not depend on the other models of its stack."""
    joined, dtype = concatenate_windows(window_sets), get_training_dtype(settings, device)
    frames, frame_indices = torch.from_numpy(joined.frames), torch.from_numpy(joined.get_frame_indices()).to(device)
    unusable = frames[joined.starts].isnan()
    usable = ~unusable.to(device) if unusable.any() else None
    frames = frames.nan_to_num_(0).to(device, dtype)
    by_model = [draw_batch_indices(len(w), steps, settings, create_generator("batches", repeat)) for w in window_sets]
    first_windows = torch.tensor([0, *map(len, window_sets[:-1])]).cumsum(0)[:, None]
    generator = create_generator("training masks", repeat)
    for step, indices in enumerate((first_windows + torch.stack(by_model, dim=1)).to(device)):
        masks = draw_masks(settings.batch_size, frames.shape[1], settings, generator, step * settings.batch_size)
        hidden_regions, hidden_frames = (torch.from_numpy(part).to(device) for part in masks)
        input_mask = hidden_frames[None, :, :, None] | hidden_regions[None, :, None, :]
        rows = frame_indices[indices]
        signal = frames.index_select(0, rows.flatten()).unflatten(0, rows.shape)
        loss_mask = input_mask if usable is None else input_mask & usable[indices][:, :, None]
        yield Batch(signal, input_mask, loss_mask.to(dtype))


def draw_subset_bank(subset: TargetSubset, settings: AutoencoderSettings, device: torch.device) -> tuple[Batch, Tensor]:
    """The 1% under a fixed bank of masks, so that frozen encoders run once, and the batches drawn from it."""
    generator, size = (
        create_generator("bank", subset.state, subset.repeat),
        max(settings.bank_samples, len(subset.windows)),
    )
    samples = draw_samples(subset.windows, size, settings, generator)
    bank = Batch.from_samples([samples], device, get_training_dtype(settings, device))
    return bank, draw_batch_indices(size, settings.transfer_steps, settings, generator).to(device)
