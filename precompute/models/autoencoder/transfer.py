"""Transfer (section 3.3): frozen source encoders under a decoder that adapts on the target's 1%."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, groupby

import torch
from torch import Tensor

from precompute.masking.loss import Prediction
from precompute.masking.samples import Samples
from precompute.models.autoencoder import stacks
from precompute.models.autoencoder.batches import Batch, draw_subset_bank, take_samples
from precompute.models.autoencoder.context import TrainingContext
from precompute.models.autoencoder.loop import ForwardOutput, fit, split_into_batches
from precompute.models.autoencoder.network import Weights, decode, decode_tokens, encode
from precompute.models.autoencoder.output_layer import solve_output_layer
from precompute.models.autoencoder.settings import AutoencoderSettings
from precompute.models.protocol import Parameters, SourceSet, TargetSubset
from precompute.preprocessing.splits import Repeat


def count_branches(sources: SourceSet, settings: AutoencoderSettings) -> int:
    """How many decoders the transfer from `sources` trains."""
    return len(sources) if settings.decoder == "warm" else 1


def create_starting_decoder(context: TrainingContext, gold_decoders: list[Weights], repeat: Repeat) -> Weights:
    """A warm set starts as the mean of its members' predictions, with each member's decoder as one branch.

    Their weights cannot be averaged, since each source has principal components of its own. A fresh set's projection
    starts as the mean of its members' latents.
    """
    settings, joined_width = context.settings, len(gold_decoders) * context.settings.width
    warm = settings.decoder == "warm"
    decoders = gold_decoders if warm else [stacks.select_weights(context.get_random_weights(repeat), "decoder")]
    decoder = stacks.concatenate([stacks.convert(weights, context.device) for weights in decoders])
    if (count := len(gold_decoders)) > 1:
        projection = torch.eye(joined_width) if warm else torch.eye(settings.width).repeat(count, 1) / count
        decoder |= {"projection.weight": projection[None], "projection.bias": torch.zeros(1, 1, projection.shape[1])}
    return stacks.convert(decoder, context.device)


class Adaptation:
    """The transfers from some sources to one target in one repeat. They share its 1%, its batches and its masks."""

    def __init__(
        self, context: TrainingContext, sources: Mapping[str, Parameters], subset: TargetSubset, samples: Samples
    ) -> None:
        self.context, self.subset, self.sources = context, subset, sources
        self.bank, self.batches = draw_subset_bank(subset, context.settings, context.device)
        self._held_out = Batch.from_samples([samples], context.device, torch.float32)
        self._read_decoder = cache(lambda source: stacks.from_parameters(sources[source], "decoder"))
        latents = map(self._encode, context.split_into_stacks(list(sources.values()), includes_encoder=True))
        self._bank_latents, self._held_out_latents = map(torch.cat, zip(*latents, strict=True))

    def run(self, source_sets: Sequence[SourceSet]) -> Iterator[Prediction]:
        """Train a decoder for each set, and predict the held-out samples."""
        first_model = 0
        for same_size in (list(group) for _, group in groupby(source_sets, key=len)):
            branch_count = count_branches(same_size[0], self.context.settings)
            for stack in self.context.split_into_stacks(same_size, False, branch_count):
                yield from self.predict(self.train(stack), stack, first_model)
                first_model += len(stack)

    def train(self, source_sets: Sequence[SourceSet]) -> Weights:
        """A stack of adapted decoders, for sets of one size."""
        settings, get_latents = self.context.settings, self._bind_latents(self._bank_latents, source_sets)

        def forward(decoders: Weights, indices: Tensor) -> ForwardOutput:
            signal, loss_mask = (take_samples(part, indices) for part in (self.bank.signal, self.bank.loss_mask))
            return ForwardOutput(decode(decoders, get_latents(indices), settings), signal, loss_mask)

        start = stacks.concatenate([self.create_decoder(sources) for sources in source_sets])
        schedule = self.context.create_schedule(len(self.batches), len(start["decoder.output.bias"]), False)
        decoders = fit(start, forward, zip(self.batches), schedule)
        if not settings.output_ridge:
            return decoders
        signal, _, loss_mask = self.bank
        decoded = (
            (decode_tokens(decoders, get_latents(indices).float(), settings), signal[:, indices], loss_mask[:, indices])
            for indices in split_into_batches(signal.shape[1], self.context.device)
        )
        return solve_output_layer(decoders, decoded, [self.subset.windows], settings)

    def predict(
        self, decoders: Weights, source_sets: Sequence[SourceSet], first_model: int = 0
    ) -> Iterator[Prediction]:
        get_latents = self._bind_latents(self._held_out_latents, source_sets)
        for indices in split_into_batches(self._held_out.signal.shape[1], self.context.device):
            reconstruction = decode(decoders, get_latents(indices), self.context.settings)
            yield Prediction(reconstruction.cpu().numpy(), indices, first_model)

    def create_decoder(self, sources: SourceSet) -> Weights:
        is_warm = self.context.settings.decoder == "warm"
        decoders = [self._read_decoder(source) if is_warm else {} for source in sources]
        return create_starting_decoder(self.context, decoders, self.subset.repeat)

    def _bind_latents(self, latents: Tensor, sets: Sequence[SourceSet]) -> Callable[[Tensor | slice], Tensor]:
        rows = torch.tensor([list(self.sources).index(source) for source in chain(*sets)], device=latents.device)

        def get_latents(indices: Tensor | slice) -> Tensor:
            members = take_samples(latents, indices).index_select(0, rows).unflatten(0, (len(sets), -1))
            return members.permute(0, 2, 3, 1, 4).flatten(3)  # Eq. 5: (sets, samples, tokens, sources * width)

        return get_latents

    def _encode(self, sources: Sequence[Parameters]) -> list[Tensor]:
        """(sources, samples, tokens, width) for the bank and the held-out samples. Frozen encoders run only once."""
        settings, device, latents = self.context.settings, self.context.device, []
        stack = stacks.concatenate([stacks.convert(stacks.from_parameters(one, "encoder"), device) for one in sources])
        for samples in (self.bank, self._held_out):
            encoders = stacks.convert(stack, samples.signal.dtype)
            batches = map(samples.take, split_into_batches(samples.signal.shape[1], device))
            latents.append(torch.cat([encode(encoders, signal, mask, settings) for signal, mask, _ in batches], 1))
        return latents
