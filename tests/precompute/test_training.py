import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

from benchmarks import plain_training
from benchmarks.plain_model import PlainAutoencoder
from precompute.experiment.baselines import score_baselines
from precompute.experiment.context import Context, Experiment, HeldOut
from precompute.experiment.similarity import compute_pairwise_correlations
from precompute.masking.samples import draw_held_out_samples
from precompute.models import load_settings
from precompute.models.autoencoder import loop, optimizer, stacks
from precompute.models.autoencoder.batches import Batch, draw_subset_bank, generate_batches
from precompute.models.autoencoder.context import TrainingContext
from precompute.models.autoencoder.initialization import FIXED_WEIGHTS, compute_patch_components
from precompute.models.autoencoder.loop import EarlyStopping
from precompute.models.autoencoder.model import AutoencoderModel
from precompute.models.autoencoder.network import reconstruct
from precompute.models.autoencoder.training import create_starting_weights, train_stack
from precompute.models.autoencoder.transfer import Adaptation
from precompute.models.protocol import TargetSubset, TrainingData
from precompute.preprocessing.splits import Repeat
from precompute.preprocessing.window_set import WindowSet
from tests.support import TINY, change_settings, prepare_files

A, B, C, D = (f"SIM_s0{number}" for number in range(1, 5))
FIRST = Repeat(0)


@pytest.fixture(scope="module")
def data(small_dataset):
    return prepare_files(small_dataset)


def create_context(data, device="cpu"):
    return TrainingContext(data.settings, len(data.regions), torch.device(device))


def get_training_data(data, *states):
    fold = data.get_fold(FIRST)
    return [TrainingData(fold[state].training, fold[state].validation) for state in states]


def train_gold(data, models):
    return train_stack(create_context(data), models, FIRST, data.settings.gold_steps)


def replace_frames(data, state, frames):
    return replace(data, windows=data.windows | {state: replace(data.windows[state], frames=frames)})


@pytest.fixture(scope="module")
def gold(data):
    stack = train_gold(data, get_training_data(data, A, B, C, D))
    return {state: stacks.select_model(stack, index) for index, state in enumerate((A, B, C, D))}


def get_held_out_batch(data):
    return Batch.from_samples([HeldOut(data, A, FIRST).samples], torch.device("cpu"), torch.float32)


def compute_outputs(data, weights):
    signal, input_mask, _ = get_held_out_batch(data)
    return reconstruct(weights, signal, input_mask, data.settings)


def score_gold(data, weights):
    model = Experiment(data, AutoencoderModel, "cpu").create_model()
    return Context(data, model, None).score_model(stacks.to_parameters(weights), A, FIRST)


def create_adaptation(data, gold, device="cpu"):
    sources = {state: stacks.to_parameters(weights) for state, weights in gold.items()}
    subset = TargetSubset(A, FIRST, data.get_fold(FIRST)[A].subset)
    return Adaptation(create_context(data, device), sources, subset, HeldOut(data, A, FIRST).samples)


def score_decoders(data, adaptation, decoders, sets):
    return HeldOut(data, A, FIRST).score(adaptation.predict(decoders, sets), len(sets))


@pytest.mark.parametrize("initialization", ["components", "random"])
def test_training_equals_plain_adamw_with_cosine_annealing(data, initialization, monkeypatch):
    monkeypatch.setattr(loop, "VALIDATION_TOLERANCE", np.inf)
    data = change_settings(data, initialization=initialization, warm_up_share=0.2)
    (one,) = get_training_data(data, B)
    gold = {B: train_gold(data, [one])}
    plain = PlainAutoencoder.from_weights(create_starting_weights(create_context(data), one.training, FIRST), TINY)
    for name in FIXED_WEIGHTS if initialization == "components" else ():
        plain.get_parameter(name).requires_grad_(False)
    adamw = torch.optim.AdamW(
        plain.parameters(), TINY.learning_rate, (TINY.adam_beta1, TINY.adam_beta2), weight_decay=TINY.weight_decay
    )
    rates = torch.optim.lr_scheduler
    warm_up = rates.LinearLR(adamw, 1 / (0.2 * TINY.gold_steps), total_iters=1)
    schedule = rates.ChainedScheduler([warm_up, rates.CosineAnnealingLR(adamw, TINY.gold_steps)])
    for (signal,), (input_mask,), _ in generate_batches(
        [one.training], TINY.gold_steps, FIRST, TINY, torch.device("cpu")
    ):
        adamw.zero_grad()
        nn.functional.mse_loss(
            plain.decoder(plain.encoder(signal, input_mask))[input_mask], signal[input_mask]
        ).backward()
        adamw.step()
        schedule.step()
    (signal,), (input_mask,), _ = get_held_out_batch(data)
    expected = plain.decoder(plain.encoder(signal, input_mask))
    torch.testing.assert_close(compute_outputs(data, gold[B])[0], expected, atol=1e-4, rtol=0)
    loss = nn.functional.mse_loss(expected[input_mask], signal[input_mask]).item()
    assert score_gold(data, gold[B])["loss"] == pytest.approx(loss, rel=1e-5)


