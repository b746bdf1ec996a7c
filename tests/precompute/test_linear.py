from dataclasses import replace

import numpy as np
import pytest

from precompute import TransferTaskonomy, open_dataset
from precompute.execution.work_item import Runtime
from precompute.masking.samples import draw_samples
from precompute.models.gaussian import SHRINKAGE_GRID, KroneckerGaussian, choose_shrinkage
from precompute.models.linear import LinearModel
from precompute.models.protocol import TargetSubset, TrainingData
from precompute.preprocessing.splits import Repeat
from precompute.preprocessing.window_set import WindowSet
from precompute.settings import Settings
from precompute.simulation.forward import write_dataset
from precompute.simulation.planted import PlantedDesign, create_planted_inputs
from taskonomy_core import statistics

FRAMES, REGIONS = 8, 6


@pytest.fixture(scope="module")
def truth():
    rng = np.random.default_rng(0)
    temporal = 0.8 ** np.abs(np.subtract.outer(range(FRAMES), range(FRAMES)))
    temporal -= np.linalg.eigvalsh(temporal)[0] * np.eye(FRAMES)
    slow, white = (factor @ factor.T / REGIONS + 0.1 * np.eye(REGIONS) for factor in rng.normal(size=(2, 6, 6)))
    return KroneckerGaussian(rng.standard_normal(REGIONS), temporal, slow, white)


def compute_covariance(model):
    return np.kron(model.temporal, model.slow) + np.kron(np.eye(FRAMES), model.white)


def draw_windows(model, count, seed):
    draws = np.random.default_rng(seed).multivariate_normal(
        np.tile(model.mean, FRAMES), compute_covariance(model), count
    )
    return draws.reshape(count, FRAMES, REGIONS)


SETTINGS = Settings(window_frames=FRAMES, bank_samples=8)


def create_window_set(windows):
    return WindowSet(
        np.concatenate(windows).astype(np.float32),
        FRAMES * np.arange(len(windows)),
        np.zeros(len(windows), int),
        FRAMES,
    )


def draw_test_samples(truth, count, seed):
    windows = create_window_set(draw_windows(truth, count, seed))
    return draw_samples(windows, count, SETTINGS, np.random.default_rng(0), region_mask_count=6)


def test_the_prediction_is_the_conditional_mean_of_the_dense_gaussian(truth):
    windows, masks = draw_windows(truth, 15, seed=1), draw_test_samples(truth, 15, seed=1).masks
    covariance, mean = compute_covariance(truth), np.tile(truth.mean, FRAMES)
    predictions = truth.predict(np.where(masks.to_array(), 1e3, windows), masks)
    for window, mask, prediction in zip(windows, masks.to_array(), predictions, strict=True):
        input_mask = mask.ravel()
        weights = np.linalg.solve(covariance[~input_mask][:, ~input_mask], (window.ravel() - mean)[~input_mask])
        np.testing.assert_allclose(
            prediction[mask], (mean + covariance[:, ~input_mask] @ weights)[input_mask], atol=1e-8
        )


def test_fitting_recovers_the_covariance(truth):
    fitted = KroneckerGaussian.fit(draw_windows(truth, 20_000, seed=2).astype(np.float32))
    np.testing.assert_allclose(fitted.mean, truth.mean, atol=0.03)
    np.testing.assert_allclose(compute_covariance(fitted), compute_covariance(truth), atol=0.08)


def test_less_data_gets_more_shrinkage(truth):
    validation = draw_test_samples(truth, 300, seed=3)
    few, many = (
        choose_shrinkage(KroneckerGaussian.fit(draw_windows(truth, count, seed=4).astype(np.float32)), validation)
        for count in (2, 2000)
    )
    assert few > many == SHRINKAGE_GRID[0]


@pytest.fixture(scope="module")
def sources(truth):
    model = LinearModel(SETTINGS, REGIONS, "auto", Runtime())
    data = [
        TrainingData(*(create_window_set(draw_windows(truth, 24, seed) + shift) for seed in (5, 6))) for shift in (0, 3)
    ]
    return model, dict(zip("ab", model.fit(data, Repeat(0)), strict=True))


def test_a_transfer_pools_the_means_and_a_set_averages_its_members(truth, sources):
    (model, fitted), samples = sources, draw_test_samples(truth, 12, seed=7)
    subset = TargetSubset("c", Repeat(0), create_window_set(np.full((8, FRAMES, REGIONS), 4.0)))
    found = np.zeros((3, *samples.signal.shape))
    for values, indices, _ in model.transfer(fitted, [("a",), ("b",), ("a", "b")], subset, samples):
        found[:, indices] = values
    pooled = [dict(one, mean=(24 * one["mean"] + 8 * 4) / 32) for one in fitted.values()]
    first, second = (next(model.predict(one, samples)).values[0] for one in pooled)
    np.testing.assert_allclose(found, [first, second, (first + second) / 2], atol=1e-4)


def test_gradients_match_finite_differences(truth, sources):
    (model, fitted), samples = sources, draw_test_samples(truth, 1, seed=8)
    hidden, visible = samples.masks.regions[0].argmax(), samples.masks.regions[0].argmin()
    shifted = replace(samples, windows=create_window_set(samples.signal + np.eye(REGIONS)[visible]))
    before, after = (next(model.predict(fitted["a"], one)).values[..., hidden].mean() for one in (samples, shifted))
    assert model.compute_gradients(fitted["a"], samples)[hidden, visible] == pytest.approx(after - before, abs=1e-4)


def test_chance_differences_between_training_samples_are_no_effect_of_composition(tmp_path):
    """With the noise of repeats and held-out subjects alone, this null supported the claim at p = 0.002."""
    write_dataset(tmp_path / "data", create_planted_inputs(PlantedDesign(null=True), seed=0))
    study = TransferTaskonomy("linear", controls=False).fit(open_dataset(tmp_path / "data")).study_
    assert "supported" not in set(statistics.claims(study)["verdict"])
