from dataclasses import replace

import numpy as np
import pytest

from precompute.execution.work_item import Runtime
from precompute.experiment.pipeline import Job, build_study
from precompute.masking.samples import draw_samples
from precompute.models import load_settings
from precompute.models.gaussian import MAX_FACTORS, SHRINKAGE_GRID, KroneckerGaussian, Moments, choose_shrinkage
from precompute.models.linear import LinearModel, find_shrinkage
from precompute.models.protocol import TargetSubset, TrainingData
from precompute.preprocessing.splits import Repeat
from precompute.preprocessing.window_set import WindowSet
from precompute.settings import Settings
from precompute.simulation.forward import write_dataset
from precompute.simulation.planted import PlantedDesign, create_planted_inputs
from taskonomy_core import statistics
from tests.support import prepare_files

FRAMES, REGIONS = 8, 6
SETTINGS = Settings(window_frames=FRAMES)


def create_gaussian(region_count, factor_count):
    rng = np.random.default_rng(0)
    temporal = 0.8 ** np.abs(np.subtract.outer(range(FRAMES), range(FRAMES)))
    temporal -= np.linalg.eigvalsh(temporal)[0] * np.eye(FRAMES)
    loadings = rng.normal(size=(region_count, factor_count)) / np.sqrt(factor_count)
    slow, white = (root @ root.T / factor_count for root in rng.normal(size=(2, factor_count, factor_count)))
    residual_variances = rng.uniform(0.1, 0.4, region_count)
    mean = rng.standard_normal(region_count)
    return KroneckerGaussian(mean, temporal, loadings, slow, white, residual_variances, np.array(1.5))


@pytest.fixture(scope="module")
def truth():
    return create_gaussian(REGIONS, 2)


def compute_covariance(model):
    residual = np.diag(model.residual_variances)
    slow = model.loadings @ model.slow @ model.loadings.T + model.residual_ratio * residual
    white = model.loadings @ model.white @ model.loadings.T + residual
    return np.kron(model.temporal, slow) + np.kron(np.eye(FRAMES), white)


def draw_windows(model, count, seed):
    draws = np.random.default_rng(seed).multivariate_normal(
        np.tile(model.mean, FRAMES), compute_covariance(model), count, method="cholesky"
    )
    return draws.reshape(count, FRAMES, -1)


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


def estimate_moments(model, count, seed):
    return Moments.estimate(create_window_set(draw_windows(model, count, seed)))


def compute_loss(model, samples):
    return ((model.predict(samples.signal, samples.masks) - samples.signal)[samples.input_mask] ** 2).mean()


@pytest.mark.parametrize("factor_count", [2, 4, REGIONS], ids=["low rank", "above the visible count", "full rank"])
def test_the_prediction_is_the_conditional_mean_of_the_dense_gaussian(factor_count):
    truth = create_gaussian(REGIONS, factor_count)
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
    fitted = estimate_moments(truth, 20_000, seed=2).shrink(1e-6)
    np.testing.assert_allclose(fitted.mean, truth.mean, atol=0.03)
    np.testing.assert_allclose(compute_covariance(fitted), compute_covariance(truth), atol=0.08)


def test_a_truncated_fit_predicts_almost_as_well_as_the_true_model():
    truth = create_gaussian(MAX_FACTORS + 32, 5)
    moments, samples = estimate_moments(truth, 500, seed=2), draw_test_samples(truth, 150, seed=3)
    fitted = moments.shrink(choose_shrinkage(moments, draw_test_samples(truth, 60, seed=4), 1.0))
    assert fitted.loadings.shape[1] == MAX_FACTORS
    assert compute_loss(fitted, samples) == pytest.approx(compute_loss(truth, samples), rel=0.03)


@pytest.mark.parametrize("shrinkage", [SHRINKAGE_GRID[0], 1.0, SHRINKAGE_GRID[-1]])
def test_shrinkage_keeps_the_variance_of_each_region(truth, shrinkage):
    windows = draw_windows(truth, 2000, seed=2)
    fitted = Moments.estimate(create_window_set(windows)).shrink(shrinkage)
    variances = compute_covariance(fitted).diagonal().reshape(FRAMES, REGIONS).mean(axis=0)
    np.testing.assert_allclose(variances, windows.var(axis=(0, 1)), rtol=0.03)


