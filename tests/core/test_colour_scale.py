import numpy as np
import pytest

from taskonomy_core.plotting.affinity_matrix import compute_affinity_matrix, compute_colour_limits


@pytest.mark.parametrize("outlier", [-20, -2e6])
def test_an_outlier_does_not_set_the_limits(outlier):
    values = np.array([outlier, -3, -1, 0, 0, 1, 1, 2, 2])
    assert compute_colour_limits(values, is_centred=True) == (-3, 3)
    assert compute_colour_limits(values, is_centred=False) == (-3, 2)


def test_mostly_equal_values_keep_their_whole_range():
    assert compute_colour_limits(np.array([1.0] * 9 + [5]), is_centred=False) == (1, 5)
    assert compute_colour_limits(np.zeros(4), is_centred=True) == (-1, 1)
    assert compute_colour_limits(np.array([]), is_centred=True) == (-1, 1)


def test_tongue_lies_beyond_the_scale_and_the_caption_counts_the_clipped_cells(hcp23):
    matrix = compute_affinity_matrix(hcp23)
    assert np.nanmedian(matrix.values[:, matrix.states.index("MOTOR_t")]) < matrix.limits[0]
    assert f"; {(np.abs(matrix.values) > matrix.limits[1]).sum()} outlying cell(s)" in matrix.caption
