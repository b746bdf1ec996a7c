"""AFNI's and HALFpipe's series and timing files."""

import json
from functools import partial

import numpy as np
import pandas as pd
import pytest

from precompute.activation.estimates import ActivationEstimates
from precompute.datasets.files.series import SeriesReader
from precompute.datasets.options import ReadOptions
from precompute.datasets.readers import open_dataset
from taskonomy_core.errors import TaskonomyError
from tests.readers.datasets import (
    EVENTS,
    SUBJECTS,
    compute_z_scores,
    create_series,
    format_exclusions,
    format_table,
    get_derivative_path,
    get_state_frames,
    prepare_unfiltered,
    write_bids,
    write_file,
)
from tests.readers.test_misreads import assert_faces_start_at, write_runs


def format_netts(signal, labels):
    return "".join(
        "\t".join([*label, *(f"{value:.7e}" for value in row)]) + "\n"
        for label, row in zip(labels, signal.T, strict=True)
    )


def format_roi_stats(signal):
    header = "File\tSub-brick\t" + "\t".join(f"Mean_{key}  \tNZcount_{key}" for key in (2, 4, 9, 11))
    rows = (
        f"errts+tlrc\t{frame}[#{frame}]\t" + "\t".join(f"{value:.6f}\t50" for value in row)
        for frame, row in enumerate(signal)
    )
    return "\n".join([header, *rows]) + "\n"


def format_roi_stats_as(signal, header="", row_name=""):
    headings = header and header + "".join(f"\tMean_{key}  " for key in (2, 4, 9, 11)) + "\n"
    rows = (row_name.format(frame) + "".join(f"\t{value:f}" for value in row) for frame, row in enumerate(signal))
    return headings + "\n".join(rows) + "\n"


FORMAT_1D = partial(format_roi_stats_as, header="#File\tSub-brick\n\t\t#", row_name="#errts+tlrc\t{0}[#{0}]\n\t\t")
FORMAT_1DR = partial(format_roi_stats_as, header="name\t\t", row_name="errts+tlrc_{0}[#{0}]\t\t")


@pytest.mark.parametrize(
    ("suffix", "format_series", "first_region"),
    [
        (".netts", partial(format_netts, labels=[[]] * 4), "region_001"),
        (".netts", partial(format_netts, labels=[["2"], ["4"], ["9"], ["11"]]), "label 2"),
        (".1D", format_roi_stats, "label 2"),
        (".1D", format_roi_stats_as, "region_001"),
        (".1D", FORMAT_1D, "label 2"),
        (".1D", FORMAT_1DR, "label 2"),
    ],
)
def test_afni_series(tmp_path, suffix, format_series, first_region):
    for subject in SUBJECTS:
        write_file(tmp_path / f"{subject}{suffix}", format_series(create_series(subject)))
    data = prepare_unfiltered(write_runs(tmp_path, series=[f"{subject}{suffix}" for subject in SUBJECTS]))
    assert (len(data.regions), data.regions[0]) == (4, first_region)
    assert_faces_start_at(data, 20)


@pytest.mark.parametrize("format_series", [format_roi_stats_as, format_table])
def test_a_totals_row_is_refused_but_a_censored_last_frame_is_not(tmp_path, format_series):
    signal, reader = create_series("01").astype(float), SeriesReader(ReadOptions())
    with pytest.raises(TaskonomyError, match="ends with the totals"):
        reader.read(write_file(tmp_path / "a.1D", format_series(np.vstack([signal, signal.sum(axis=0)]))))
    censored = np.vstack([signal - signal.mean(axis=0), np.zeros(4)])
    assert len(reader.read(write_file(tmp_path / "b.1D", format_series(censored))).signal) == 201


def test_a_labelled_row_in_a_quiet_table_is_refused(tmp_path):
    file = write_file(tmp_path / "a.1D", format_roi_stats_as(create_series("01")) + "Mean" + "\t100.000000" * 4)
    with pytest.raises(TaskonomyError, match="labelled 'Mean'"):
        SeriesReader(ReadOptions()).read(file)


