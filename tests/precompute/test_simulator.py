import numpy as np
import pytest
from scipy import stats

from precompute.preprocessing.design import compute_block_response
from precompute.simulation.forward import randomize_phases
from precompute.simulation.planted import PlantedDesign, create_planted_inputs
from tests.support import get_shared_path, prepare_files, run_cli


def test_block_response_is_a_convolution_with_the_double_gamma():
    times = np.arange(0, 80, 0.01)
    kernel = stats.gamma.pdf(times, 6) - stats.gamma.pdf(times, 16) / 6
    expected = np.convolve(times < 20, kernel / kernel.sum())[: len(times)]
    np.testing.assert_allclose(compute_block_response(times, 20), expected, atol=3e-3)


@pytest.mark.parametrize("frames", [200, 201])
def test_phase_randomisation_keeps_spectra_and_correlations(frames):
    rng = np.random.default_rng(0)
    signal = rng.standard_normal((3, 3)) @ rng.standard_normal((3, frames))
    shuffled = randomize_phases(signal, rng)
    np.testing.assert_allclose(np.cov(shuffled), np.cov(signal))
    np.testing.assert_allclose(abs(np.fft.rfft(shuffled)), abs(np.fft.rfft(signal)))
    assert abs(np.corrcoef(signal[0], shuffled[0])[0, 1]) < 0.4


@pytest.mark.parametrize(("null", "expected"), [(False, (0.7 / 1.25, 0)), (True, (1 / 1.25, 1 / 1.25))])
def test_maps_of_one_group_are_more_alike_than_others_only_when_planted(null, expected):
    maps = next(create_planted_inputs(PlantedDesign(regions=4000, null=null), seed=0).subjects).maps
    likeness = np.corrcoef(list(maps.values()))
    assert (likeness[0, 1], likeness[0, 8]) == pytest.approx(expected, abs=0.06)


def test_unequal_states_are_trained_on_equal_data(tmp_path):
    run_cli("simulate", tmp_path / "data", "--subjects", 5, "--states", 4, "--groups", 2, "--unequal", "--regions", 4)
    data = prepare_files(tmp_path / "data")
    assert len(set(data.summary.windows_found.values())) == 4
    assert np.ptp(list(data.summary.training_frames.values())) < 20


def test_the_seed_decides_the_data(tmp_path):
    fingerprints = []
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        run_cli("simulate", tmp_path / name, "--seed", seed, "--subjects", 4, "--states", 3)
        fingerprints.append(prepare_files(tmp_path / name).summary.fingerprint)
    assert fingerprints[0] == fingerprints[1] != fingerprints[2]


def test_real_ingredients_give_all_23_states_and_say_surrogate(tmp_path):
    hcp = get_shared_path("data/hcp")
    files = [
        "--maps",
        hcp / "activations_glasser360.npz",
        "--background",
        hcp / "rest_glasser360.npz",
        "--events",
        hcp / "evs.tar.gz",
    ]
    assert run_cli("simulate", tmp_path / "data", "--subjects", 5, "--blocks", 4, *files).exit_code == 0
    data = prepare_files(tmp_path / "data")
    paradigms = [state.paradigm for state in data.states]
    assert [paradigms.count(name) for name in dict.fromkeys(paradigms)] == [8, 5, 2, 2, 2, 2, 2]
    assert (data.origin.provenance, data.summary.regions, len(data.windows)) == ("surrogate", 360, 23)
