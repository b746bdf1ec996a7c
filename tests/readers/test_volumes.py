"""NIfTI volumes and GIFTI surfaces."""

import itertools
import re
import tracemalloc
from functools import partial

import nibabel
import numpy as np
import pytest
from nibabel import gifti
from nilearn.maskers import NiftiLabelsMasker

from precompute.datasets.files.atlas import read_atlas
from taskonomy_core.errors import TaskonomyError
from taskonomy_core.loading import load_study
from taskonomy_core.reporting.methods import describe_methods
from tests.readers.datasets import (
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
from tests.support import run_cli

MNI = "MNI152NLin2009cAsym"
LABELS = np.array([0, 3, 3, 7, 7, 20, 20, 41]).reshape(-1, 1, 1) * np.ones((8, 6, 5), np.int16)


def write_image(file, values, voxel_mm=2.0, origin=0.0, tr_seconds=1.0):
    affine = np.diag([voxel_mm] * 3 + [1])
    affine[:3, 3] = origin
    image = nibabel.Nifti1Image(values, affine, dtype=values.dtype)
    image.header.set_zooms((voxel_mm,) * 3 + (tr_seconds,) * (values.ndim - 3))
    image.header.set_xyzt_units("mm", "sec")
    file.parent.mkdir(parents=True, exist_ok=True)
    image.to_filename(file)
    return file


def paint_volume(signal):
    return np.insert(signal, 0, 0, axis=1).T[np.searchsorted(np.unique(LABELS), LABELS)]


def write_fmriprep(root, spaces=(MNI,), subjects=SUBJECTS):
    write_bids(root, None)
    for subject, (index, space) in itertools.product(subjects, enumerate(spaces)):
        file = get_derivative_path(root, subject, f"space-{space}_desc-preproc_bold.nii.gz", "fmriprep")
        write_image(file, paint_volume(create_series(int(subject) + 10 * index)))
    return root


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("voxel_mm", "origin"), [(2.0, 0.0), (3.0, 1.0), (1.3, -2.0)])
@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_parcel_means_equal_nilearns(tmp_path, voxel_mm, origin, dtype):
    rng = np.random.default_rng(0)
    atlas = write_image(tmp_path / "atlas.nii.gz", rng.integers(0, 6, (12, 12, 12)).astype(np.int16) * 3)
    values = (1000 + 100 * rng.standard_normal((12, 12, 12, 11))).astype(dtype)
    bold = write_image(tmp_path / "bold.nii.gz", values, voxel_mm, origin, tr_seconds=1.5)
    series = read_atlas(atlas).parcellate(bold)
    expected = NiftiLabelsMasker(atlas, standardize=None).fit_transform(
        write_image(tmp_path / "f.nii", values.astype(np.float32), voxel_mm, origin)
    )
    np.testing.assert_allclose(series.signal, expected, rtol=1e-6)
    assert (series.regions[-1], series.step_seconds) == ("label 15", 1.5)


def test_parcellating_holds_a_fraction_of_the_run(tmp_path):
    atlas = read_atlas(write_image(tmp_path / "atlas.nii", np.ones((20, 20, 20), np.int16)))
    values = np.ones((20, 20, 20, 400), np.float32)
    bold = write_image(tmp_path / "bold.nii.gz", values)
    tracemalloc.start()
    atlas.parcellate(bold)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < values.nbytes / 2


def test_the_space_of_the_atlas_is_chosen_and_another_is_refused(tmp_path):
    root = write_fmriprep(tmp_path / "bids", ("MNI152NLin6Asym", MNI, "T1w"))
    atlas = write_image(tmp_path / f"tpl-{MNI}_res-02_atlas-Mine_dseg.nii.gz", LABELS)
    write_file(tmp_path / f"tpl-{MNI}_atlas-Mine_dseg.tsv", "index\tname\n41\td\n3\ta\n7\tb\n20\tc\n99\tunused\n")
    data = prepare_unfiltered(root, atlas=atlas)
    assert data.regions == tuple("abcd")
    np.testing.assert_allclose(get_state_frames(data, "02"), compute_z_scores(create_series(12))[20:50], atol=1e-3)
    for name, message in (("space-Talairach_dseg.nii", "in the space Talairach"), ("labels.nii", "names no space")):
        with pytest.raises(TaskonomyError, match=message):
            prepare_unfiltered(root, atlas=write_image(tmp_path / name, LABELS))


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (LABELS / 2, {}, "not a label image"),
        (LABELS, {"origin": 500}, "0% of the atlas"),
        (np.stack([LABELS] * 2, -1), {}, "not a label image"),
    ],
)
def test_an_unusable_atlas_is_refused(tmp_path, values, options, message):
    with pytest.raises(TaskonomyError, match=message):
        prepare_unfiltered(
            write_fmriprep(tmp_path / "bids"), atlas=write_image(tmp_path / "atlas.nii", values, **options)
        )


