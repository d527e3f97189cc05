import numpy as np
import pytest

from engines.arrays import to_host
from engines.kernels.slabs import (
    gather_slabs_fused,
    gather_slabs_plain,
    merge_maximum_fused,
    merge_maximum_plain,
)

VOLUME = np.random.default_rng(0).random((7, 10, 37)).astype(np.float16)
TILE = (4, 16, 48)


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("gather", [gather_slabs_plain, gather_slabs_fused])
def test_slabs_are_neighbouring_slices_and_the_ends_repeat(xp, gather, axis):
    stack = np.moveaxis(VOLUME, axis, 0)
    padded = np.pad(stack, [(2, 6), (0, 0), (0, 0)], "edge")
    padded = np.pad(padded, [(0, 0), (0, TILE[1] - stack.shape[1]), (0, TILE[2] - stack.shape[2])])
    for first in (0, len(stack) - 2):
        out = xp.ones((5, *TILE), np.float16)
        gather(xp.asarray(VOLUME), axis, first, out=out)
        np.testing.assert_array_equal(to_host(out), [padded[first + k : first + k + 4] for k in range(5)])


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("merge", [merge_maximum_plain, merge_maximum_fused])
def test_merging_keeps_the_maximum_and_hides_no_nan(xp, merge, axis):
    answers = np.random.default_rng(1).random(TILE).astype(np.float16)
    answers[0, 1, 2] = np.nan
    expected = VOLUME.astype(np.float32)
    probability, mask = xp.array(expected), xp.asarray(expected >= 0.5)
    merge(xp.asarray(answers), axis, VOLUME.shape[axis] - 3, 0.5, probability, mask)
    last = np.moveaxis(expected, axis, 0)[-3:]
    last[...] = np.maximum(last, answers[:3, : last.shape[1], : last.shape[2]])
    np.testing.assert_array_equal(to_host(probability), expected)
    np.testing.assert_array_equal(to_host(mask), expected >= 0.5)
