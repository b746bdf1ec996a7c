"""fMRIPrep's confounds, brain masks and spaces."""

import re

import nibabel
import numpy as np
import pandas as pd
import pytest
from nibabel import gifti
from nilearn.signal import create_cosine_drift

from precompute.datasets.dataset import Dataset, Event, Origin, Run, Series, State
from precompute.datasets.exclusions import ExclusionLog
from precompute.datasets.files.atlas import read_atlas
from precompute.datasets.readers import open_dataset
from precompute.datasets.readers.bids.confounds import DEFAULT_CONFOUNDS, regress_confounds
from precompute.preprocessing.design import compute_regressor
from precompute.preprocessing.prepare import prepare
from precompute.settings import Settings
from taskonomy_core import TaskonomyError
from tests.readers.datasets import (
    SUBJECTS,
    compute_z_scores,
    create_series,
    create_surface,
    format_exclusions,
    get_derivative_path,
    get_state_frames,
    prepare_unfiltered,
    write_atlas,
    write_bids,
)
from tests.readers.test_volumes import LABELS, MNI, paint_volume, write_fmriprep, write_image

FRAME_COUNT = 300


def write_confounds(file, frame_count=FRAME_COUNT, **columns):
    """At a TR of 2 s. A column given as None is left out."""
    table = pd.DataFrame(np.random.default_rng(0).standard_normal((frame_count, 14)), columns=DEFAULT_CONFOUNDS)
    cosines = pd.DataFrame(create_cosine_drift(1 / 128, 2.0 * np.arange(frame_count))[:, :-1]).add_prefix("cosine")
    table.join(cosines).assign(**columns).dropna(axis=1, how="all").to_csv(file, sep="\t", index=False)
    return file


def test_default_confounds_keep_the_response_to_long_blocks(tmp_path):
    response = compute_regressor([(onset, 60) for onset in (60, 240, 420)], 2.0 * np.arange(FRAME_COUNT))
    series, file = Series(response[:, None]), write_confounds(tmp_path / "confounds.tsv")
    default, with_cosines = (regress_confounds(series, file, file, names) for names in (None, ("cosine*",)))
    assert np.polyfit(response, default.signal[:, 0], 1)[0] > 0.9
    assert np.polyfit(response, with_cosines.signal[:, 0], 1)[0] < 0.5


def test_drift_shared_with_a_confound_adds_none_of_its_noise(tmp_path):
    ramp = np.linspace(-1, 1, FRAME_COUNT)
    file = write_confounds(tmp_path / "c.tsv", trans_x=ramp + np.random.default_rng(1).normal(0, 0.5, FRAME_COUNT))
    np.testing.assert_allclose(regress_confounds(Series(100 + 9 * ramp[:, None]), file, file, None).signal, 100)


def test_the_design_correction_restores_what_chosen_cosines_remove(tmp_path):
    """Long blocks lose more to the cosines than short ones. Amplitudes are regressed on the planted activations."""
    file, rng = write_confounds(tmp_path / "confounds.tsv"), np.random.default_rng(0)
    designs = {"short": (20, 45), "long": (44, 125)}
    states = [State(task, condition, task, task + condition) for task in designs for condition in "ab"]
    activations, runs = 0.15 * rng.standard_normal((12, 4, 200)), []
    for subject, (task, (duration, period)) in ((s, design) for s in range(12) for design in designs.items()):
        onsets = np.arange(30, 540, period)[: 12 if task == "short" else 4]
        events = [Event(onset, duration, f"{task}_{'ab'[index % 2]}") for index, onset in enumerate(onsets)]
        timings = [[event[:2] for event in events if event.state == state.name] for state in states]
        responses = np.transpose([compute_regressor(rows, 2.0 * np.arange(FRAME_COUNT)) for rows in timings])
        signal = rng.standard_normal((FRAME_COUNT, 200)) + responses @ activations[subject]
        series = regress_confounds(Series(signal), file, file, ("cosine*",))
        runs.append(Run(f"{subject:02d}", task, f"{subject} {task}", 2.0, events, lambda series=series: series))
    dataset = Dataset("test", Origin("", "simulated", "", ""), states, runs, ExclusionLog())
    amplitudes = []
    for windows in prepare(dataset, Settings(spike_threshold=0)).windows.values():
        planted = activations[windows.subjects].swapaxes(1, 2).reshape(-1, 4)
        amplitudes.append(np.linalg.norm(np.linalg.lstsq(planted, windows.to_array().mean(axis=1).ravel())[0]))
    assert np.ptp(amplitudes) < 0.1, amplitudes