@pytest.mark.parametrize(
    ("ending", "columns", "start"),
    [
        (":30", {}, 25),
        ("*2.5:30", {}, 25),
        (" *", {"event_duration": 30}, 25),
        ("", {"event_duration": 30, "run": [2, 4, 1, 3]}, 35),
    ],
)
def test_afni_timing_has_a_line_for_each_run(tmp_path, ending, columns, start):
    for name, first in (("faces", 20), ("places", 100)):
        write_file(tmp_path / "stimuli" / f"{name}.1D", "".join(f"{first + 5 * run}{ending}\n" for run in range(4)))
    table = write_runs(tmp_path, **columns)
    assert_faces_start_at(
        prepare_unfiltered(write_file(table, table.read_text().replace("events.tsv", "stimuli"))), start
    )


@pytest.mark.parametrize(("text", "message"), [("20\n" * 4, "column event_duration"), ("20:30\n" * 3, "has 3 line")])
def test_afni_timing_without_durations_or_with_too_few_lines_is_refused(tmp_path, text, message):
    write_file(tmp_path / "stimuli" / "faces.1D", text)
    table = write_runs(tmp_path)
    with pytest.raises(TaskonomyError, match=message):
        prepare_unfiltered(write_file(table, table.read_text().replace("events.tsv", "stimuli")))


@pytest.mark.parametrize("subdirectory", ["", "task-look"])
def test_halfpipe_series_have_no_header_and_their_dummy_scans_in_the_sidecar(tmp_path, subdirectory):
    root = write_bids(tmp_path, None)
    for subject in SUBJECTS:
        file = get_derivative_path(root, subject, "feature-corrMatrix_atlas-Schaefer_timeseries.tsv", "halfpipe")
        file = write_file(file.parent / subdirectory / file.name, "")
        np.savetxt(file, np.c_[create_series(subject)[4:], np.full(196, np.nan)], "%.10f", "\t")
        write_file(file.with_suffix(".json"), json.dumps({"RepetitionTime": 1.0, "DummyScans": 4}))
    assert_faces_start_at(prepare_unfiltered(root), 16, np.c_[create_series("02")[4:], np.full(196, np.nan)])


@pytest.mark.parametrize(
    "resave",
    [
        str.upper,
        lambda text: "Exported means\n\n" + text,
        lambda text: text.replace("\t", ","),
        lambda text: text.replace("\t", ";").replace(".", ","),
    ],
    ids=["upper case", "title", "commas", "decimal commas"],
)
def test_a_resaved_roi_stats_table_gives_the_same_series(tmp_path, resave):
    signal = np.arange(12).reshape(3, 4) + 0.25
    series = SeriesReader(ReadOptions()).read(write_file(tmp_path / "run.txt", resave(format_roi_stats(signal))))
    assert (series.signal.tolist(), series.regions[-1]) == (signal.tolist(), "label 11")


def test_a_row_of_totals_is_not_taken_for_a_frame(tmp_path):
    file = write_file(tmp_path / "run.txt", format_roi_stats(np.ones((3, 4))) + "Total\t" + "\t3" * 8)
    with pytest.raises(TaskonomyError, match="line 5: found 'Total"):
        SeriesReader(ReadOptions()).read(file)
    with pytest.raises(TaskonomyError, match="line 9: found '3 3 3 3' without"):
        SeriesReader(ReadOptions()).read(write_file(file, FORMAT_1D(np.ones((3, 4))) + "\t\t" + "\t3" * 4))


def open_timing(root, text, frame_counts, **columns):
    """Two subjects share one timing file, and each has runs of `frame_counts` at a TR of 2 s."""
    write_file(root / "stimuli/faces.1D", text)
    rows = []
    for subject in "ab":
        for frame_count in frame_counts:
            np.save(root / f"{len(rows)}.npy", create_series(len(rows), frame_count))
            rows.append({"subject": subject, "series": f"{len(rows)}.npy", "events": "stimuli", "tr": 2})
    pd.DataFrame(rows).assign(event_duration=20, **columns).to_csv(root / "runs.csv", index=False)
    return open_dataset(root / "runs.csv")


def get_onsets(dataset):
    return [[event.onset_seconds for event in run.events] for run in dataset.runs]


@pytest.mark.parametrize(
    ("text", "frame_counts", "columns", "expected"),
    [
        ("10\n90\n200\n260\n330\n400\n", [100, 60, 80], {}, [[10, 90], [0, 60], [10, 80]]),
        ("10\n90\n210\n", [60, 100], {"run": [2, 1] * 2}, [[10], [10, 90]]),
        ("10\n210\n", [100, 100], {"run": [1, 2] * 2}, [[10], [10]]),
        ("10 *\n110\n", [100, 100], {"run": [1, 2] * 2}, [[10], [110]]),
    ],
)
def test_one_onset_on_each_line_is_global_time(tmp_path, text, frame_counts, columns, expected):
    assert get_onsets(open_timing(tmp_path, text, frame_counts, **columns)) == expected * 2


