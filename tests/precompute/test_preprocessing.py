import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.signal import butter, filtfilt, periodogram

from precompute.datasets.dataset import Dataset, Event, Origin, Run, Series, State
from precompute.datasets.exclusions import ExclusionLog
from precompute.preprocessing.blocks import find_spans
from precompute.preprocessing.checksum import are_sketches_equal
from precompute.preprocessing.design import compute_regressor
from precompute.preprocessing.filtering import HighPassFilter, find_spikes, is_low_passed, remove_frames
from precompute.preprocessing.prepare import prepare
from precompute.preprocessing.scaling import standardize
from precompute.preprocessing.splits import Repeat
from precompute.preprocessing.tiling import tile_block
from precompute.settings import Settings
from taskonomy_core import TaskonomyError

NO_LAG = Settings(window_frames=20, haemodynamic_lag_seconds=0)
UNFILTERED = Settings(
    haemodynamic_lag_seconds=0, high_pass_seconds=0, spike_threshold=0, balance="none", design_correction=False
)


def find_test_spans(events, frames=200, tr_seconds=1.0, settings=NO_LAG, censored=()):
    exclusions = ExclusionLog()
    present = np.setdiff1d(range(frames), censored)
    found = find_spans([Event(*event) for event in events], present, tr_seconds, settings, exclusions, "run")
    return found.spans, exclusions.get_counts()


def test_both_edges_shift_by_five_hcp_frames():
    assert find_test_spans([(7.2, 27.5, "a")], tr_seconds=0.72, settings=Settings()) == ([("a", 15, 53)], {})


def test_abutting_rows_of_one_state_merge():
    assert find_test_spans([(21, 10, "a"), (10, 10, "a"), (60, 30, "a")])[0] == [("a", 10, 31), ("a", 60, 90)]


def test_a_short_block_gives_one_window_of_real_frames_around_it():
    assert find_test_spans([(0, 4, "a"), (100, 16, "a"), (150, 0, "b"), (195, 4, "a")])[0] == [
        ("a", 0, 20),
        ("a", 98, 118),
        ("b", 140, 160),
        ("a", 180, 200),
    ]


def test_a_quarter_of_another_state_rules_a_window_out():
    assert ("a", 95, 115) in find_test_spans([(100, 10, "a"), (111, 30, "b")])[0]
    found, exclusions = find_test_spans([(100, 10, "a"), (110, 30, "b")])
    assert found == [("b", 110, 140)]
    assert list(exclusions.values()) == [1]


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([(-4, 30, "a"), (-90000, 30, "a")], [("a", 0, 26)]),
        ([(20, 25, "a"), (190, 25, "a"), (230, 25, "a")], [("a", 20, 45), ("a", 180, 200)]),
    ],
)
def test_blocks_beyond_the_run_are_clipped_or_left_out_and_counted(events, expected):
    assert find_test_spans(events) == (expected, {"Blocks clipped to their run": 1, "Blocks outside their run": 1})


def test_no_window_spans_a_gap():
    found, exclusions = find_test_spans([(10, 60, "a"), (100, 30, "a"), (150, 10, "b")], censored=[35, 115, 161])
    assert found == [("a", 10, 35), ("a", 36, 70), ("b", 141, 161)]
    assert exclusions == {"Blocks without a window's worth of unbroken frames": 1}


def create_dataset(events, subjects=10, change=lambda signal: None):
    def create_run(number):
        signal = 10_000 + 50 * np.random.default_rng(number).standard_normal((300, 4))
        change(signal)
        measure_seconds = [Event(onset, duration, f"T_{state}") for onset, duration, state in events]
        return Run(f"s{number // 2}", "T", f"run{number}", 1.0, measure_seconds, lambda: Series(signal))

    states = [State("T", name, "T", name) for name in "ab"]
    return Dataset(
        "test", Origin("", "simulated", "", ""), states, [create_run(n) for n in range(2 * subjects)], ExclusionLog()
    )


