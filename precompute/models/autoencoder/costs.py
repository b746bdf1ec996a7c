"""What the autoencoder's operations take: in theory for the progress bar, and measured for a dry run."""

import math
from dataclasses import replace

import numpy as np

from precompute.masking.loss import sum_squared_errors
from precompute.masking.samples import Samples
from precompute.models.autoencoder import stacks
from precompute.models.autoencoder.context import TrainingContext
from precompute.models.autoencoder.device import read_clock
from precompute.models.autoencoder.settings import AutoencoderSettings
from precompute.models.autoencoder.training import train_stack
from precompute.models.autoencoder.transfer import Adaptation
from precompute.models.protocol import TargetSubset, TrainingData, Workload, measure_seconds

SAMPLE_STEPS = 30
SAMPLE_COUNT = 256
BASELINE_STEPS = 400  # one target's baselines take about as long as this many gold steps at the `cpu` preset


def get_step_cost(settings: AutoencoderSettings, includes_encoder: bool) -> int:
    """In layers. The patch and output layers count as one each."""
    return settings.decoder_layers + 1 + includes_encoder * (settings.encoder_layers + 1)


def compute_relative_costs(settings: AutoencoderSettings) -> Workload:
    """A float32 forward pass counts as half a step."""
    full, decoder = get_step_cost(settings, True), get_step_cost(settings, False)
    passes = settings.held_out_samples / settings.batch_size / 2
    costs = Workload(settings.gold_steps * full, settings.fraction_steps * full, passes * (full - decoder))
    return _set_decoder_cost(costs, (settings.transfer_steps + passes) * decoder, settings)._replace(
        baselines=BASELINE_STEPS * full
    )


def measure_unit_costs(
    context: TrainingContext, data: TrainingData, subset: TargetSubset, samples: Samples
) -> Workload:
    """Seconds, extrapolated from a few steps of a full stack."""
    settings, step_ends = context.settings, []
    scale = max(len(samples) / SAMPLE_COUNT, 1)
    samples, transfer_steps = samples.take(slice(SAMPLE_COUNT)), min(settings.transfer_steps, SAMPLE_STEPS)
    reduced = {"transfer_steps": transfer_steps, "bank_samples": math.ceil(settings.bank_samples / scale)}
    context = replace(
        context,
        settings=settings.model_copy(update=reduced),
        on_step=lambda *_: step_ends.append(read_clock(context.device)),
    )
    stack = context.split_into_stacks([data] * settings.stack_size, includes_encoder=True)[-1]
    fit_seconds, weights = measure_seconds(lambda: train_stack(context, stack, subset.repeat, SAMPLE_STEPS))
    step_seconds = float(np.median(np.diff(step_ends)))  # most steps fall between two validation checks
    sources = {str(i): stacks.to_parameters(stacks.select_model(weights, i)) for i in range(len(stack))}
    encoding_seconds, adaptation = measure_seconds(lambda: Adaptation(context, sources, subset, samples))
    sets = context.split_into_stacks([("0",)] * settings.stack_size, includes_encoder=False)[-1]
    decoder_seconds, decoders = measure_seconds(lambda: adaptation.train(sets))
    if extra_steps := settings.transfer_steps - transfer_steps:
        decoder_seconds += extra_steps * float(np.median(np.diff(step_ends[-transfer_steps:])))
    scoring_seconds, _ = measure_seconds(
        lambda: sum_squared_errors(adaptation.predict(decoders, sets), samples, len(sets))
    )
    gold, fraction = (
        (fit_seconds + (steps - SAMPLE_STEPS) * step_seconds) / len(stack)
        for steps in (settings.gold_steps, settings.fraction_steps)
    )
    costs = Workload(gold, fraction, scale * encoding_seconds / len(stack))
    return _set_decoder_cost(costs, (decoder_seconds + scale * scoring_seconds) / len(sets), settings)


def _set_decoder_cost(costs: Workload, cost: float, settings: AutoencoderSettings) -> Workload:
    """A warm set has a decoder for each member."""
    return costs._replace(members=cost) if settings.decoder == "warm" else costs._replace(transfers=cost)
