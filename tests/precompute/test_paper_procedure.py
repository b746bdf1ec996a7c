import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from scipy.stats import zscore

from precompute.datasets.readers import open_dataset
from precompute.models.autoencoder.context import TrainingContext
from precompute.models.autoencoder.transfer import create_starting_decoder
from precompute.preprocessing.prepare import prepare
from precompute.preprocessing.splits import Repeat
from precompute.settings import load_settings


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
    assert all(len(weight) == 1 and weight.isfinite().all() for weight in decoder.values())
    assert not context.create_schedule(1, 1, includes_encoder=True).fixed_weights
