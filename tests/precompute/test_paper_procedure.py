import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from scipy.stats import zscore
from sklearn.linear_model import Ridge

from precompute.datasets.readers import open_dataset
from precompute.models import load_settings
from precompute.models.autoencoder.context import TrainingContext
from precompute.models.autoencoder.optimizer import AdamOptions, Optimizer
from precompute.models.autoencoder.output_layer import solve_output_layer
from precompute.models.autoencoder.transfer import create_starting_decoder
from precompute.preprocessing.prepare import prepare
from precompute.preprocessing.splits import Repeat
from precompute.preprocessing.window_set import WindowSet


@pytest.mark.parametrize("preset", ["paper-small", "paper"])
def test_the_paper_presets_train_on_every_window_of_the_z_scored_runs(small_dataset, preset):
    dataset = open_dataset(small_dataset)
    data = prepare(dataset, load_settings(preset))
    frames = np.concatenate([zscore(run.read_series().signal) for run in dataset.runs])
    for state, split in data.get_fold(Repeat(0)).items():
        assert len(split.training) + len(split.validation) + len(split.held_out) == data.summary.windows_found[state]
        assert cdist(data.windows[state].frames, frames).min(axis=1).max() < 1e-2


@pytest.mark.parametrize("preset", ["paper-small", "paper"])
def test_a_set_projects_its_concatenated_encoders_to_one_new_decoder(preset):
    settings = load_settings(preset, width=16, heads=2)
    context = TrainingContext(settings, 5, torch.device("cpu"))
    trained = {name: torch.full_like(w, torch.nan) for name, w in context.get_random_weights(Repeat(0)).items()}
    decoder = create_starting_decoder(context, [trained] * 3, Repeat(0))
    assert decoder["projection.weight"].shape == (1, 3 * 16, 16)
    latents = torch.arange(3.0 * 16)
    torch.testing.assert_close(latents @ decoder["projection.weight"][0], latents.view(3, 16).mean(0))
    assert all(len(weight) == 1 and weight.isfinite().all() for weight in decoder.values())
    assert not context.create_schedule(1, 1, includes_encoder=True).fixed_weights


def test_the_solved_output_layer_is_the_ridge_regression_on_the_hidden_patches():
    """With whole patches hidden, all regions have the same Hessian, so one Newton step is exact."""
    settings = load_settings("paper-small", width=4, window_frames=4, output_ridge=3)
    generator = torch.Generator().manual_seed(0)
    tokens, signal, matrix = (torch.randn(s, generator=generator) for s in [(2, 30, 2, 4), (1, 30, 4, 5), (2, 4, 10)])
    is_hidden = torch.rand(30, 2, generator=generator) < 0.5
    loss_mask = is_hidden.repeat_interleave(2, dim=1)[None, :, :, None].expand_as(signal)
    windows = WindowSet(np.zeros((12, 5)), np.arange(9), np.zeros(9), 4)  # 6 distinct patches
    weights = {"decoder.output.weight": matrix, "decoder.output.bias": torch.ones(2, 1, 10)}
    batches = [(tokens[:, part], signal[:, part], loss_mask[:, part]) for part in (slice(10), slice(10, 30))]
    solved = solve_output_layer(weights, batches, [windows], settings)
    for index in range(2):
        inputs = np.column_stack([tokens[index][is_hidden], np.ones(is_hidden.sum())])
        ridge = Ridge(3 * len(inputs) / 6, fit_intercept=False).fit(inputs, signal.view(30, 2, 10)[is_hidden].numpy())
        found = torch.cat([solved["decoder.output.weight"][index], solved["decoder.output.bias"][index]])
        np.testing.assert_allclose(found, ridge.coef_.T, atol=1e-5)


def test_the_projection_trains_at_its_share_of_the_learning_rate():
    """Adam's first step moves each weight by the learning rate."""
    weights = {"projection.weight": torch.zeros(1, 2, 2), "decoder.output.weight": torch.zeros(1, 2, 2)}
    optimizer = Optimizer(weights, torch.float32, AdamOptions(0, 0.9, 0.999), {"projection.weight": 0.01})
    optimizer.rate.fill_(0.5)
    optimizer.step([torch.ones(1, 2, 2)] * 2)
    assert [weight.mean().item() for weight in weights.values()] == pytest.approx([-0.005, -0.5], rel=1e-4)
