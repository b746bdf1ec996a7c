import ctypes
from functools import partial
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from threadpoolctl import threadpool_info

from precompute import Dataset, TransferTaskonomy, open_dataset
from precompute.masking.loss import Prediction
from precompute.models import load_settings
from precompute.models.protocol import TransferModel
from precompute.preprocessing.prepare import prepare
from precompute.settings import Settings
from taskonomy_core import load_study, statistics
from taskonomy_core.reporting.methods import describe_methods
from tests.support import TINY

EVENTS = pd.DataFrame({"onset": [10, 50, 90, 130], "duration": 30.0, "trial_type": ["a", "b", "c", "a"]})


def create_arrays(subject_count=6, seed=0):
    """State a raises the first three regions."""
    rng = np.random.default_rng(seed)
    response = np.isin(np.arange(180), np.r_[14:44, 134:164])[:, None] * np.array([2, 2, 2, 0, 0, 0])
    return [
        rng.standard_normal((180, 1)) + 0.5 * rng.standard_normal((180, 6)) + response for _ in range(subject_count)
    ]


def create_dataset(series=None, **options):
    series = create_arrays() if series is None else series
    return Dataset.from_arrays(
        series, **{"events": [EVENTS] * len(series), "subjects": range(len(series)), "tr_seconds": 1} | options
    )


@pytest.fixture(scope="module")
def fitted():
    return TransferTaskonomy("linear", seeds=2).fit(create_dataset())


def test_arrays_give_the_study_of_the_same_files(fitted, tmp_path):
    EVENTS.to_csv(tmp_path / "events.csv", index=False)
    for index, signal in enumerate(create_arrays()):
        np.save(tmp_path / f"{index}.npy", signal)
    (tmp_path / "runs.csv").write_text(
        "subject,series,events,tr\n" + "".join(f"{n},{n}.npy,events.csv,1\n" for n in range(6))
    )
    from_files = clone(fitted).set_params(output_directory=tmp_path / "study").fit(open_dataset(tmp_path / "runs.csv"))
    pd.testing.assert_frame_equal(from_files.study_.distances, fitted.study_.distances, check_exact=True)
    assert load_study(tmp_path / "study").manifest.training.model == "linear"


