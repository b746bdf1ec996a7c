"""Datasets that could be misread without any sign of it."""

import io
import json
import shutil
import tarfile

import numpy as np
import pandas as pd
import pytest
from scipy import signal as scipy_signal

from precompute.experiment.context import HeldOut
from precompute.experiment.pipeline import Job, build_study
from precompute.preprocessing.splits import Repeat
from taskonomy_core import TaskonomyError
from taskonomy_core.reporting.methods import describe_methods
from tests.readers.datasets import (
    EVENTS,
    FOUR_VERTICES,
    REGIONS,
    SUBJECTS,
    compute_z_scores,
    create_series,
    format_exclusions,
    format_table,
    get_derivative_path,
    get_state_frames,
    prepare_unfiltered,
    write_atlas,
    write_bids,
    write_cifti,
    write_file,
)
from tests.support import prepare_files

CONFOUNDS = "desc-confounds_timeseries.tsv"


def write_runs(
    root, save=lambda frame, file: frame.to_csv(file, index=False), events=EVENTS, seeds=SUBJECTS, **columns
):
    write_file(root / "events.tsv", events)
    for index, seed in enumerate(seeds):
        save(pd.DataFrame(create_series(seed), columns=REGIONS), root / f"{index}.csv")
    table = {"subject": seeds, "task": "look", "series": [f"{index}.csv" for index in range(len(seeds))]}
    return write_file(
        root / "runs.csv", pd.DataFrame(table | {"events": "events.tsv", "tr": 1} | columns).to_csv(index=False)
    )


def format_events(rows, heading="trial_type"):
    return f"onset\tduration\t{heading}\n" + "".join("\t".join(map(str, row)) + "\n" for row in rows)


def assert_faces_start_at(data, start, series=None):
    series = create_series("02") if series is None else series
    np.testing.assert_allclose(get_state_frames(data, "02"), compute_z_scores(series)[start : start + 30], atol=1e-3)


@pytest.fixture
def root(tmp_path):
    return write_bids(tmp_path / "bids")


@pytest.mark.parametrize("pattern", ["sub-0{}_ses-{}", "P{}_visit{}", "s{}-session-{}", "0{} run {}"])
def test_sessions_of_one_person_are_one_subject(tmp_path, pattern):
    names = [pattern.format(subject, session) for subject in range(4) for session in (1, 2)]
    summary = prepare_unfiltered(write_runs(tmp_path, seeds=range(8), subject=names)).summary
    assert (summary.participant_count, summary.runs) == (4, 8)


def test_identical_runs_count_once_and_never_for_two_subjects(tmp_path):
    data = prepare_unfiltered(write_runs(tmp_path, seeds=[*SUBJECTS, "01"]))
    assert (
        data.blocks_found["look_faces"],
        "identical to another run of their subject: 1" in format_exclusions(data),
    ) == (
        4,
        True,
    )
    with pytest.raises(TaskonomyError, match=r"0\.csv and .*4\.csv hold identical series"):
        prepare_unfiltered(write_runs(tmp_path, seeds=[*SUBJECTS, "01"], subject=[*SUBJECTS, "05"]))


def test_two_versions_of_a_pipeline_are_two_variants(root):
    for version in ("0.10", "0.14"):
        shutil.copytree(root / "derivatives/xcp_d", root / f"derivatives/xcp_d-{version}/xcp_d")
    shutil.rmtree(root / "derivatives/xcp_d")
    assert prepare_unfiltered(root).summary.runs == 4
    assert "xcp_d-0.14/xcp_d/" in prepare_unfiltered(root, variant="0.14").summary.layout


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([(10 + 8 * index, 1, "ab"[index % 2]) for index in range(22)], "event-related"),
        ([(10 + 3 * index, 2, "aab"[index % 3]) for index in range(60)], "event-related"),
        ([(20, 60, "a"), (50, 60, "b")], "overlap"),
        ([(20, 30_000, "a"), (100, 30_000, "b")], "not milliseconds"),
    ],
)
def test_designs_whose_windows_mix_states_are_refused(tmp_path, rows, message):
    with pytest.raises(TaskonomyError, match=message):
        prepare_unfiltered(write_runs(tmp_path, events=format_events(rows)))


def test_brief_events_inside_blocks_and_an_unselected_superset_leave_the_blocks_usable(tmp_path):
    presses = "".join(f"{onset}\t0\tpress\n" for onset in (25, 30, 35, 110, 115))
    data = prepare_unfiltered(write_runs(tmp_path, events=EVENTS + presses))
    assert (list(data.windows), "other states' trials: 1 (look_press)" in format_exclusions(data)) == (
        ["look_faces", "look_places"],
        True,
    )
    assert_faces_start_at(
        prepare_unfiltered(write_runs(tmp_path, events=EVENTS + "0\t200\tall\n"), states=("faces", "places")), 20
    )


@pytest.mark.parametrize("options", [{}, {"index": False}, {"header": False}, {"sep": ";", "decimal": ","}])
def test_rows_that_are_regions_under_any_header(tmp_path, options):
    data = prepare_unfiltered(write_runs(tmp_path, lambda frame, file: frame.T.to_csv(file, **options), rows="regions"))
    assert_faces_start_at(data, 20)
    assert (data.regions == tuple(REGIONS)) == options.get("index", True)