@pytest.mark.parametrize("decoder", ["fresh", "warm"])
@pytest.mark.parametrize("sources", [(B,), (B, C, D)])
def test_adaptation_equals_plain_torch_layers(data, gold, decoder, sources):
    data = change_settings(data, decoder=decoder, warm_learning_rate=3e-3)
    (found,) = HeldOut(data, A, FIRST).score(create_adaptation(data, gold).run([sources]))
    models = [PlainAutoencoder.from_weights(gold[source], TINY) for source in sources]
    assert found["loss"] == pytest.approx(
        plain_training.train_transfer(data, create_context(data), models, A), rel=1e-4
    )


def test_models_in_a_stack_do_not_affect_each_other(data, gold):
    (one,) = get_training_data(data, A)
    outlier = one._replace(training=replace(one.training, frames=1000 * one.training.frames).take(slice(5)))
    beside_another = stacks.select_model(train_gold(data, [outlier, *get_training_data(data, B)]), 1)
    torch.testing.assert_close(compute_outputs(data, beside_another), compute_outputs(data, gold[B]), atol=1e-4, rtol=0)
    assert not torch.allclose(compute_outputs(data, gold[A]), compute_outputs(data, gold[B]), atol=1e-3)

    adaptation = create_adaptation(data, gold)
    alone, together = ([(C, D)], [(B, C), (C, D)])
    losses = [
        [score["loss"] for score in score_decoders(data, adaptation, adaptation.train(sets), sets)]
        for sets in (alone, together)
    ]
    assert losses[0][0] == pytest.approx(losses[1][1], rel=1e-6)
    assert losses[1][0] != pytest.approx(losses[1][1], rel=1e-6)


@pytest.mark.parametrize("decoder", ["fresh", "warm"])
def test_frozen_encoders_stay_frozen(data, gold, decoder):
    before = {state: stacks.select_model(weights, 0) for state, weights in gold.items()}
    adaptation = create_adaptation(change_settings(data, decoder=decoder), gold)
    start, trained = adaptation.create_decoder((B, C)), adaptation.train([(B, C)])
    torch.testing.assert_close(gold, before, atol=0, rtol=0)
    assert {name.partition(".")[0] for name in trained} == {"decoder", "projection"}
    assert all(not torch.equal(trained[name], start[name]) for name in trained)


def test_a_warm_set_starts_as_the_mean_of_its_members_predictions(data, gold):
    adaptation = create_adaptation(data, gold)
    signal, input_mask, _ = get_held_out_batch(data)
    mean_prediction = (compute_outputs(data, gold[B]) + compute_outputs(data, gold[C])) / 2
    (found,) = score_decoders(data, adaptation, adaptation.create_decoder((B, C)), [(B, C)])
    assert found["loss"] == pytest.approx(
        nn.functional.mse_loss(mean_prediction[input_mask], signal[input_mask]).item(), 1e-5
    )


def test_a_source_depends_on_no_other_state_and_no_held_out_subject(data, gold):
    windows = data.windows[B]
    frames = windows.frames.copy()
    frames[data.get_fold(FIRST)[B].held_out.get_frame_indices()] = 7
    altered = replace_frames(replace_frames(data, B, frames), A, -data.windows[A].frames)
    weights = stacks.select_model(train_gold(altered, get_training_data(altered, A, B, C, D)), 1)
    torch.testing.assert_close(weights, gold[B], atol=0, rtol=0)