@pytest.mark.parametrize("model", ["linear", "autoencoder"])
def test_fit_changes_neither_its_input_nor_the_process(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("ctypes.CDLL", partial(forbid_libc, ctypes.CDLL))
    series, events = create_arrays(), EVENTS.copy()
    dataset = create_dataset(series, events=[events] * 6)

    def get_state():
        return (
            torch.get_num_threads(),
            torch.get_rng_state().tolist(),
            [pool["num_threads"] for pool in threadpool_info()],
            dataset.exclusions.get_counts(),
        )

    estimator = TransferTaskonomy(model, preset="quick", settings=TINY.model_dump())
    before, first = get_state(), estimator.fit(dataset).exclusions_
    assert (estimator.fit(dataset).exclusions_, get_state()[:2], get_state()[3], list(tmp_path.iterdir())) == (
        first,
        before[:2],
        before[3],
        [],
    )
    assert get_state()[2][: len(before[2])] == before[2]
    np.testing.assert_array_equal(series, create_arrays())
    assert events.equals(EVENTS)
    assert estimator.transform(dataset, "a").shape[1] == {"linear": 6, "autoencoder": TINY.width}[model]


def forbid_libc(load_library, name, *arguments, **options):
    assert name is not None, "tuning the allocator cannot be undone"
    return load_library(name, *arguments, **options)


def test_transform_encodes_a_new_subject_whatever_the_order_of_regions(fitted):
    (signal,) = create_arrays(1, seed=9)
    features = fitted.transform(create_dataset([signal], subjects=["new"]), source="b")
    assert features.index.tolist() == [("new", state) for state in "aabc"]
    distances = np.linalg.norm(features.to_numpy() - features.to_numpy()[0], axis=1)
    assert distances[1] < distances[2:].min() / 2
    shuffled = pd.DataFrame(signal, columns=[f"region_00{n}" for n in range(1, 7)]).iloc[:, ::-1]
    pd.testing.assert_frame_equal(
        fitted.transform(create_dataset([shuffled], subjects=["new"]), "b"), features, atol=1e-4
    )
    for dataset, message in (
        (create_dataset([signal], tr_seconds=0.9), "TR of 0.9"),
        (create_dataset([signal[:, :4]]), "4 regions"),
    ):
        with pytest.raises(ValueError, match=message):
            fitted.transform(dataset)
    with pytest.raises(NotFittedError):
        TransferTaskonomy().transform(create_dataset())


class MeanModel(TransferModel):
    """Predicts its training mean."""

    def fit(self, data, repeat, is_fraction=False):
        return ({"mean": one.training.to_array().mean(axis=(0, 1))} for one in data)

    def predict(self, parameters, samples):
        yield Prediction(np.zeros_like(samples.signal)[None] + parameters["mean"])

    def transfer(self, sources, source_sets, subset, samples):
        for index, members in enumerate(source_sets):
            (prediction,) = self.predict(
                {"mean": np.mean([sources[name]["mean"] for name in members], axis=0)}, samples
            )
            yield prediction._replace(first_model=index)

    def encode(self, parameters, signal):
        return signal.mean(axis=1)

    def compute_gradients(self, parameters, samples):
        return np.zeros((self.region_count,) * 2)

    def describe(self):
        return "Each model was its state's mean."


def test_a_model_of_ones_own_gives_a_whole_study():
    study = TransferTaskonomy(MeanModel, seeds=1).fit(create_dataset()).study_
    distances = study.transfers.set_index(["target", "sources"])["distance"]
    assert distances["b", ("c",)] < 1.1 < distances["b", ("a",)]
    assert {"floor", "pooled", "capacity", "linear"} <= set(study.distances["kind"])
    assert "Each model was its state's mean." in describe_methods(study)


class ScaledSettings(Settings):
    presets: ClassVar = {"quick": {"scale": 0.5}}
    scale: float = 1


class ScaledMeanModel(MeanModel):
    settings_class = ScaledSettings

    def predict(self, parameters, samples):
        return super().predict({"mean": self.settings.scale * parameters["mean"]}, samples)


def test_a_model_of_ones_own_adds_its_settings_and_presets():
    study = TransferTaskonomy(ScaledMeanModel, preset="quick", settings={"scale": 0}).fit(create_dataset()).study_
    losses = study.distances.pivot_table("loss", "target", "kind")
    np.testing.assert_allclose(losses["gold"], losses["zero"])
    assert study.manifest.training.settings["scale"] == 0
    assert "width" not in study.manifest.training.settings
    preset = load_settings("quick", None, ScaledMeanModel)
    assert (preset.scale, preset.held_out_samples) == (0.5, 96)
    with pytest.raises(ValueError, match=r"scael.*The settings are .*scale"):
        TransferTaskonomy(ScaledMeanModel, settings={"scael": 0}).fit(create_dataset())


def test_one_file_of_settings_serves_both_models(tmp_path):
    (tmp_path / "x.toml").write_text("gold_steps = 7\npool_size = 2")
    settings = load_settings("paper", tmp_path / "x.toml", model="linear")
    assert (settings.pool_size, settings.balance, settings.held_out_samples) == (2, "none", 96)
    assert "gold_steps" not in settings.model_dump()


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"model": "ridge"}, "`model` must be one of autoencoder, linear; found 'ridge'"),
        ({"preset": "huge"}, "`preset`"),
        ({"seeds": 0}, r"`seeds`.*found 0"),
        ({"settings": {"widht": 3}}, "`widht`: unknown name"),
        ({"model": "linear", "device": "cuda"}, "`device`"),
        ({"model": "linear", "workers": 1, "scheduler": "tcp://127.0.0.1:1"}, "`workers`.*`scheduler`"),
    ],
)
def test_a_bad_parameter_is_a_value_error_with_its_python_name(parameters, message):
    with pytest.raises(ValueError, match=message) as caught:
        TransferTaskonomy(**parameters).fit(create_dataset())
    assert "--" not in str(caught.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"subjects": [1, 2]}, "`subjects`.*6 runs"),
        ({"events": EVENTS}, "`events` must be a sequence"),
        ({"events": [EVENTS.drop(columns="onset")] * 6}, r"events\[0\].*onset"),
        ({"tr_seconds": 0}, "`tr_seconds`"),
        ({"regions": ["x"]}, "`regions` has 1"),
        ({"series": [np.zeros(5)]}, r"`time_series`.*\(5,\)"),
    ],
)
def test_bad_arrays(options, message):
    with pytest.raises(ValueError, match=message):
        create_dataset(**options)


def test_settings_come_from_a_file_given_as_text(tmp_path):
    (tmp_path / "x.toml").write_text("gold_steps = 7")
    assert load_settings(config=str(tmp_path / "x.toml")).gold_steps == 7


def test_stored_group_means_match_a_direct_calculation(fitted):
    windows = prepare(create_dataset(), Settings()).windows
    table = statistics.compare_with_similarity(fitted.study_).set_index(["target", "sources"])
    means = np.array([one.frames.mean(axis=0) for one in windows.values()])
    edges = np.array([np.corrcoef(one.frames.T)[np.triu_indices(6, 1)] for one in windows.values()])
    expected = [np.corrcoef(values - values.mean(axis=0))[0, 2] for values in (means, edges)]
    assert table[["activation", "connectivity"]].iloc[1].tolist() == pytest.approx(expected, abs=1e-4)


def test_features_do_not_depend_on_the_labels_of_the_blocks(fitted):
    first, second = (
        fitted.transform(create_dataset(create_arrays(1), events=[EVENTS.assign(duration=20, trial_type=list(labels))]))
        for labels in ("abca", "aabc")
    )
    np.testing.assert_allclose(np.sort(first, axis=0), np.sort(second, axis=0), atol=1e-4)
