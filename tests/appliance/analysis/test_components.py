import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from appliance.analysis.emboli.components import CLOSING_ZYX, find_components


def components(mask):
    return find_components(mask, mask * np.float32(0.8))


def test_nothing_over_the_threshold_gives_no_component():
    assert components(np.zeros((9, 9, 9), bool)) == []


def test_point_of_a_bent_clot_lies_inside_it_though_its_centre_does_not():
    mask = np.zeros((9, 40, 40), bool)
    mask[2:7, 2:7, 2:38] = mask[2:7, 2:38, 2:7] = True
    (clot,) = components(mask)
    assert not mask[tuple(np.argwhere(mask).mean(axis=0).round().astype(int))]
    assert ndimage.distance_transform_edt(mask)[tuple(clot.point_zyx)] == 3


def test_of_the_innermost_voxels_the_one_nearest_the_centre_is_taken():
    mask = np.zeros((7, 7, 41), bool)
    mask[1:6, 1:6, 5:36] = True
    assert components(mask)[0].point_zyx.tolist() == [3, 3, 20]


def test_closing_bridges_four_slices_but_only_two_columns():
    def count(axis, gap):
        mask = np.zeros((20, 20, 20), bool)
        mask[6, 6, 6] = True
        return len(components(mask | np.roll(mask, gap + 1, axis)))

    assert [count(0, 4), count(0, 5), count(2, 2), count(2, 3)] == [1, 2, 1, 2]


@given(st.integers(0, 9999))
def test_sparse_search_equals_closing_and_labelling_the_whole_volume(seed):
    mask = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(30, 40, 50)), 1.2) > 0.33
    closed = ndimage.binary_closing(np.pad(mask, 5), np.ones(CLOSING_ZYX))
    labels, _ = ndimage.label(closed, np.ones((3, 3, 3)))
    expected = [(np.argwhere(labels == part) - 5).tolist() for part in np.unique(labels[np.pad(mask, 5)])]
    assert sorted(found.voxels_zyx.tolist() for found in components(mask)) == sorted(expected)
