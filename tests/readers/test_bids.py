import json
import re
import shlex
import shutil

import numpy as np
import pytest

from precompute.datasets.readers import open_dataset
from taskonomy_core import TaskonomyError, load_study
from tests.readers.datasets import (
    EVENTS,
    FOUR_VERTICES,
    PARCELS,
    REGIONS,
    SUBJECTS,
    XCPD,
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
from tests.support import TINY, get_shared_path, run_cli, write_config

CONFOUNDS = "desc-confounds_timeseries.tsv"


@pytest.fixture
def root(tmp_path):
    return write_bids(tmp_path / "bids")


def assert_block(data, subject, expected):
    np.testing.assert_allclose(get_state_frames(data, subject), expected, atol=1e-3)


@pytest.mark.parametrize(
    "ending",
    [
        "space-fsLR_atlas-Glasser_den-91k_timeseries.tsv",
        XCPD,
        "space-fsLR_atlas-Glasser_den-91k_stat-mean_timeseries.tsv",
        "space-fsLR_atlas-Glasser_stat-mean_timeseries.tsv",
    ],
)
def test_every_xcp_d_naming(tmp_path, ending):
    data = prepare_unfiltered(write_bids(tmp_path, ending))
    assert (data.regions, data.summary.windows_found) == (tuple(REGIONS), {"look_faces": 44, "look_places": 44})
    assert_block(data, "02", compute_z_scores(create_series("02"))[20:50])


def test_the_derivative_alone_finds_its_raw_dataset_or_asks_for_it(root, tmp_path):
    expected = prepare_unfiltered(root).summary.fingerprint
    assert prepare_unfiltered(root / "derivatives" / "xcp_d").summary.fingerprint == expected
    apart = shutil.move(root / "derivatives" / "xcp_d", tmp_path / "apart")
    with pytest.raises(TaskonomyError, match="`raw`"):
        prepare_unfiltered(apart)
    assert prepare_unfiltered(apart, raw=root).summary.fingerprint == expected


def test_the_nearest_events_and_sidecar_win_across_sessions_and_runs(root):
    for number in (1, 2):
        file = root / f"derivatives/xcp_d/sub-05/ses-b/func/sub-05_ses-b_task-look_run-{number}_{XCPD}"
        write_file(file, format_table(create_series(10 + number)))
    write_file(file.with_name(f"sub-05_ses-b_task-look_{XCPD}"), format_table(create_series(9, 400)))
    write_file(root / "sub-05/ses-b/func/sub-05_ses-b_task-look_run-02_events.tsv", EVENTS.replace("20\t", "25\t"))
    write_file(root / "sub-05/sub-05_task-other_events.tsv", "not ours")
    data = prepare_unfiltered(root, states=("faces", "PLACES"), subjects=("sub-05", "1", "2"))
    assert (data.summary.runs, data.summary.participant_count) == (4, 3)
    assert "join several runs: 1" in format_exclusions(data)
    write_file(root / "sub-05/ses-b/sub-05_ses-b_task-look_bold.json", json.dumps({"RepetitionTime": 2}))
    with pytest.raises(TaskonomyError, match=r"different TRs: 1 s in 4 run.*2 s in 2 run.*`subjects`"):
        prepare_unfiltered(root)
    assert [found.events[0].onset_seconds for found in open_dataset(root).runs[-2:]] == [20, 25]


def test_one_variant_serves_the_whole_study(root):
    for subject in SUBJECTS:
        write_file(
            get_derivative_path(root, subject, XCPD.replace("Glasser", "4S156")),
            format_table(create_series(subject)[:, :3], "abc"),
        )
    assert "Glasser" in prepare_unfiltered(root).summary.layout
    assert prepare_unfiltered(root, variant="4s156").regions == ("a", "b", "c")
    with pytest.raises(TaskonomyError, match=r"Gordon.*4S156"):
        prepare_unfiltered(root, variant="Gordon")


def test_rows_that_cannot_be_timed_are_named_and_zero_is_an_instant(root):
    write_file(root / "task-look_events.tsv", EVENTS + "n/a\t30\tfaces\n60\tn/a\tfaces\n170\t0\tfaces\n150\t5\tn/a\n")
    data = prepare_unfiltered(root)
    assert data.summary.windows_found["look_faces"] == 4 * (11 + 1)
    assert re.search(r"usable onset or duration: 8 .*events.tsv, line 4; .*line 5", format_exclusions(data))
    assert "without a trial type: 4" in format_exclusions(data)


@pytest.mark.parametrize("first", [20000, 0])
def test_milliseconds_are_refused(root, first):
    write_file(root / "task-look_events.tsv", f"onset\tduration\ttrial_type\n{first}\t30000\ta\n60000\t30000\tb\n")
    with pytest.raises(TaskonomyError, match="look like milliseconds"):
        prepare_unfiltered(root)


def test_the_sidecar_wins_over_the_header_and_no_tr_is_refused(tmp_path):
    root = write_bids(tmp_path, None)
    for subject in SUBJECTS:
        write_cifti(
            get_derivative_path(root, subject, XCPD.replace(".tsv", ".ptseries.nii")),
            create_series(subject),
            PARCELS,
            1500,
        )
    write_file(root / "task-look_bold.json", json.dumps({"RepetitionTime": 1.5}))
    write_file(root / "task-look_events.tsv", EVENTS.replace("30", "45"))
    data = prepare_unfiltered(root)
    assert data.summary.tr_seconds == 1.5
    assert "1.5 s from the sidecar or table is used, not the file's 1500: 4" in format_exclusions(data)
    (root / "task-look_bold.json").unlink()
    with pytest.raises(TaskonomyError, match=r"TR of 1500.*`tr_seconds`"):
        prepare_unfiltered(root)
    (write_bids(root) / "task-look_bold.json").unlink()
    with pytest.raises(TaskonomyError, match=r"has no TR.*`tr_seconds`"):
        prepare_unfiltered(root)
    assert prepare_unfiltered(root, tr_seconds=1.25).summary.tr_seconds == 1.25


@pytest.mark.parametrize("subject", ["01", "03"])
def test_regions_are_joined_by_name(root, subject):
    expected = prepare_unfiltered(root).summary.fingerprint
    write_file(get_derivative_path(root, subject), format_table(create_series(subject)[:, ::-1], REGIONS[::-1]))
    assert prepare_unfiltered(root).summary.fingerprint == expected
    write_file(get_derivative_path(root, subject), format_table(create_series(subject), "abcd"))
    with pytest.raises(TaskonomyError, match=f"sub-{subject}.* has 4 regions .a, b.*one atlas"):
        prepare_unfiltered(root)


def test_an_uncovered_region_is_reported_and_results_stay_finite(root, tmp_path):
    for subject in SUBJECTS:
        write_file(
            get_derivative_path(root, subject), format_table(create_series(subject) * [1, np.nan, subject != "02", 1])
        )
    config = write_config(tmp_path / "tiny.toml")
    said = run_cli("precompute", root, "--out", tmp_path / "study", "--config", config, "--seeds", 2)
    assert "kept out of the loss: 5 (such as Right_V1 in" in said.stdout
    assert np.isfinite(load_study(tmp_path / "study").distances["distance"]).all()


def censor(root, subject, dummy_scans, flagged):
    kept = np.setdiff1d(range(dummy_scans, 200), flagged)
    write_file(get_derivative_path(root, subject), format_table(create_series(subject)[kept]))
    outliers = np.isin(range(dummy_scans, 200), flagged).astype(float)[:, None]
    write_file(get_derivative_path(root, subject, "outliers.tsv"), format_table(outliers, ["framewise_displacement"]))
    write_file(
        get_derivative_path(root, subject, CONFOUNDS, "fmriprep"), format_table(np.zeros((200, 2)), ["csf", "trans_x"])
    )
    whole = np.full((200, 4), np.nan)
    whole[kept] = compute_z_scores(create_series(subject)[kept])
    return whole


def test_censored_frames_go_back_to_their_true_times(root):
    # Each state keeps 25 unbroken frames, so that all frames still weigh the same in the z-score.
    whole = {subject: censor(root, subject, 4, [8, 9, 45, 70, 104]) for subject in SUBJECTS}
    data = prepare_unfiltered(root)
    assert_block(data, "03", whole["03"][20:45])
    np.testing.assert_allclose(get_state_frames(data, "03", "look_places"), whole["03"][105:130], atol=1e-3)
    shutil.rmtree(root / "derivatives" / "fmriprep")
    assert "no dummy scans removed" in format_exclusions(prepare_unfiltered(root))
    assert prepare_unfiltered(root, dummy_scans=4).summary.fingerprint == data.summary.fingerprint


def test_lengths_that_cannot_be_reconciled_are_refused_with_both_counts(root):
    censor(root, "02", 0, [8, 9])
    write_file(get_derivative_path(root, "02"), format_table(create_series("02")[:190]))
    with pytest.raises(TaskonomyError, match=r"has 190 rows, but .* has 200, of which 198"):
        prepare_unfiltered(root)
    get_derivative_path(root, "02", "outliers.tsv").unlink()
    with pytest.raises(TaskonomyError, match=r"has 190 rows, but .* has 200 volumes.*`dummy_scans=10`"):
        prepare_unfiltered(root)


def test_a_bad_cell_in_the_first_frame_is_refused_and_not_taken_for_a_header(root):
    file = get_derivative_path(root, "02")
    write_file(file, re.sub(r"\n[^\t]+", "\noops", file.read_text(), count=1))
    with pytest.raises(TaskonomyError, match="oops"):
        prepare_unfiltered(root)


def test_spellings_of_one_trial_type_are_one_state(root):
    write_file(root / "task-look_events.tsv", EVENTS + "60\t30\t Faces.\n")
    assert prepare_unfiltered(root).blocks_found == {"look_faces": 8, "look_places": 4}


@pytest.mark.parametrize("kept_share", [0, 0.5])
def test_a_cut_table_is_named(root, kept_share):
    file = get_derivative_path(root, "02")
    file.write_bytes(file.read_bytes()[: int(kept_share * file.stat().st_size)])
    with pytest.raises(TaskonomyError, match=f"{re.escape(str(file))} is (empty|cut short)"):
        prepare_unfiltered(root)


def test_fmriprep_is_parcellated_denoised_and_shifted_by_its_slice_timing(tmp_path):
    root, atlas = write_bids(tmp_path / "bids", None), write_atlas(tmp_path / "a.dlabel.nii")
    confounds = np.random.default_rng(0).standard_normal((200, 4))
    confounds[:, 3], confounds[0, 1] = np.arange(200) < 2, np.nan
    noisy = {subject: create_series(subject) + 5 * confounds[:, :1] + confounds[:, 2:3] for subject in SUBJECTS}
    for subject in SUBJECTS:
        file = get_derivative_path(root, subject, "space-fsLR_den-91k_bold.dtseries.nii", "fmriprep")
        write_cifti(file, noisy[subject], FOUR_VERTICES)
        write_file(
            get_derivative_path(root, subject, "space-fsLR_den-91k_bold.json", "fmriprep"),
            json.dumps({"StartTime": 0.6}),
        )
        names = ["trans_x", "trans_x_derivative1", "global_signal", "non_steady_state_outlier00"]
        write_file(get_derivative_path(root, subject, CONFOUNDS, "fmriprep"), format_table(confounds, names))
    with pytest.raises(TaskonomyError, match="`atlas`"):
        prepare_unfiltered(root)
    design = np.column_stack([np.ones(198), np.arange(198), confounds[2:, :2]])
    residual = noisy["01"][2:] - design @ np.linalg.lstsq(design, noisy["01"][2:])[0]
    assert_block(prepare_unfiltered(root, atlas=atlas), "01", compute_z_scores(residual)[17:47])
    assert_block(
        prepare_unfiltered(root, atlas=atlas, confounds=("none",)), "01", compute_z_scores(noisy["01"][2:])[17:47]
    )
    with pytest.raises(TaskonomyError, match="no column a_comp"):
        prepare_unfiltered(root, atlas=atlas, confounds=("a_comp*",))


def test_real_events_with_mixed_trs_keep_their_block_conditions_or_train_with_a_short_window(tmp_path):
    root = shutil.copytree(get_shared_path("data/bids_events"), tmp_path / "bids", copy_function=shutil.copyfile)
    bisection = next(root.rglob("*linebisection_events.tsv")).read_text()
    for subject in [*SUBJECTS, "05", "06"]:
        stem = f"sub-{subject}/ses-test/func/sub-{subject}_ses-test_task"
        write_file(root / f"{stem}-linebisection_events.tsv", bisection)
        for sidecar in root.glob("task-*_bold.json"):
            task = sidecar.name[5:].partition("_")[0]
            write_file(
                root / f"derivatives/xcp_d/{stem}-{task}_{XCPD}",
                format_table(create_series(int(subject) * 1000 + sum(task.encode()), 240)),
            )
    refused = run_cli("inspect", root)
    assert refused.exit_code == 1
    assert re.search(r"different TRs.*2.5 s.*5 s", refused.stderr)
    printed = shlex.split(refused.stderr.splitlines()[-1])
    assert list(json.loads(run_cli(*printed[1:], "--json").stdout)["states"]) == [
        "covertverbgeneration_Task",
        *(f"fingerfootlips_{name}" for name in ("Finger", "Foot", "Lips")),
    ]
    options = ["--tasks", "covertverbgeneration,fingerfootlips", "--window-frames", "6"]
    run_cli(
        "precompute",
        root,
        "--out",
        tmp_path / "study",
        "--config",
        write_config(tmp_path / "t.toml", TINY),
        *options,
        "--no-controls",
        "--seeds",
        1,
    )
    assert list(load_study(tmp_path / "study").labels.values()) == ["Task", "Finger", "Foot", "Lips"]


def test_event_files_that_match_no_series_are_reported_or_refused_where_their_task_has_no_other(root):
    write_file(root / "sub-01/func/sub-01_task-look_run-2_events.tsv", EVENTS)
    write_file(root / "task-listen_events.tsv", EVENTS)
    assert open_dataset(root).exclusions.get_counts() == {"Event files that match no series": 2}
    assert open_dataset(root, tasks="look").exclusions.get_counts() == {"Event files that match no series": 1}
    write_file(get_derivative_path(root, "01", run="task-listen"), format_table(create_series(9)))
    (root / "task-listen_events.tsv").rename(root / "task-listen_acq-mb_events.tsv")
    with pytest.raises(TaskonomyError, match=r"task-listen_acq-mb_events.tsv applies to no series"):
        open_dataset(root)


def test_several_tasks_without_events_are_states_only_where_the_raw_dataset_is_present(root):
    write_file(get_derivative_path(root, "01", run="task-rest"), format_table(create_series(9)))
    (root / "task-look_events.tsv").unlink()
    assert [state.name for state in open_dataset(root).states] == ["look", "rest"]
    (root / "task-look_bold.json").unlink()
    with pytest.raises(TaskonomyError, match="No events were found"):
        open_dataset(root)