@pytest.mark.parametrize("value", [None, "n/a", 0], ids=["absent", "empty", "constant"])
def test_a_confound_without_values_is_named_by_default_and_refused_when_chosen(tmp_path, value):
    file, series = write_confounds(tmp_path / "c.tsv", 200, rot_z=value), Series(create_series(1))
    denoised = regress_confounds(series, file, file, None)
    assert denoised.notes == ("Runs denoised without rot_z, absent or empty in their confounds",)
    assert denoised.confounds.shape == (200, 13 + 1)
    assert bool(regress_confounds(series, file, file, ("rot_?",)).notes) == (value is not None)
    with pytest.raises(TaskonomyError, match="no column rot_z") as refusal:
        regress_confounds(series, file, file, ("csf", "rot_z"))
    assert refusal.value.remedies[0] == {"confounds": ("csf",)}


def test_only_voxels_in_the_brain_mask_count_and_a_region_mostly_outside_it_is_left_out(tmp_path):
    root, atlas = write_fmriprep(tmp_path / "bids"), write_image(tmp_path / "atlas.nii", LABELS)
    mask = np.ones(LABELS.shape, np.uint8)
    mask[7, 1:], mask[1, :2] = 0, 0  # five sixths of the last region, and a sixth of the first
    volume = paint_volume(create_series("02"))
    volume[mask == 0] = np.random.default_rng(0).normal(0, 50, 200)
    file = write_image(get_derivative_path(root, "02", f"space-{MNI}_desc-preproc_bold.nii.gz", "fmriprep"), volume)
    prepare_unfiltered(root, atlas=atlas)  # fills the cache, which the mask must invalidate
    write_image(file.with_name(file.name.replace("preproc_bold", "brain_mask")), mask)
    data = prepare_unfiltered(root, atlas=atlas)
    expected = compute_z_scores(create_series("02"))[20:50] * [1, 1, 1, np.nan]
    np.testing.assert_allclose(get_state_frames(data, "02"), expected, atol=1e-3)
    assert re.search(r"without coverage.*: 1 \(label 41 in .*sub-02", format_exclusions(data))
    write_image(file.with_name(file.name.replace("preproc_bold", "brain_mask")), mask[1:])
    with pytest.raises(TaskonomyError, match="another grid"):
        prepare_unfiltered(root, atlas=atlas)


@pytest.mark.parametrize(("factor", "is_label_image"), [(167, True), (1 / 41, False)])
def test_an_image_stored_with_a_scale_factor(tmp_path, factor, is_label_image):
    nibabel.Nifti1Image(LABELS * float(factor), np.eye(4), dtype=np.int16).to_filename(file := tmp_path / "a.nii")
    assert nibabel.load(file).dataobj.slope != 1
    if is_label_image:
        assert read_atlas(file).names == ("label 501", "label 1169", "label 3340", "label 6847")
    else:
        with pytest.raises(TaskonomyError, match="not a label image"):
            read_atlas(file)


@pytest.mark.parametrize("separator", ["_cohort-", "+"])
def test_the_cohort_of_the_atlas_is_chosen_and_another_is_refused(tmp_path, separator):
    root = write_fmriprep(tmp_path / "bids", [f"MNIPediatricAsym{separator}{cohort}" for cohort in (1, 2)])
    second, third = (write_image(tmp_path / f"tpl-MNIPediatricAsym_cohort-{n}_dseg.nii", LABELS) for n in (2, 3))
    frames = get_state_frames(prepare_unfiltered(root, atlas=second), "02")
    np.testing.assert_allclose(frames, compute_z_scores(create_series(12))[20:50], atol=1e-3)
    with pytest.raises(TaskonomyError, match=r"cohort 3\), and the series are in .*cohort 1"):
        open_dataset(root, atlas=third)
    with pytest.raises(TaskonomyError, match=r"cohort 1\), but the atlas .*cohort 2"):
        read_atlas(second).parcellate(min(root.rglob("*.nii.gz")))


def test_an_fslr_atlas_is_refused_for_fsaverage_series_of_the_same_size(tmp_path):
    root, vertex_count = write_bids(tmp_path / "bids", None), 163_842
    frames = [gifti.GiftiDataArray(np.full(vertex_count, value, np.float32)) for value in (1, 2)]
    for side in "LR":
        file = get_derivative_path(root, SUBJECTS[0], f"hemi-{side}_space-fsaverage_bold.func.gii", "fmriprep")
        file.parent.mkdir(parents=True, exist_ok=True)
        gifti.GiftiImage(darrays=frames).to_filename(file)
    mesh = create_surface("CortexLeft", [0, 1], vertex_count) + create_surface("CortexRight", [0, 1], vertex_count)

    def read_first_run(name):
        return open_dataset(root, atlas=write_atlas(tmp_path / name, space=mesh)).runs[0].read_series()

    assert read_first_run("tpl-fsaverage_dseg.dlabel.nii").signal.tolist() == [[1] * 4, [2] * 4]
    for name in ("tpl-fsLR_den-164k_dseg.dlabel.nii", "Glasser.164k_fs_LR.dlabel.nii", "unnamed.dlabel.nii"):
        with pytest.raises(TaskonomyError, match="fsLR"):
            read_first_run(name)
