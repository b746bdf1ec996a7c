"""GLM estimates against nilearn and planted activations, the fit, and prediction for new subjects."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from nilearn.glm.first_level import make_first_level_design_matrix, run_glm
from scipy.signal import lfilter

from precompute import ActivationEstimates, ActivationModel, Dataset, open_dataset
from precompute.activation.from_dataset import INSEPARABLE
from precompute.activation.selection import select_retests
from precompute.preprocessing.design import compute_regressor
from taskonomy_core import TaskonomyError, load_study, plan_protocol, save_study, statistics
from taskonomy_core.planning.battery import load_battery
from taskonomy_core.planning.wording import describe_caveats
from taskonomy_core.reporting import build_bundle
from taskonomy_core.study.model import NO_TRANSFERS
from tests.activation import Battery, check_prediction, split_subjects
from tests.support import get_shared_path, run_cli

FRAME_SECONDS = np.arange(160) * 2.0
BLOCKS = pd.DataFrame({"onset": [10, 50, 100, 150, 200, 250], "duration": 20, "trial_type": list("ababab")})


def simulate_series(events, amplitudes, rng, noise=0.3):
    """`amplitudes` are in percent, by trial type."""
    responses = {
        kind: compute_regressor(rows[["onset", "duration"]].to_numpy(), FRAME_SECONDS)
        for kind, rows in events.groupby("trial_type")
    }
    signal = sum(np.outer(responses[kind], values) for kind, values in amplitudes.items())
    return 1000 + 10 * (signal + noise * lfilter([1], [1, -0.4], rng.standard_normal(signal.shape), axis=0))


def simulate_dataset(designs, run_count=2, subject_count=8, region_count=20):
    """From events by task. Returns the dataset and the stable amplitudes by subject and state."""
    rng, runs, truth = np.random.default_rng(0), [], {}
    for subject in map(str, range(subject_count)):
        for task, events in designs.items():
            amplitudes = {kind: rng.standard_normal(region_count) for kind in events["trial_type"].unique()}
            truth |= {(subject, f"{task}_{kind}"): values for kind, values in amplitudes.items()}
            runs += [(simulate_series(events, amplitudes, rng), events, subject, task) for _ in range(run_count)]
    series, events, subjects, tasks = zip(*runs, strict=True)
    return Dataset.from_arrays(series, events, subjects=subjects, tasks=tasks, tr_seconds=2), truth


def read_values(estimates):
    return estimates.read_rows(estimates.labels.index.to_numpy())


def test_estimates_equal_nilearns_own_glm():
    dataset, _ = simulate_dataset({"t": BLOCKS}, subject_count=1)
    signal = dataset.runs[0].read_series().signal
    design = make_first_level_design_matrix(FRAME_SECONDS, BLOCKS, "spm", high_pass=1 / 128)
    labels, results = run_glm(100 * (signal / signal.mean(axis=0) - 1), design.to_numpy())
    expected = np.empty((2, 20))
    for label, result in results.items():
        expected[:, labels == label] = result.theta[:2]
    np.testing.assert_allclose(read_values(ActivationEstimates.from_dataset(dataset))[:2], expected, atol=0.04)


def test_an_unselected_condition_a_gap_and_a_confound_do_not_bias_the_estimate():
    rng = np.random.default_rng(0)
    events = pd.concat([BLOCKS, BLOCKS.assign(onset=BLOCKS["onset"] - 4, duration=4, trial_type="cue")])
    signal = simulate_series(events, {"a": [1, -1, 0], "b": [0, 0, 2], "cue": [5, 5, 5]}, rng, noise=0.01)
    confound = compute_regressor([(10, 10), (100, 30)], FRAME_SECONDS)[:, None]
    confound -= confound.mean()
    signal -= confound @ np.linalg.lstsq(confound, signal)[0]
    signal[40:48] = np.nan
    dataset = Dataset.from_arrays([signal], [events], subjects=["1"], tr_seconds=2).select(states=["a", "b"])
    series = dataset.runs[0].read_series()._replace(confounds=confound)
    dataset = replace(dataset, runs=[replace(dataset.runs[0], read_series=lambda: series)])
    np.testing.assert_allclose(
        read_values(ActivationEstimates.from_dataset(dataset))[:2], [[1, -1, 0], [0, 0, 2]], atol=0.06
    )


def test_an_event_related_task_keeps_its_conditions_and_reports_the_inseparable():
    rng = np.random.default_rng(1)
    events = pd.DataFrame(
        {"onset": rng.uniform(2, 6, 70).cumsum(), "duration": 2.0, "trial_type": rng.choice(list("abc"), 70)}
    )
    events = pd.concat([events, events[events["trial_type"] == "c"].assign(trial_type="copy")])
    dataset, truth = simulate_dataset({"t": events})
    estimates = ActivationEstimates.from_dataset(dataset)
    expected = [truth[key] for key in zip(estimates.labels["subject"], estimates.labels["state"], strict=True)]
    assert np.corrcoef(read_values(estimates).ravel(), np.ravel(expected))[0, 1] > 0.9
    study = ActivationModel().fit(estimates).study_
    assert (study.state_names, study.manifest.activation.dropped[INSEPARABLE]) == (["t_a", "t_b"], 2 * 16)
    assert plan_protocol(study, 6).runs == {"t": 1}


def test_a_single_run_is_split_where_its_blocks_allow():
    once = pd.DataFrame({"onset": [30, 200], "duration": 30, "trial_type": ["x", "y"]})
    dataset, _ = simulate_dataset({"split": BLOCKS, "once": once}, run_count=1, region_count=80)
    study = ActivationModel().fit(ActivationEstimates.from_dataset(dataset)).study_
    plan = plan_protocol(study, 20)
    assert (plan.runs, plan.minutes, plan.extrapolated) == ({"split": 1}, pytest.approx(16 / 3, abs=1e-3), [])
    assert "overstates reliability" in describe_caveats(study, plan)
    assert any(
        "(once)" in message
        for message in select_retests(ActivationEstimates.from_dataset(dataset)).exclusions.format_messages()
    )
    twice, _ = simulate_dataset({"split": BLOCKS}, region_count=80)
    retested = ActivationModel().fit(ActivationEstimates.from_dataset(twice)).study_
    assert plan.recovery == pytest.approx(plan_protocol(retested, runs={"split": 1}).recovery, abs=0.02)


def test_nothing_of_a_held_out_subject_enters_its_folds_model():
    battery = Battery()
    values, _ = battery.draw(15)
    subject = next(int(name[1:]) for name, block in select_retests(battery.wrap(values)).blocks.items() if block == 2)
    changed = values.copy()
    changed[subject] = 3 * values[subject, :, ::-1]
    first, second = (
        load_battery(ActivationModel().fit(battery.wrap(v)).study_).cross_validation for v in (values, changed)
    )
    is_equal = [np.array_equal(a, b) for a, b in zip(first.training, second.training, strict=True)]
    assert is_equal == [False, False, True, False, False, False]


def test_families_share_a_fold():
    battery = Battery()
    blocks = select_retests(battery.wrap(battery.draw(30)[0], families={f"s{i:03d}": i // 3 for i in range(30)})).blocks
    assert all(len({blocks[f"s{i + offset:03d}"] for offset in range(3)}) == 1 for i in range(0, 30, 3))


def test_missing_runs_states_and_voxels_leave_the_recovery_unchanged():
    battery, rng = Battery(region_count=300), np.random.default_rng(0)
    values, _ = battery.draw(60)
    values[np.broadcast_to(rng.random((60, 1, 1, 300)) < 0.05, values.shape)] = np.nan
    values[1:, :, :, :10] = np.nan  # only one subject has these
    values[..., 10] = 0
    query = "~(subject < 's010' and run == 1) and ~(subject > 's050' and task == 'T1')"
    query += " and ~(subject == 's020' and state == 'T0a')"
    study = ActivationModel().fit(battery.wrap(values, query)).study_
    runs = {"T0": 1, "T1": 2}
    assert plan_protocol(study, runs=runs).recovery == pytest.approx(
        battery.compute_true_recovery(runs).mean(), abs=0.02
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda v, labels: (v.T, labels), "a row for each"),
        (lambda v, labels: (v, labels.drop(columns="run")), "lacks the column run"),
        (lambda v, labels: (v, labels.assign(run=1)), "both of subject s000"),
        (
            lambda v, labels: (v, labels.assign(subject=labels["subject"].mask(labels.index == 3))),
            "row 3: the subject is empty",
        ),
        (lambda v, labels: (np.vstack([v[:8], v[:8], v[16:]]), labels), "identical"),
        (lambda v, labels: (v[:64], labels[:64]), "4 subject"),
        (lambda v, labels: (v[labels["run"] == 1], labels[labels["run"] == 1]), "second run"),
    ],
)
def test_bad_arrays_are_refused(change, message):
    battery = Battery()
    arrays = change(battery.draw(6)[0].reshape(96, -1), battery.create_labels(6))
    with pytest.raises(TaskonomyError, match=message):
        ActivationModel().fit(ActivationEstimates.from_arrays(*arrays, run_minutes=3))


@pytest.fixture(scope="module")
def battery_and_model():
    battery = Battery(region_count=200)
    return battery, battery.fit(80)


def measure_recovery(predicted, stable, states):
    """By state, of deviations from the sample's mean."""
    estimate = predicted.to_numpy().reshape(len(stable), -1, stable.shape[2])[:, : len(states)]
    errors = (estimate - estimate.mean(axis=0)) - (stable - stable.mean(axis=0))
    return 1 - errors.var(axis=(0, 2)) / stable.var(axis=0).mean(axis=1)