@pytest.mark.parametrize(("heading", "header"), [("Time (sec)", True), ("Zeit", True), ("n", False)])
def test_a_column_of_times_is_no_region(tmp_path, heading, header):
    def save(frame, file):
        frame.insert(2, heading, (0.72 * frame.index.to_numpy()).round(1))
        frame.to_csv(file, index=False, header=header)

    assert_faces_start_at(prepare_unfiltered(write_runs(tmp_path, save)), 20)


def test_a_column_of_times_that_skips_rows_is_refused(tmp_path):
    with pytest.raises(TaskonomyError, match="skips values"):
        prepare_unfiltered(
            write_runs(tmp_path, lambda frame, file: frame.assign(Zeit=frame.index).drop(7).to_csv(file, index=False))
        )


@pytest.mark.parametrize("pattern", ["{}", "V{}"])
def test_positional_headings_are_not_joined_when_a_region_is_missing(tmp_path, pattern):
    def save(_, file):
        count = 20 - (file.stem == "2")
        values = np.random.default_rng(int(file.stem)).normal(size=(200, count))
        pd.DataFrame(values, columns=[pattern.format(index + 1) for index in range(count)]).to_csv(file, index=False)

    with pytest.raises(TaskonomyError, match="has 19 regions"):
        prepare_unfiltered(write_runs(tmp_path, save, rows="frames"))


@pytest.mark.parametrize("line", ["20 60 140", "20 100", "20 60 100 140", "*"])
def test_afni_timing_rows_are_refused(tmp_path, line):
    write_file(tmp_path / "timing" / "faces.txt", f"{line}\n")
    table = write_runs(tmp_path)
    with pytest.raises(TaskonomyError, match="AFNI"):
        prepare_unfiltered(write_file(table, table.read_text().replace("events.tsv", "timing")))


def test_dummy_scans_shift_a_table_of_runs(tmp_path):
    table = write_runs(tmp_path, lambda frame, file: frame.iloc[5:].to_csv(file, index=False))
    assert_faces_start_at(prepare_unfiltered(table, dummy_scans=5), 15, create_series("02")[5:])


def test_no_option_is_silently_ignored(root, tmp_path, small_dataset):
    table = write_runs(tmp_path / "own", lambda frame, file: frame.to_csv(file, index=False, header=False))
    unused = [(table, {"variant": "x"}), (table, {"raw": root}), (table, {"confounds": ("csf",)})]
    for path, option in [*unused, (small_dataset, {"dummy_scans": 2}), (root, {"confounds": ("csf",)})]:
        with pytest.raises(TaskonomyError, match=f"`{next(iter(option))}` has no use"):
            prepare_unfiltered(path, **option)
    assert prepare_unfiltered(table, atlas=write_atlas(tmp_path / "a.dlabel.nii")).regions == tuple(REGIONS)


def test_conditions_in_another_column_are_asked_about(tmp_path):
    table = write_runs(tmp_path, events=EVENTS.replace("trial_type", "Stim Type"))
    with pytest.raises(TaskonomyError, match="`condition_column=Stim Type`"):
        prepare_unfiltered(table)
    assert_faces_start_at(prepare_unfiltered(table, condition_column="stim_type"), 20)
    tasks = write_runs(tmp_path, seeds=range(8), subject=SUBJECTS * 2, task=["x"] * 4 + ["y"] * 4)
    assert list(prepare_unfiltered(tasks, condition_column="none").windows) == ["x", "y"]


def test_a_condition_that_is_empty_in_every_run_is_reported(small_dataset, tmp_path):
    for file in shutil.copytree(small_dataset, tmp_path / "data").rglob("s04.txt"):
        file.write_text("0 0 0\n")
    assert "States without a usable block: 1 (SIM_s04)" in format_exclusions(prepare_unfiltered(tmp_path / "data"))


def test_files_of_unselected_subjects_are_not_opened(root, tmp_path, small_dataset):
    write_file(root / "sub-04/func/sub-04_task-look_bold.json", "not JSON")
    table = write_runs(tmp_path / "own")
    (tmp_path / "own" / "3.csv").unlink()
    assert [
        prepare_unfiltered(path, subjects=("01", "02", "03")).summary.participant_count for path in (root, table)
    ] == [3, 3]
    write_file(
        next((shutil.copytree(small_dataset, tmp_path / "data") / "subjects/sim0006").rglob("s01.txt")), "damaged"
    )
    assert (
        prepare_unfiltered(tmp_path / "data", subjects=("sim0001", "sim0002", "sim0003")).summary.participant_count == 3
    )


def write_confounds(root, subject, run="task-look"):
    confounds = np.random.default_rng(0).standard_normal((200, 2))
    write_file(
        get_derivative_path(root, subject, CONFOUNDS, "fmriprep", run), format_table(confounds, ["csf", "trans_x"])
    )