def test_overlapping_windows_give_the_fit_of_their_copies_in_any_order(truth):
    frames = np.concatenate(draw_windows(truth, 10, seed=2)).astype(np.float32)
    frames[40:, 0] = np.nan
    starts = np.array([50, 3, 4, 4, 5, 9, 30, 72])
    sliding = WindowSet(frames, starts, np.zeros_like(starts), FRAMES)
    original = frames.copy()
    found, expected = Moments.estimate(sliding), Moments.estimate(create_window_set(np.nan_to_num(sliding.to_array())))
    np.testing.assert_allclose(found.mean, expected.mean, atol=1e-5)
    np.testing.assert_allclose(compute_covariance(found.shrink(1)), compute_covariance(expected.shrink(1)), atol=1e-4)
    np.testing.assert_equal(Moments.estimate(sliding.take(slice(None, None, -1))), found)
    np.testing.assert_array_equal(frames, original)


@pytest.mark.parametrize("window_count", [1, 30])
def test_a_singular_covariance_gives_a_finite_loss_below_that_of_the_mean(window_count):
    """Windows that are constant in time, with one unusable region and two identical ones."""
    windows = np.random.default_rng(0).normal(size=(window_count + 30, 1, REGIONS)).repeat(FRAMES, axis=1)
    windows[:window_count] += 1e-2 * np.linspace(0, 1, FRAMES)[:, None]
    windows[..., 0], windows[..., 1] = np.nan, windows[..., 2]
    samples = draw_samples(create_window_set(windows[window_count:]), 30, SETTINGS, np.random.default_rng(0))
    fitted = Moments.estimate(create_window_set(windows[:window_count])).shrink(SHRINKAGE_GRID[0])
    assert compute_loss(fitted, samples) < ((fitted.mean - samples.signal)[samples.input_mask] ** 2).mean()


def test_less_data_gets_more_shrinkage(truth):
    validation = create_window_set(draw_windows(truth, 96, seed=3))
    few, many = (
        find_shrinkage(estimate_moments(truth, count, seed=4), validation, SETTINGS, Repeat(0), is_fraction=False)
        for count in (2, 2000)
    )
    assert few > many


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
    pooled = [dict(source, mean=(24 * source["mean"] + 8 * 4) / 32) for source in fitted.values()]
    first, second = (next(model.predict(source, samples)).values[0] for source in pooled)
    np.testing.assert_allclose(found, [first, second, (first + second) / 2], atol=1e-4)


def test_gradients_match_finite_differences(truth, sources):
    (model, fitted), samples = sources, draw_test_samples(truth, 1, seed=8)
    hidden, visible = samples.masks.regions[0].argmax(), samples.masks.regions[0].argmin()
    shifted = replace(samples, windows=create_window_set(samples.signal + np.eye(REGIONS)[visible]))
    before, after = (
        next(model.predict(fitted["a"], inputs)).values[..., hidden].mean() for inputs in (samples, shifted)
    )
    assert model.compute_gradients(fitted["a"], samples)[hidden, visible] == pytest.approx(after - before, abs=1e-4)


def test_the_encoding_is_on_the_principal_components(truth, sources):
    model, fitted = sources
    windows = draw_windows(truth, 24, seed=5)
    components = np.linalg.eigh(np.cov(np.concatenate(windows), rowvar=False)).eigenvectors[:, ::-1]
    expected = (windows.mean(axis=1) - windows.mean(axis=(0, 1))) @ components
    np.testing.assert_allclose(np.abs(model.encode(fitted["a"], windows)), np.abs(expected), atol=1e-3)


def test_chance_differences_between_training_samples_support_no_claim(tmp_path):
    write_dataset(tmp_path / "data", create_planted_inputs(PlantedDesign(states=6, regions=24, null=True), seed=0))
    data = prepare_files(tmp_path / "data", load_settings(model="linear"))
    verdicts = statistics.claims(build_study(data, tmp_path / "study", Job(controls=False)))["verdict"]
    assert "supported" not in set(verdicts)
    assert (verdicts != "not tested").sum() == 3