@pytest.mark.parametrize(("subject_count", "gain", "is_shifted"), [(12, 1, False), (12, 100, False), (40, 0.01, True)])
def test_predictions_recover_what_the_plan_says(battery_and_model, subject_count, gain, is_shifted):
    battery, model = battery_and_model
    values, stable = battery.draw(subject_count, seed=1)
    shift = is_shifted * np.random.default_rng(2).standard_normal(battery.means.shape)
    estimates = battery.wrap(gain * (values + shift), "task == 'T0' or (task == 'T2' and run == 2)")
    predicted, summary = model.predict(estimates) / gain, model.summarize_prediction(estimates).loc["s003"]
    plan = plan_protocol(model.study_, runs={"T0": 2, "T2": 1})
    expected = [target.recovery for target in plan.targets]
    np.testing.assert_allclose(measure_recovery(predicted, stable, battery.states), expected, atol=0.07)
    np.testing.assert_allclose(summary["expected_recovery"], expected, atol=0.02)
    assert summary["source"].tolist() == ["measured"] * 2 + ["inferred"] * 2 + ["measured"] * 2 + ["inferred"] * 2
    assert set(summary["recalibrated"]) == {subject_count >= 20}
    group_mean = battery.means + battery.order_effects[:2].mean(axis=0) + shift
    assert np.abs(predicted.xs("T2a", level="state").mean() - group_mean[4]).mean() < 0.25