def test_each_runs_dummy_scans_come_from_its_motion_table(root):
    for count, subject in enumerate(SUBJECTS, start=2):
        write_file(get_derivative_path(root, subject), format_table(create_series(subject)[count:]))
        write_file(
            get_derivative_path(root, subject, "motion.tsv"),
            format_table(np.zeros((200 - count, 2)), ["trans_x", "rot_x"]),
        )
        write_confounds(root, subject, "task-look_part-mag")
    assert_faces_start_at(prepare_unfiltered(root), 17, create_series("02")[3:])
    shutil.rmtree(root / "derivatives/fmriprep")
    assert "no dummy scans removed" in format_exclusions(prepare_unfiltered(root))


def test_the_denoising_column_says_which_rows_were_censored(root):
    flags = np.stack([np.isin(range(200), [5, 7]), np.isin(range(200), [5, 6, 7])], axis=1).astype(float)
    write_file(get_derivative_path(root, "02"), format_table(kept := np.delete(create_series("02"), [5, 6, 7], axis=0)))
    write_file(
        get_derivative_path(root, "02", "outliers.tsv"), format_table(flags, ["framewise_displacement", "denoising"])
    )
    assert_faces_start_at(prepare_unfiltered(root), 17, kept)


def test_echoes_are_variants_that_share_the_confounds_of_their_run(tmp_path):
    root, atlas = write_bids(tmp_path / "bids", None), write_atlas(tmp_path / "a.dlabel.nii")
    (root / "task-look_events.tsv").rename(root / "task-look_part-mag_events.tsv")
    for subject in SUBJECTS:
        write_confounds(root, subject, "task-look_part-mag")
        for echo in (1, 2):
            file = get_derivative_path(
                root, subject, "space-fsLR_bold.dtseries.nii", "fmriprep", f"task-look_echo-{echo}"
            )
            write_cifti(file, create_series(int(subject) + 10 * echo), FOUR_VERTICES)
    data = prepare_unfiltered(root, atlas=atlas, confounds=("csf", "motion_outlier*"))
    assert (data.summary.runs, "without denoising" in format_exclusions(data)) == (4, False)


def test_the_tr_sidecar_rawbids_and_hashed_columns(root):
    (root / "task-look_bold.json").unlink()
    (root / "rawbids").mkdir()
    (root / "task-look_events.tsv").rename(root / "rawbids" / "task-look_events.tsv")
    for subject in SUBJECTS:
        write_file(
            get_derivative_path(root, subject),
            format_table(create_series(subject), [f"{name}_hash-1a2b+3c" for name in REGIONS]),
        )
        write_file(get_derivative_path(root, subject, "space-fsLR_atlas-Glasser_stat-coverage_bold.json"), "{}")
        write_file(get_derivative_path(root, subject, "space-fsLR_desc-denoised_bold.json"), '{"RepetitionTime": 1}')
    data = prepare_unfiltered(root)
    assert (data.regions, data.summary.tr_seconds) == (tuple(REGIONS), 1)


@pytest.mark.parametrize(
    ("name", "expected"), [("Bandpass filter", True), ("Low-pass filter", True), ("High-pass filter", False)]
)
def test_a_low_pass_in_the_sidecar_leaves_region_masks_only(root, name, expected):
    sidecar = {"SoftwareFilters": {name: {"Filter order": 2}}}
    write_file(get_derivative_path(root, "02", "space-fsLR_desc-denoised_bold.json"), json.dumps(sidecar))
    data = prepare_files(root)
    input_mask = HeldOut(data, "look_faces", Repeat(0)).samples.input_mask
    assert (data.summary.low_passed, bool(input_mask.all(-1).any())) == (expected, not expected)


def test_a_low_pass_without_a_sidecar_is_found_and_recorded(tmp_path):
    def save(frame, file):
        pd.DataFrame(scipy_signal.filtfilt(*scipy_signal.butter(1, 0.08, fs=1), frame, axis=0)).to_csv(file)

    study = build_study(prepare_files(write_runs(tmp_path, save)), tmp_path / "study", Job(seeds=1, controls=False))
    assert "Only region masks are used" in describe_methods(study)
    assert "masked by region)" in describe_methods(study)


class Zeros(io.RawIOBase):
    def read(self, size):
        return bytes(size)


@pytest.mark.parametrize(("size", "message"), [(10, "no layout"), (2**28 + 1, "100 times its size")])
def test_a_refused_archive_leaves_nothing_in_the_cache(tmp_path, size, message):
    with tarfile.open(tmp_path / "bad.tgz", "w:gz", compresslevel=1) as archive:
        member = tarfile.TarInfo("zeros")
        member.size = size
        archive.addfile(member, Zeros())
    with pytest.raises(TaskonomyError, match=message):
        prepare_unfiltered(tmp_path / "bad.tgz", cache=tmp_path / "cache")
    assert not list((tmp_path / "cache").iterdir())


def test_an_event_file_that_no_row_lists_is_reported(tmp_path):
    file = write_file(tmp_path / "run2_events.tsv", EVENTS)
    assert f"Event files that match no series: 1 ({file})" in format_exclusions(
        prepare_unfiltered(write_runs(tmp_path))
    )
