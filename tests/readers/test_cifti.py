import nibabel
import numpy as np
import pytest
from nibabel import cifti2

from precompute.datasets.files.atlas import read_atlas
from precompute.datasets.files.series import SeriesReader
from precompute.datasets.files.surface_atlas import SurfaceAtlas
from precompute.datasets.options import ReadOptions
from taskonomy_core import TaskonomyError
from tests.readers.datasets import FOUR_VERTICES, REGIONS, create_surface, write_atlas, write_cifti
from tests.support import get_shared_path


def test_parcel_means_match_the_reference_ptseries():
    directory = get_shared_path("data/cifti_samples")
    actual = read_atlas(next(directory.glob("*.dlabel.nii"))).parcellate(next(directory.glob("*.dtseries.nii")))
    expected = nibabel.load(next(directory.glob("*.ptseries.nii")))
    assert list(actual.regions) == list(expected.header.get_axis(1).name)
    np.testing.assert_allclose(actual.signal, expected.get_fdata(), atol=1e-5, rtol=0)


def test_both_glasser_files_put_a_left_v1_signal_on_the_left(tmp_path):
    official = next(get_shared_path("data/glasser").glob("*Validation*"))
    atlas = read_atlas(official)
    space = nibabel.load(get_shared_path("data/cifti_samples/ones.dscalar.nii")).header.get_axis(1)
    in_v1 = atlas.regions["CORTEX_LEFT"][1][space.vertex] == atlas.names.index("L_V1_ROI")
    planted = in_v1 & (space.name == "CIFTI_STRUCTURE_CORTEX_LEFT")
    assert 700 < planted.sum() < 1000
    file = write_cifti(tmp_path / "run.dtseries.nii", np.tile(planted, (2, 1)).astype(np.float32), space)
    for dlabel in official.parent.glob("*.dlabel.nii"):
        series = read_atlas(dlabel).parcellate(file)
        means = dict(zip(series.regions, series.signal[0], strict=True))
        assert (len(means), means["R_V1_ROI"]) == (360, 0)
        assert means["L_V1_ROI"] > 0.9


def test_columns_are_matched_by_structure_and_vertex_or_voxel(tmp_path):
    def create_voxels(*indices):
        return cifti2.BrainModelAxis("ThalamusLeft", voxel=np.array(indices), affine=np.eye(4), volume_shape=(3, 3, 3))

    labelled = (
        create_surface("CortexLeft", [0, 1, 2, 3])
        + create_surface("CortexRight", [0, 1])
        + create_voxels((0, 1, 2), (2, 1, 0))
    )
    atlas = read_atlas(write_atlas(tmp_path / "a.dlabel.nii", (1, 1, 0, 3, 2, 2, 4, 0), labelled))
    space = (
        create_voxels((2, 1, 0), (0, 1, 2))
        + create_surface("CortexRight", [1, 5])
        + create_surface("CortexLeft", [0, 1, 2])
    )
    series = atlas.parcellate(write_cifti(tmp_path / "r.dtseries.nii", 2.0 ** np.arange(7)[None], space))
    assert series.regions == tuple(REGIONS)
    np.testing.assert_array_equal(series.signal, [[24, 4, np.nan, 2]])


def test_another_mesh_is_refused_with_both_sizes(tmp_path):
    file = write_cifti(tmp_path / "r.dtseries.nii", np.ones((2, 2)), create_surface("CortexLeft", [0, 1], size=59292))
    with pytest.raises(TaskonomyError, match="59292 vertices in the series and 10 vertices in the atlas"):
        read_atlas(write_atlas(tmp_path / "a.dlabel.nii")).parcellate(file)


@pytest.mark.parametrize("kept_share", [0, 0.1, 0.5])
def test_a_cut_file_is_named(tmp_path, kept_share):
    file = write_cifti(tmp_path / "r.dtseries.nii", np.ones((400, 4)), FOUR_VERTICES)
    file.write_bytes(file.read_bytes()[: int(kept_share * file.stat().st_size)])
    with pytest.raises(TaskonomyError, match=r"r.dtseries.nii is empty, cut short"):
        read_atlas(write_atlas(tmp_path / "a.dlabel.nii")).parcellate(file)


def test_the_cache_serves_until_the_series_or_the_atlas_changes(tmp_path, monkeypatch):
    reads = []
    parcellate = SurfaceAtlas.parcellate
    monkeypatch.setattr(SurfaceAtlas, "parcellate", lambda *args: reads.append(args) or parcellate(*args))

    def read_first_frame(keys):
        options = ReadOptions(atlas=write_atlas(tmp_path / "a.dlabel.nii", keys), cache=tmp_path / "cache")
        series = SeriesReader(options).read(file)
        return series.signal[0].tolist(), series.regions, series.step_seconds, len(reads)

    file = write_cifti(tmp_path / "r.dtseries.nii", np.array([[1.0, 2, 3, 4]]), FOUR_VERTICES, 0.8)
    assert read_first_frame((1, 1, 2, 2)) == read_first_frame((1, 1, 2, 2)) == ([1.5, 3.5], tuple(REGIONS[:2]), 0.8, 1)
    assert read_first_frame((1, 2, 1, 2))[::3] == ([2, 3], 2)
    write_cifti(file, np.zeros((2, 4)), FOUR_VERTICES)
    assert read_first_frame((1, 2, 1, 2))[::3] == ([0, 0], 3)
    for entry in (tmp_path / "cache").iterdir():
        entry.write_bytes(entry.read_bytes()[:100])
    assert read_first_frame((1, 2, 1, 2))[::3] == ([0, 0], 4)