EVEN = [(10, 25, "a"), (100, 25, "b")]


def get_subjects_by_side(data, repeat, state="T_a"):
    return [set(windows.subjects.tolist()) for windows in data.get_fold(repeat)[state]]


def test_folds_hold_out_every_subject_once_and_share_none_between_sides():
    data, held_out_subjects = prepare(create_dataset(EVEN), NO_LAG), []
    for seed in range(6):
        training, validation, held_out, subset = get_subjects_by_side(data, Repeat(seed))
        assert (len(training), len(validation), len(held_out), len(training | validation | held_out)) == (7, 1, 2, 10)
        assert subset <= training
        assert get_subjects_by_side(data, Repeat(seed), "T_b")[:3] == [training, validation, held_out]
        held_out_subjects.append(held_out)
    assert set.union(*held_out_subjects[:5]) == set(range(10))
    assert held_out_subjects[5] == held_out_subjects[0]


@pytest.mark.parametrize("split_seed", range(5))
def test_families_stay_in_one_fold_and_one_half(split_seed):
    families = {f"s{number}": f"f{number // 2}" for number in range(19)}
    source = replace(create_dataset(EVEN, subjects=20), families=families)
    data = prepare(source, NO_LAG.model_copy(update={"split_seed": split_seed}))

    def get_families(repeat):
        sides = get_subjects_by_side(data, repeat)
        return [{families.get(data.subjects[index]) for index in side} for side in (sides[0] | sides[1], sides[2])]

    for seed in range(5):
        assert all(set.isdisjoint(*get_families(Repeat(seed, half))) for half in (None, 0, 1))
        assert set.union(*get_families(Repeat(seed, 0))).isdisjoint(set.union(*get_families(Repeat(seed, 1))))


@pytest.mark.parametrize("split_seed", range(5))
def test_a_state_that_a_quarter_of_the_subjects_have_reaches_every_fold(split_seed):
    source = create_dataset(EVEN, subjects=20)
    for run in source.runs[10:]:
        del run.events[1]
    data = prepare(source, NO_LAG.model_copy(update={"split_seed": split_seed}))
    assert [len(get_subjects_by_side(data, Repeat(seed), "T_b")[2]) for seed in range(5)] == [1] * 5
    del source.runs[0].events[1], source.runs[1].events[1]
    assert prepare(source, NO_LAG).summary.fold_count == 4
    del source.runs[2].events[1], source.runs[3].events[1], source.runs[4].events[1], source.runs[5].events[1]
    with pytest.raises(TaskonomyError, match="too few subjects have T_b"):
        prepare(source, NO_LAG)


def test_windows_hold_the_runs_own_frames_z_scored():
    source = create_dataset(EVEN)
    run = source.runs[0].read_series().signal
    expected = [((run - run.mean(0)) / run.std(0))[start : start + 20] for start in range(100, 106)]
    np.testing.assert_allclose(prepare(source, UNFILTERED).windows["T_b"].to_array()[:6], expected, atol=5e-5)


@pytest.mark.parametrize(("period", "gain"), [(25, 1), (100, 0.5), (200, 1 - 0.5**0.25)])
def test_the_filter_halves_the_amplitude_at_its_cutoff(period, gain):
    wave = np.sin(2 * np.pi * np.arange(1000) * 2.0 / period)[:, None]
    filtered = HighPassFilter(np.arange(1000), cutoff_seconds=100, tr_seconds=2.0).apply(wave)
    np.testing.assert_allclose(filtered[100:-100], gain * wave[100:-100], atol=1e-3)


