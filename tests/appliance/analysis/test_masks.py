import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from appliance.analysis.masks import box_around, indices_of, narrow, widen


@given(shape=st.tuples(*[st.integers(1, 30)] * 3), reach=st.integers(0, 21), seed=st.integers(0, 99))
def test_each_step_gives_what_scipy_gives(shape, reach, seed):
    mask = np.zeros(shape, bool)
    mask[tuple(np.random.default_rng(seed).integers(shape, size=(3, 3)).T)] = True
    np.testing.assert_array_equal(widen(mask, reach), ndimage.maximum_filter(mask, 2 * reach + 1))
    np.testing.assert_array_equal(narrow(~mask, reach), ndimage.minimum_filter(~mask, 2 * reach + 1))
    np.testing.assert_array_equal(widen(mask, (2, 1, 0)), ndimage.maximum_filter(mask, (5, 3, 1)))
    np.testing.assert_array_equal(indices_of(mask), np.argwhere(mask))
    assert box_around(mask) == ndimage.find_objects(mask.view(np.uint8))[0]
