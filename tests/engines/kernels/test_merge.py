import numpy as np
import pytest

from engines.arrays import to_host
from engines.kernels.merge import merge_fused, merge_plain
from engines.tiling import plan_tiles

TILE = (8, 16, 40)


def merged(method, xp, shape, values):
    probability, mask = xp.zeros((3, *shape), np.float32), xp.zeros((3, *shape), bool)
    for tile in plan_tiles(shape, TILE, overlap=4):
        method(xp.asarray(values, np.float16), tile, 0.5, probability, mask)
    return to_host(probability), to_host(mask)


@pytest.mark.parametrize("shape", [(11, 21, 50), (3, 30, 7)], ids=["larger than a tile", "smaller"])
def test_fused_kernel_matches_the_plain_definition(xp, shape):
    values = np.random.default_rng(0).random((3, *TILE))
    expected, _ = merged(merge_plain, np, shape, values)
    for method in (merge_fused, merge_plain):
        probability, mask = merged(method, xp, shape, values)
        np.testing.assert_allclose(probability, expected, atol=1e-6)
        np.testing.assert_array_equal(mask, probability >= 0.5)


@pytest.mark.parametrize("method", [merge_plain, merge_fused])
def test_certainty_never_exceeds_one_and_nan_is_not_hidden(xp, method):
    values = np.ones((3, *TILE))
    values[2] = np.nan
    probability, _ = merged(method, xp, (11, 21, 50), values)
    assert 0.99999 < probability[:2].min() <= probability[:2].max() == 1
    assert np.isnan(probability[2]).all()