@pytest.mark.parametrize(
    ("frames", "cutoff_seconds"), [(np.r_[3:40, 55:90], 150), (np.r_[2:500, 507:530, 700:720, 900:1500], 60)]
)
def test_the_filter_equals_a_weighted_line_fit_across_gaps(frames, cutoff_seconds):
    signal = np.random.default_rng(0).standard_normal((len(frames), 1)) + 0.3 * (frames[:, None] % 90)
    sigma, trend = cutoff_seconds * np.sqrt(np.log(2) / 2) / np.pi, []
    for lags in np.subtract.outer(frames, frames).T:
        weights = np.exp(-((lags / sigma) ** 2) / 4) * (np.abs(lags) <= np.ceil(4 * sigma))
        trend.append(np.polyfit(lags, signal, 1, w=weights)[1])
    np.testing.assert_allclose(HighPassFilter(frames, cutoff_seconds, 1.0).apply(signal), signal - trend, atol=5e-6)


def test_a_low_pass_is_detected_where_scipys_periodogram_shows_it():
    white, outcomes = np.random.default_rng(0).standard_normal((301, 16)), set()
    for cutoff in np.linspace(0.5, 0.9, 21):
        series = standardize(Series(filtfilt(*butter(2, cutoff), white, axis=0) + np.linspace(0, 3, 301)[:, None]))
        _, power = periodogram(series.signal, window="hann", detrend="linear", axis=0)
        expected = np.median(power[3 * len(power) // 4 :].sum(axis=0) / power.sum(axis=0)) < 1e-3
        assert is_low_passed(series) == expected, cutoff
        outcomes.add(expected)
    assert outcomes == {True, False}


def test_drift_does_not_change_the_windows():
    def add_drift(signal):
        signal += np.outer(np.arange(300), [1, -2, 0, 0.5])

    clean, drifting = (
        prepare(source, NO_LAG) for source in (create_dataset(EVEN), create_dataset(EVEN, change=add_drift))
    )
    np.testing.assert_allclose(drifting.windows["T_a"].frames, clean.windows["T_a"].frames, atol=1e-3)


@pytest.mark.parametrize(("duration", "setting", "expected"), [(10, "auto", 128), (60, "auto", 720), (60, 90, 90)])
def test_one_cutoff_serves_the_longest_blocks(duration, setting, expected):
    settings = NO_LAG.model_copy(update={"high_pass_seconds": setting})
    assert (
        prepare(create_dataset([(20, 10, "a"), (100, duration, "b")]), settings).summary.high_pass_seconds == expected
    )


@pytest.mark.parametrize(("spike", "removed"), [(0, [0, 1]), (50, [49, 50, 51]), (299, [298, 299])])
def test_a_spike_is_removed_with_its_neighbours(spike, removed):
    signal = 10_000 + 50 * np.random.default_rng(0).standard_normal((300, 30))
    signal[spike] *= 0.9
    series = standardize(Series(signal))
    cleaned = remove_frames(series, find_spikes(series, 3))
    assert np.setdiff1d(range(300), cleaned.frame_numbers).tolist() == removed
    np.testing.assert_allclose(cleaned.signal.std(axis=0), 1, atol=1e-5)


def test_regions_that_move_as_one_are_not_taken_for_spikes():
    signal = np.random.default_rng(0).standard_normal((5000, 1)) * np.ones(20)
    assert len(find_spikes(standardize(Series(signal)), 3)) < 0.005 * 5000


def test_spikes_reach_no_window_and_are_counted():
    def add_spike(signal):
        signal[40] *= 0.9

    data = prepare(create_dataset([(10, 60, "a"), (100, 60, "b")], change=add_spike), NO_LAG)
    assert data.summary.dropped["Frames at a spike, kept out of training and scoring"] == 3 * 20
    assert np.abs(data.windows["T_a"].frames).max() < 5
    assert data.windows["T_a"].frames.std() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(("block_frames", "expected"), [(20, [0]), (38, [0, 18]), (40, [0, 20]), (57, [0, 18, 37])])
def test_tiles_cover_a_block_and_barely_overlap(block_frames, expected):
    assert tile_block(block_frames, 20, np.random.default_rng(0)).tolist() == expected


def test_over_many_blocks_tiles_reach_every_frame():
    rng = np.random.default_rng(0)
    assert {tuple(tile_block(43, 20, rng)) for _ in range(50)} == {(start, start + 20) for start in range(4)}


UNEVEN = [(5, 38, "a"), (50, 60, "b"), (130, 60, "b"), (210, 60, "b")]


def test_every_state_trains_on_the_same_distinct_frames_and_subjects_and_is_scored_whole():
    data = prepare(create_dataset(UNEVEN), NO_LAG)
    assert data.summary.windows_found == {"T_a": 20 * 19, "T_b": 60 * 41}
    first, second = data.get_fold(Repeat(0)).values()
    frame_counts = [len(np.unique(split.training.to_array().reshape(-1, 4), axis=0)) for split in (first, second)]
    assert frame_counts == list(data.summary.training_frames.values()) == [14 * 38, 14 * 38 // 20 * 20]
    assert set(np.unique_counts(second.training.subjects).counts) == {3, 4}
    assert (len(first.held_out), len(second.held_out)) == (4 * 2, 12 * 3)
    assert data.summary.dropped["Training windows left out for balance in the first fold"] == 14 * 9 - 26


def test_without_balance_every_sliding_window_is_used():
    data = prepare(create_dataset(UNEVEN), UNFILTERED)
    assert data.summary.training_windows == {"T_a": 14 * 19, "T_b": 14 * 3 * 41}
    assert [len(split.subset) for split in data.get_fold(Repeat(0)).values()] == [8, 17]
    assert not data.summary.dropped


@pytest.mark.parametrize("balance", ["frames", "none"])
@pytest.mark.parametrize("names", ["ba", "cab"])
def test_adding_or_reordering_a_state_leaves_the_other_states_windows_and_splits_unchanged(names, balance):
    """Each block gives two tiles with frames to spare, so that balance removes nothing and their position is random."""
    dataset = create_dataset([(5, 50, "a"), (100, 52, "b"), (200, 54, "c")])
    settings = UNFILTERED.model_copy(update={"balance": balance, "window_frames": 20})

    def prepare_states(names):
        runs = [replace(run, events=[e for e in run.events if e.state[-1] in names]) for run in dataset.runs]
        return prepare(replace(dataset, states=[State("T", name, "T", name) for name in names], runs=runs), settings)

    original, changed = prepare_states("ab"), prepare_states(names)
    assert list(changed.windows) == [f"T_{name}" for name in names]
    assert changed.summary.tiled == (balance == "frames")
    for repeat, state in itertools.product([Repeat(0), Repeat(1, half=1)], original.windows):
        for expected, actual in zip(original.get_fold(repeat)[state], changed.get_fold(repeat)[state], strict=True):
            np.testing.assert_array_equal(actual.to_array(), expected.to_array())


def test_too_few_tiles_give_way_to_sliding_windows():
    assert prepare(create_dataset(EVEN, subjects=10), NO_LAG).summary.tiled
    assert not prepare(create_dataset(EVEN, subjects=5), NO_LAG).summary.tiled


def test_preparing_twice_counts_nothing_twice():
    source = create_dataset(EVEN)
    assert prepare(source, NO_LAG).summary == prepare(source, NO_LAG).summary


def test_another_processors_rounding_changes_the_checksum_but_not_the_sketch_or_the_subject_numbers(monkeypatch):
    original, apply = prepare(create_dataset(EVEN), NO_LAG), HighPassFilter.apply
    monkeypatch.setattr(HighPassFilter, "apply", lambda self, values: apply(self, values.astype(float)).astype("f4"))
    rounded = prepare(create_dataset(EVEN), NO_LAG)
    assert rounded.summary.fingerprint != original.summary.fingerprint
    assert are_sketches_equal(rounded.summary.sketch, original.summary.sketch)
    assert rounded.subject_numbers == original.subject_numbers
    assert not are_sketches_equal((), original.summary.sketch)


def test_the_sketch_tells_other_values_and_timings_from_rounding():
    def change_value(signal):
        signal[20, 1] += 0.5  # a hundredth of a standard deviation

    expected = prepare(create_dataset(EVEN), NO_LAG).summary.sketch
    for dataset in (create_dataset(EVEN, change=change_value), create_dataset([(11, 25, "a"), EVEN[1]])):
        assert not are_sketches_equal(prepare(dataset, NO_LAG).summary.sketch, expected)


@pytest.mark.parametrize("value", [7.1, np.nan, np.inf])
def test_an_unusable_region_is_marked_and_counted(value):
    data = prepare(
        create_dataset(EVEN, change=lambda signal: signal[:, 2].fill(value)),
        Settings(balance="none", spike_threshold=0),
    )
    assert np.isnan(data.windows["T_a"].frames).any(axis=0).tolist() == [False, False, True, False]
    assert data.summary.dropped == {"Regions without coverage (constant or missing in a run), kept out of the loss": 20}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (create_dataset(EVEN, subjects=1), "too few runs"),
        (create_dataset(EVEN[:1]), "two states"),
        (create_dataset([(10, 20, "a"), (100, 20, "b")], subjects=4), "6 training windows"),
    ],
)
def test_too_little_data_is_refused(source, message):
    with pytest.raises(TaskonomyError, match=message):
        prepare(source, NO_LAG)


def prepare_tasks(timings_by_task, add_signal, subject_count=60, **settings):
    """`timings_by_task` has each task's frame count and the onsets of its 20-frame blocks, whose states alternate."""
    rng, series, events, tasks, subjects = np.random.default_rng(0), [], [], [], []
    for subject, (task, (frame_count, onsets)) in itertools.product(range(subject_count), timings_by_task.items()):
        response = compute_regressor([(onset, 20) for onset in onsets], np.arange(frame_count))
        series.append(rng.standard_normal((frame_count, 40)) + add_signal(response[:, None], task))
        events.append(pd.DataFrame({"onset": onsets, "duration": 20, "trial_type": ["a", "b"] * (len(onsets) // 2)}))
        tasks.append(task)
        subjects.append(subject)
    dataset = Dataset.from_arrays(series, events, subjects=subjects, tasks=tasks, tr_seconds=1)
    return prepare(dataset, Settings(**settings))


@pytest.mark.parametrize("corrected", [True, False])
def test_one_activation_looks_the_same_whatever_the_share_of_rest(corrected):
    designs = {"sparse": (240, [20, 80, 140, 200]), "dense": (110, [5, 30, 55, 80])}
    windows = prepare_tasks(designs, lambda response, _: 0.5 * response, design_correction=corrected).windows
    difference = windows["sparse_a"].frames.mean() - windows["dense_a"].frames.mean()
    assert abs(difference) < 0.01 if corrected else difference > 0.15


def test_a_tasks_own_activation_survives_the_correction():
    designs = dict.fromkeys("xyz", (240, [20, 80, 140, 200]))
    windows = prepare_tasks(designs, lambda response, task: 0.5 * response * (task == "x")).windows
    assert windows["x_a"].frames.mean() - windows["y_a"].frames.mean() > 0.25


@pytest.mark.parametrize("corrected", [True, False])
def test_the_variance_of_a_blocks_mean_does_not_depend_on_the_length_of_its_run(corrected):
    # The third task determines the shared response, which would otherwise take one of four degrees of freedom.
    designs = {"long": (600, [100, 400]), "short": (90, [10, 50]), "other": (1300, list(range(20, 1280, 42)))}
    data = prepare_tasks(designs, lambda *_: 0, design_correction=corrected, high_pass_seconds=600)
    long, short = (20 * data.windows[state].to_array().mean(axis=1).var() for state in ("long_a", "short_a"))
    assert short / long == pytest.approx(1 if corrected else 0.7, abs=0.1)


@pytest.mark.parametrize("corrected", [True, False])
def test_individual_activation_keeps_one_amplitude_whatever_the_design(corrected):
    """The amplitude is a regression of each subject's state mean on the activations that were planted."""
    designs = {"sparse": (400, 20, "abab", 90), "long": (220, 40, "abab", 50), "frequent": (200, 20, "abaaba", 30)}
    rng, runs = np.random.default_rng(0), []
    activations = 0.15 * rng.standard_normal((40, 3, 2, 100))  # subjects, tasks, conditions, regions
    for subject, (task, (frame_count, duration, order, period)) in itertools.product(
        range(40), enumerate(designs.values())
    ):
        events = pd.DataFrame(
            {"onset": 10 + period * np.arange(len(order)), "duration": duration, "trial_type": list(order)}
        )
        responses = [
            compute_regressor(rows[["onset", "duration"]].to_numpy(), np.arange(frame_count))
            for _, rows in events.groupby("trial_type")
        ]
        signal = rng.standard_normal((frame_count, 100)) + np.transpose(responses) @ activations[subject, task]
        runs.append((signal, events, f"{subject:02d}", list(designs)[task]))
    series, events, subjects, tasks = map(list, zip(*runs, strict=True))
    dataset = Dataset.from_arrays(series, events, subjects=subjects, tasks=tasks, tr_seconds=1)
    amplitudes = []
    for windows in prepare(dataset, Settings(design_correction=corrected, spike_threshold=0)).windows.values():
        planted = activations[windows.subjects].reshape(len(windows), 6, -1).swapaxes(1, 2).reshape(-1, 6)
        amplitudes.append(np.linalg.norm(np.linalg.lstsq(planted, windows.to_array().mean(axis=1).ravel())[0]))
    assert np.ptp(amplitudes) < 0.1 if corrected else np.ptp(amplitudes) > 0.2, amplitudes


def prepare_runs(subject_count, changed_run=None, activation=0):
    """12 runs of each of two tasks, of which the first adds `activation` to every region."""
    onsets = [10, 50, 90, 130]
    events = pd.DataFrame({"onset": onsets, "duration": 20, "trial_type": list("abab")})
    response = compute_regressor([(onset, 20) for onset in onsets], np.arange(170))[:, None]
    series = np.random.default_rng(0).standard_normal((24, 170, 4))
    series[::2] += activation * response
    if changed_run is not None:
        series[changed_run] += 3 * response
    subjects = np.arange(24) * subject_count // 24
    dataset = Dataset.from_arrays(series, [events] * 24, subjects=subjects, tasks=list("xy" * 12), tr_seconds=1)
    return prepare(dataset, Settings(spike_threshold=0, subset_min_windows=2))


@pytest.mark.parametrize("subject_count", [1, 2])
def test_with_one_or_two_subjects_a_run_changes_nothing_on_the_other_side_of_a_split(subject_count):
    original, changed = prepare_runs(subject_count), prepare_runs(subject_count, changed_run=0)
    assert original.summary.split_by == "run"
    for repeat in itertools.starmap(Repeat, itertools.product(range(5), (None, 0, 1))):
        is_held_out, is_training = (mask[0] for mask in original.splitter.get_subject_masks(repeat))
        splits = list(zip(original.get_fold(repeat).values(), changed.get_fold(repeat).values(), strict=True))
        differs = [
            any(not np.array_equal(a[part].to_array(), b[part].to_array()) for a, b in splits) for part in range(3)
        ]
        assert (differs[0] or differs[1], differs[2]) == (is_training, is_held_out), repeat


@pytest.mark.parametrize("subject_count", [1, 2])
def test_with_one_or_two_subjects_a_tasks_own_activation_survives(subject_count):
    windows = prepare_runs(subject_count, activation=0.5).windows
    assert windows["x_a"].frames.mean() - windows["y_a"].frames.mean() > 0.2