def test_regions_states_and_contrasts_go_by_name(battery_and_model, tmp_path):
    battery, model = battery_and_model
    values, _ = battery.draw(3, seed=1)
    expected = model.predict(battery.wrap(values, "task != 'T3'"), {"difference": "T0a - T3b"})
    by_state = expected.swaplevel()
    np.testing.assert_allclose(by_state.loc["difference"], by_state.loc["T0a"] - by_state.loc["T3b"], atol=1e-5)
    save_study(model.study_, tmp_path / "study")
    labels = battery.create_labels(3)
    frame = pd.DataFrame(values.reshape(48, -1), columns=expected.columns.str.upper()).iloc[::-1, ::-1]
    labels = labels.assign(state=labels["state"].str.lower(), run="run-0" + labels["run"].astype(str))[::-1]
    kept = labels["task"] != "T3"
    shuffled = ActivationEstimates.from_arrays(frame[kept], labels[kept], run_minutes=battery.run_minutes)
    loaded = ActivationModel.from_study(tmp_path / "study")
    with pytest.raises(TaskonomyError, match="names agree"):
        loaded.predict(battery.wrap(values[..., :190]))
    with pytest.raises(TaskonomyError, match="no state new"):
        loaded.predict(ActivationEstimates.from_arrays(frame, labels.replace("t0a", "new"), run_minutes=3))
    pd.testing.assert_frame_equal(loaded.predict(shuffled, ["difference=T0a - T3b"]), expected, atol=1e-4)