def test_a_region_outside_the_field_of_view_is_reported_and_a_cut_file_is_named(tmp_path):
    root, atlas = (
        write_fmriprep(tmp_path / "bids"),
        write_image(tmp_path / "atlas.nii", np.r_[LABELS, np.full((2, 6, 5), 50)]),
    )
    data = prepare_unfiltered(root, atlas=atlas)
    assert np.isnan(data.windows["look_faces"].frames).all(axis=0).tolist() == [False] * 4 + [True]
    assert re.search(r"without coverage.*label 50 in", format_exclusions(data))
    file = min(root.rglob("*.nii.gz"))
    file.write_bytes(file.read_bytes()[:3000])
    with pytest.raises(TaskonomyError, match=f"{file.name} is empty, cut short"):
        prepare_unfiltered(root, atlas=atlas)


def test_hcp_volumes(tmp_path):
    for subject in SUBJECTS:
        directory = tmp_path / "hcp" / subject / "MNINonLinear/Results/tfMRI_WM_LR"
        write_image(directory / "tfMRI_WM_LR.nii.gz", paint_volume(create_series(subject)))
        write_image(directory / "tfMRI_WM_LR_SBRef.nii.gz", LABELS)
        write_file(directory / "EVs/0bk_body.txt", "20 30 1")
        write_file(directory / "EVs/2bk_body.txt", "90 30 1")
    data = prepare_unfiltered(tmp_path / "hcp", atlas=write_image(tmp_path / "Schaefer_FSLMNI152_2mm.nii.gz", LABELS))
    np.testing.assert_allclose(
        get_state_frames(data, "02", "WM_0bk_body"), compute_z_scores(create_series(2))[20:50], atol=1e-3
    )


def test_gifti_hemispheres_that_reuse_their_keys(tmp_path):
    root, keys = write_bids(tmp_path / "bids", None), np.array([1, 0, 2, 1], np.int32)
    table = gifti.GiftiLabelTable()
    for key, name in enumerate(["wall", "front", "back"]):
        table.labels.append(gifti.GiftiLabel(key))
        table.labels[-1].label = name
    for offset, side in ((0, "L"), (2, "R")):
        labels = gifti.GiftiImage(labeltable=table, darrays=[gifti.GiftiDataArray(keys, "NIFTI_INTENT_LABEL")])
        labels.to_filename(tmp_path / f"hemi-{side}_dseg.label.gii")
        for subject in SUBJECTS:
            file = get_derivative_path(root, subject, f"hemi-{side}_space-fsaverage5_bold.func.gii", "fmriprep")
            file.parent.mkdir(parents=True, exist_ok=True)
            frames = create_series(subject)[:, offset + keys - 1]
            gifti.GiftiImage(darrays=list(map(gifti.GiftiDataArray, frames))).to_filename(file)
    data = prepare_unfiltered(root, atlas=tmp_path / "hemi-R_dseg.label.gii")
    assert data.regions == ("L front", "L back", "R front", "R back")
    np.testing.assert_allclose(get_state_frames(data, "02"), compute_z_scores(create_series(2))[20:50], atol=1e-3)


def test_one_subjects_volumes_become_a_study_of_runs(tmp_path):
    root, rng = write_bids(tmp_path / "bids", None), np.random.default_rng(0)
    for run in range(1, 7):
        signal = 100 + rng.standard_normal((200, 1)) + 0.3 * rng.standard_normal((200, 4))
        get_path = partial(get_derivative_path, root, "01", pipeline="fmriprep", run=f"task-look_run-{run}")
        write_image(get_path(f"space-{MNI}_desc-preproc_bold.nii.gz"), paint_volume(signal).astype(np.float32))
        write_file(
            get_path("desc-confounds_timeseries.tsv"), format_table(rng.standard_normal((200, 2)), ["csf", "trans_x"])
        )
    atlas = write_image(tmp_path / "labels.nii.gz", LABELS)
    result = run_cli("precompute", root, "--atlas", atlas, "--model", "linear", "--out", tmp_path / "study")
    assert "Means on held-out runs" in result.stdout
    text = describe_methods(load_study(tmp_path / "study"))
    assert "the results describe one subject only" in text
    assert "each of 6 runs held out" in text
    assert "held-out subjects" not in text