def test_patch_components_recover_a_planted_slow_pattern():
    rng, pattern = np.random.default_rng(0), np.array([0.6, 0.0, -0.8])
    frames = 5 + 3 * rng.standard_normal((2000, 1)).repeat(20, axis=0) * pattern + rng.standard_normal((40_000, 3))
    windows = WindowSet(frames.astype(np.float32), 20 * np.arange(2000), np.zeros(2000, int), 20)
    mean, variances, components = compute_patch_components(windows, 2)
    assert mean.tolist() == pytest.approx([5] * 6, abs=0.15)
    assert variances.tolist() == pytest.approx([2 * 9 + 1, 1, 1, 1, 1, 1], rel=0.08)
    assert abs(components[:, 0].numpy() @ np.tile(pattern, 2)) == pytest.approx(2**0.5, abs=0.01)


def test_early_stopping_keeps_each_models_last_checkpoint_near_its_lowest_loss():
    losses = torch.tensor([[1.0, 0.8, 0.7, 0.6], [1.0, 0.8, 0.9, 1.2], [1.0, 0.8, 0.805, 0.81]])
    stopping = EarlyStopping({"step": torch.zeros(3, 1, 1)}, lambda weights: losses[:, int(weights["step"][0])])
    for step in (1.0, 2.0, 3.0):
        stopping.update({"step": torch.full((3, 1, 1), step)})
    assert stopping.best_weights["step"].flatten().tolist() == [3, 1, 2]


def test_early_stopping_prevents_overfitting_to_two_windows(data):
    data = change_settings(data, initialization="random", width=32, gold_steps=300, learning_rate=1e-2)
    (one,) = get_training_data(data, A)
    two_windows = one.training.take(slice(2))
    stack = train_gold(data, [TrainingData(two_windows, one.validation), TrainingData(two_windows, two_windows)])
    stopped, overfitted = (score_gold(data, stacks.select_model(stack, i))["loss"] for i in (0, 1))
    assert stopped < 0.9 * overfitted


def test_baselines_are_scored_on_the_held_out_samples(data):
    signal, input_mask, _ = get_held_out_batch(data)
    losses = {kind: found["loss"] for kind, found in score_baselines(data, A, FIRST).items()}
    assert losses["zero"] == pytest.approx(signal[input_mask].square().mean().item())
    assert losses["linear"] < losses["linear_fraction"] < losses["zero"]


def test_every_held_out_window_is_scored_equally_often(data):
    windows = data.get_fold(FIRST)[A].held_out
    for sample_count in (len(windows), 3 * len(windows) + 1):
        signal = get_held_out_batch(change_settings(data, held_out_samples=sample_count)).signal[0]
        distinct, counts = signal.unique(dim=0, return_counts=True)
        assert torch.equal(distinct, torch.from_numpy(windows.to_array()).unique(dim=0))
        assert len(counts.unique()) == 1


@pytest.mark.parametrize(("stride", "expected_count"), [(1, 102), (18, 56)])
def test_only_sliding_held_out_windows_are_thinned_and_still_cover_the_frames(stride, expected_count):
    starts = np.arange(0, 1000, stride)
    windows = WindowSet(np.zeros((1020, 4), np.float32), starts, np.zeros_like(starts), 20)
    scored = draw_held_out_samples(windows, TINY, A, FIRST).windows
    assert len(np.unique(scored.starts)) == len(scored) == expected_count
    assert scored.count_distinct_frames()[-1] > 0.99 * windows.count_distinct_frames()[-1]


def test_a_fresh_decoder_knows_nothing_of_its_source(data, gold):
    adaptation = create_adaptation(change_settings(data, decoder="fresh"), gold)
    torch.testing.assert_close(adaptation.create_decoder((B,)), adaptation.create_decoder((C,)), atol=0, rtol=0)


def test_adaptation_sees_only_the_subset_and_each_seed_has_its_own(data):
    subsets = [TargetSubset(A, repeat, data.get_fold(repeat)[A].subset) for repeat in (FIRST, Repeat(5))]
    first, second = (draw_subset_bank(one, TINY, torch.device("cpu"))[0].signal[0].unique(dim=0) for one in subsets)
    assert len(first) == len(second) == 8
    assert not torch.equal(first, second)


def test_held_out_scoring_is_float32_whatever_training_uses(data, gold):
    low = change_settings(data, precision="bfloat16")
    assert create_adaptation(low, gold).bank.signal.dtype == torch.bfloat16
    weights = train_gold(low, get_training_data(data, A))
    assert score_gold(low, weights)["loss"] == score_gold(data, weights)["loss"]


