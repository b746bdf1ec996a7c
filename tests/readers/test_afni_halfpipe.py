"""AFNI's and HALFpipe's series and timing files."""

import json
from functools import partial

import numpy as np
import pytest

from precompute.datasets.files.series import SeriesReader
from precompute.datasets.options import ReadOptions
from taskonomy_core.errors import TaskonomyError
from tests.readers.datasets import (
    SUBJECTS,
    create_series,
    get_derivative_path,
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


@pytest.mark.parametrize(
    ("suffix", "format_series", "first_region"),
    [
        (".netts", partial(format_netts, labels=[[]] * 4), "region_001"),
        (".netts", partial(format_netts, labels=[["2"], ["4"], ["9"], ["11"]]), "label 2"),
        (".1D", format_roi_stats, "label 2"),
    ],
)
def test_afni_series(tmp_path, suffix, format_series, first_region):
    for subject in SUBJECTS:
        write_file(tmp_path / f"{subject}{suffix}", format_series(create_series(subject)))
    data = prepare_unfiltered(write_runs(tmp_path, series=[f"{subject}{suffix}" for subject in SUBJECTS]))
    assert (len(data.regions), data.regions[0]) == (4, first_region)
    assert_faces_start_at(data, 20)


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