def test_maps_only_needs_no_torch_and_its_study_says_what_it_lacks(small_dataset, tmp_path):
    script = "import sys; from cognitive_taskonomy.app.cli import main; main(standalone_mode=False)"
    script += "; assert 'torch' not in sys.modules"
    command = [sys.executable, "-c", script, "precompute", small_dataset, "--out", tmp_path / "study", "--maps-only"]
    assert "taskonomy plan" in subprocess.run(command, check=True, capture_output=True, text=True).stdout
    study = load_study(tmp_path / "study")
    assert not study.has_transfers and study.manifest.provenance == "simulated"
    assert "no transfers" in run_cli("allocate", tmp_path / "study", "--budget", 2).stderr
    assert (
        "--seeds applies to training"
        in run_cli("precompute", small_dataset, "--out", tmp_path / "x", "--maps-only", "--seeds", 2).stderr
    )
    assert json.loads(run_cli("inspect", small_dataset, "--maps-only", "--json").stdout)["subjects"] == 6


def test_the_bundle_of_a_study_without_transfers_names_what_it_lacks(battery_and_model):
    bundle = build_bundle(battery_and_model[1].study_, formats=["csv"])
    assert bundle.figures == ["recovery", "recovery-curve", "protocols", "task-transfer"]
    assert set(bundle.left_out.values()) == {NO_TRANSFERS}
    for analyse in (statistics.intervals, statistics.reliability, statistics.claims, statistics.policies):
        with pytest.raises(TaskonomyError, match="no transfers"):
            analyse(battery_and_model[1].study_)


def test_tables_are_added_only_to_a_study_of_the_same_data(small_dataset, tmp_path):
    out = tmp_path / "study"
    assert (
        run_cli("precompute", small_dataset, "--out", out, "--model", "linear", "--seeds", 1, "--no-controls").exit_code
        == 0
    )
    trained = load_study(out)
    assert run_cli("precompute", small_dataset, "--out", out, "--maps-only").exit_code == 0
    assert load_study(out).manifest.model_dump() == trained.manifest.model_dump() and trained.manifest.activation
    subjects = sorted({run.subject for run in open_dataset(small_dataset).runs})[:5]
    refusal = run_cli("precompute", small_dataset, "--out", out, "--maps-only", "--subjects", ",".join(subjects))
    assert "of 6 subjects" in refusal.stderr and "of 5 subjects" in refusal.stderr


def test_on_hcp_first_runs_predict_second_runs_as_the_plan_says(tmp_path):
    get_shared_path("data/hcp23")
    command = [
        sys.executable,
        get_shared_path("make_datasets.py"),
        tmp_path,
        "--dataset",
        "hcp23",
        "--tasks",
        "LANGUAGE,SOCIAL",
    ]
    subprocess.run(command, check=True, capture_output=True)
    estimates = ActivationEstimates.from_path(tmp_path)
    check = check_prediction(*split_subjects(estimates))
    assert check["low"] < check["achieved"] < check["high"]
    assert check["achieved"] > check["plain"] + 0.03