def test_an_unusable_region_stays_out_of_the_loss(data, gold):
    frames = data.windows[A].frames.copy()
    frames[:, 3] = float("nan")
    broken = replace_frames(data, A, frames)
    samples = get_held_out_batch(broken)
    assert samples.input_mask[..., 3].any()
    assert not samples.loss_mask[..., 3].any()
    assert 0 < score_gold(broken, gold[A])["loss"] < 3
    assert all(0 < found["loss"] < 3 for found in score_baselines(broken, A, FIRST).values())
    assert 0 < score_gold(broken, train_gold(broken, get_training_data(broken, A)))["loss"] < 3


def test_connections_match_finite_differences(data, gold):
    samples, model = (
        HeldOut(data, A, FIRST).samples.take(slice(1)),
        Experiment(data, AutoencoderModel, "cpu").create_model(),
    )
    signal, input_mask, _ = get_held_out_batch(data).take(slice(1))
    hidden, visible = samples.masks.regions[0].argmax(), samples.masks.regions[0].argmin()
    step = torch.zeros_like(signal)
    step[..., visible] = 0.01
    up, down = (reconstruct(gold[A], signal + sign * step, input_mask, TINY)[..., hidden].mean() for sign in (1, -1))
    gradients = model.compute_gradients(stacks.to_parameters(gold[A]), samples)
    assert gradients[hidden, visible] == pytest.approx((up - down).item() / 0.02, rel=0.02)
    assert gradients[visible, hidden] == 0


def test_every_tensor_follows_the_device(data, gold):
    """The meta device refuses to mix with the CPU, as CUDA does."""
    weights = train_stack(create_context(data, "meta"), get_training_data(data, A), FIRST, 3)
    decoders = create_adaptation(data, gold, "meta").train([(B, C)])
    assert {tensor.device.type for tensor in (*weights.values(), *decoders.values())} == {"meta"}


def test_the_paper_preset_takes_real_steps_at_full_size(data):
    few = {
        "gold_steps": 1,
        "transfer_steps": 1,
        "bank_samples": 8,
        "held_out_samples": 3,
        "window_frames": 20,
        "batch_size": 4,
    }
    paper = replace(data, settings=load_settings("paper", **few))
    weights = train_gold(paper, get_training_data(data, B))
    assert (
        weights["encoder.7.feedforward_in.weight"].shape
        == weights["decoder.5.feedforward_in.weight"].shape
        == (1, 1024, 4096)
    )
    adaptation = create_adaptation(paper, {B: weights, C: weights})
    for sources in ((B,), (B, C)):
        trained = adaptation.train([sources])
        moved = (
            (trained["decoder.output.weight"] - adaptation.create_decoder(sources)["decoder.output.weight"]).abs().max()
        )
        assert moved.item() == pytest.approx(3e-5, rel=0.05)  # Adam's first step is its learning rate
        assert 0 < score_decoders(paper, adaptation, trained, [sources])[0]["loss"] < 10


def test_a_failed_compilation_is_reported_and_disables_the_compiled_update(monkeypatch, caplog):
    def fail_to_compile(*_, **__):
        raise subprocess.CalledProcessError(1, "gcc", stderr="Python.h: No such file or directory")

    can_compile = optimizer._can_compile.__wrapped__
    monkeypatch.setattr(optimizer, "_compile_update", lambda: optimizer._update)
    assert can_compile(torch.device("cpu"))
    monkeypatch.setattr(optimizer, "_compile_update", lambda: fail_to_compile)
    assert not can_compile(torch.device("cpu"))
    assert "header files" in caplog.text


def test_subject_losses_are_each_subjects_own(small_dataset):
    settings = TINY.model_copy(update={"held_out_share": 0.5})
    data = prepare_files(small_dataset, settings)
    windows = data.get_fold(FIRST)[A].held_out
    windows.frames[windows.take(windows.subjects == windows.subjects[0]).get_frame_indices()] *= 10
    score = score_gold(data, create_context(data).get_random_weights(FIRST))
    assert np.nanargmax(score["subject_losses"]) == data.subject_numbers[windows.subjects[0]]
    assert sorted(score["subject_losses"][score["subject_shares"] > 0] > 20) == [False, False, True]
    assert np.nan_to_num(score["subject_losses"]) @ score["subject_shares"] == pytest.approx(score["loss"])


def test_correlations_skip_unusable_frames_as_pandas_does():
    frames = np.random.default_rng(0).standard_normal((50, 4)).cumsum(axis=1)
    frames[:20, 1] = frames[:, 3] = np.nan
    np.testing.assert_allclose(compute_pairwise_correlations(frames), pd.DataFrame(frames).corr())
