"""The baseline: plain torch.nn layers in float32, one model at a time, with encoders run at every step.

It gets the product's own starting weights, batches and masks, so that only the way of computing differs. It
spends no time on validation, and returns its last step.
"""

import copy
from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn

from benchmarks.plain_model import PlainAutoencoder, SetDecoder
from precompute.experiment.context import HeldOut
from precompute.models.autoencoder import stacks
from precompute.models.autoencoder.batches import Batch, draw_subset_bank, generate_batches
from precompute.models.autoencoder.context import TrainingContext
from precompute.models.autoencoder.loop import Schedule
from precompute.models.autoencoder.training import create_starting_weights
from precompute.models.autoencoder.transfer import create_starting_decoder
from precompute.models.protocol import TargetSubset
from precompute.preprocessing.prepare import PreparedData
from precompute.preprocessing.splits import Repeat

Network = Callable[[Tensor, Tensor], Tensor]
REPEAT = Repeat(0)


def train_gold(data: PreparedData, context: TrainingContext, state: str) -> tuple[PlainAutoencoder, float]:
    settings, training = context.settings, data.get_fold(REPEAT)[state].training
    model = PlainAutoencoder.from_weights(create_starting_weights(context, training, REPEAT), settings)
    schedule = context.create_schedule(settings.gold_steps, 1, includes_encoder=True)
    for name in schedule.fixed_weights:
        model.get_parameter(name).requires_grad_(False)
    batches = generate_batches([training], settings.gold_steps, REPEAT, settings, context.device)
    _fit(model.to(context.device), model, batches, schedule)
    return model, _compute_held_out_loss(data, context, model, model, state)


def train_transfer(
    data: PreparedData,
    context: TrainingContext,
    sources: list[PlainAutoencoder],
    target: str,
    averages_decoders: bool = True,
) -> float:
    """Without `averages_decoders`, a warm set projects to one decoder, as in release 0.1.0."""
    settings, untrained = context.settings, context.get_random_weights(REPEAT)
    models = sources if settings.decoder == "warm" else [PlainAutoencoder.from_weights(untrained, settings)]
    branches = [
        copy.deepcopy(model.decoder).requires_grad_() for model in (models if averages_decoders else models[:1])
    ]
    decoder: nn.Module = branches[0]
    if len(sources) > 1:
        start = create_starting_decoder(context, [stacks.select_weights(untrained, "decoder")] * len(sources), REPEAT)
        if not averages_decoders:
            start["projection.weight"] = torch.eye(settings.width).repeat(len(sources), 1)[None] / len(sources)
            start["projection.bias"] = torch.zeros(1, 1, settings.width)
        decoder = SetDecoder(start, branches)
    decoder.to(context.device).train()
    subset = TargetSubset(target, REPEAT, data.get_fold(REPEAT)[target].subset)
    bank, batches = draw_subset_bank(subset, settings, context.device)

    def predict(signal: Tensor, input_mask: Tensor) -> Tensor:
        with torch.no_grad():
            latents = torch.cat([source.encoder(signal, input_mask) for source in sources], dim=-1)
        return decoder(latents)

    _fit(decoder, predict, map(bank.take, batches), context.create_schedule(len(batches), 1, includes_encoder=False))
    return _compute_held_out_loss(data, context, decoder, predict, target)


def _fit(module: nn.Module, network: Network, batches: Iterable[Batch], schedule: Schedule) -> None:
    optimizer = torch.optim.AdamW(
        module.parameters(), weight_decay=schedule.adam.weight_decay, betas=(schedule.adam.beta1, schedule.adam.beta2)
    )
    for step, ((signal,), (input_mask,), (loss_mask,)) in enumerate(batches):
        optimizer.param_groups[0]["lr"] = schedule.get_learning_rate(step)
        optimizer.zero_grad()
        (((network(signal, input_mask) - signal) ** 2 * loss_mask).sum() / loss_mask.sum()).backward()
        optimizer.step()
        schedule.on_step()


@torch.no_grad()
def _compute_held_out_loss(
    data: PreparedData, context: TrainingContext, module: nn.Module, network: Network, target: str
) -> float:
    module.eval()
    batch = Batch.from_samples([HeldOut(data, target, REPEAT).samples], context.device, torch.float32)
    signals, masks, weights = (part[0].split(128) for part in batch)
    errors = sum(((network(s, m) - s) ** 2 * w).sum() for s, m, w in zip(signals, masks, weights, strict=True))
    return float(errors / batch.loss_mask.sum())