@pytest.mark.parametrize(
    ("text", "runs", "message"),
    [("10\n110\n", [1, 2], "add . to the first line"), ("10\n110\n", [1, 3], "all runs before run 3")],
)
def test_global_times_that_cannot_be_assigned_to_runs_are_refused(tmp_path, text, runs, message):
    with pytest.raises(TaskonomyError, match=message):
        open_timing(tmp_path, text, [100, 100], run=runs * 2)


def test_negative_afni_onsets_are_ignored_and_counted(tmp_path):
    dataset = open_timing(tmp_path, "-1 50\n-1*0:0\n30 -5:40\n", [100] * 3, run=[1, 2, 3] * 2)
    assert get_onsets(dataset) == [[50], [30]] * 2
    assert dataset.exclusions.get_counts()["Negative onsets in AFNI timing, which AFNI ignores"] == 6


def test_censored_volumes_are_gaps_in_the_windows_and_in_the_glm(tmp_path):
    def write_censored(value):
        def save(frame, file):
            residuals = frame - 100
            residuals.iloc[45:55] = value
            residuals.to_csv(file, index=False, na_rep="n/a")

        return write_runs(tmp_path / str(value), save)

    data = prepare_unfiltered(write_censored(0))
    expected = compute_z_scores(np.delete(create_series("02"), range(45, 55), axis=0))[20:45]
    np.testing.assert_allclose(get_state_frames(data, "02"), expected, atol=1e-3)
    assert "zero in every region, read as censored: 4" in format_exclusions(data)
    zeros, gaps = (ActivationEstimates.from_dataset(open_dataset(write_censored(value))) for value in (0, np.nan))
    np.testing.assert_array_equal(zeros.read_rows(np.arange(8)), gaps.read_rows(np.arange(8)))


def write_halfpipe(root, event_entities=("",), tasks=("look",)):
    """With 4 dummy scans, of which HALFpipe's own confounds are trimmed too."""
    for subject, task in ((subject, task) for subject in SUBJECTS for task in tasks):
        get_path = partial(get_derivative_path, root, subject, pipeline="halfpipe", run=f"task-{task}")
        file = write_file(get_path("feature-corr_atlas-Own_timeseries.tsv"), "")
        np.savetxt(file, create_series(int(subject) + 10 * tasks.index(task))[4:], "%.10f", "\t")
        write_file(file.with_suffix(".json"), json.dumps({"RepetitionTime": 1.0, "DummyScans": 4}))
        write_file(get_path("setting-preproc_desc-confounds_regressors.tsv"), format_table(np.ones((196, 4))))
        for entities in event_entities:
            write_file(root / f"sub-{subject}/func/sub-{subject}_task-{task}{entities}_events.tsv", EVENTS)
    return root


@pytest.mark.parametrize("entities", [[""], ["_acq-mb"], ["_acq-mb_rec-norm"], ["_acq-mb", "_acq-sb"]])
def test_halfpipe_with_trimmed_confounds_finds_events_whose_entities_it_dropped(tmp_path, entities):
    assert_faces_start_at(prepare_unfiltered(write_halfpipe(tmp_path, entities)), 16, create_series("02")[4:])
    with pytest.raises(TaskonomyError, match="would shift every event"):
        prepare_unfiltered(tmp_path, dummy_scans=0)


def test_halfpipe_with_different_events_for_two_acquisitions_is_refused(tmp_path):
    write_halfpipe(tmp_path, ["_acq-mb", "_acq-sb"])
    write_file(min(tmp_path.rglob("*acq-sb_events.tsv")), EVENTS.replace("20", "25"))
    with pytest.raises(TaskonomyError, match=r"both .*acq-mb.* and .*acq-sb"):
        open_dataset(tmp_path)


def test_halfpipe_without_events_is_refused_unless_tasks_are_the_states(tmp_path):
    write_halfpipe(tmp_path, [], ("look", "listen"))
    with pytest.raises(TaskonomyError, match=r"No events were found.*`raw`"):
        open_dataset(tmp_path)
    assert [state.name for state in open_dataset(tmp_path, state_level="task").states] == ["listen", "look"]
