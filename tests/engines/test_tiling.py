from itertools import pairwise
from math import prod

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from engines.tiling import plan_tiles


def total_weight(shape, tiles):
    total = np.zeros(shape)
    for tile in tiles:
        total[tile.region] += np.einsum("z,y,x->zyx", *tile.weights)
    return total


@given(length=st.integers(1, 400), side=st.integers(17, 64), overlap=st.integers(0, 16))
def test_fewest_tiles_that_overlap_enough(length, side, overlap):
    spans = [tile.region[2] for tile in plan_tiles((1, 1, length), (side,) * 3, overlap)]
    assert (spans[0].start, spans[-1].stop) == (0, length)
    assert all(span.stop - span.start <= side for span in spans)
    assert all(first.stop - second.start == overlap for first, second in pairwise(spans))
    fewer = len(spans) - 1
    assert fewer == 0 or fewer * side - (fewer - 1) * overlap < length


@given(
    shape=st.tuples(*[st.integers(1, 60)] * 3),
    overlap=st.sampled_from([0, 4, 8, 12]),
    share=st.sampled_from([0, 0.0002, 0.01, 1]),
)
def test_weights_sum_to_one_wherever_something_is_wanted(shape, overlap, share):
    wanted = np.random.default_rng(0).random(shape) < share
    tiles = plan_tiles(shape, (16, 24, 32), overlap, wanted)
    np.testing.assert_allclose(total_weight(shape, tiles)[wanted], 1, atol=1e-5)
    assert all(np.less_equal(tile.extent_zyx, (16, 24, 32)).all() for tile in tiles)
    assert bool(tiles) == wanted.any()


def test_a_coarse_mask_covers_each_voxel_that_is_nearest_to_one_of_its_own():
    coarse = np.random.default_rng(0).random((12, 20, 25)) < 0.001
    wanted = coarse.repeat(3, 0).repeat(3, 1).repeat(3, 2)[1:-1, 1:-1, 1:-1]
    tiles = plan_tiles(wanted.shape, (16, 24, 32), 8, coarse)
    assert wanted.any()
    np.testing.assert_allclose(total_weight(wanted.shape, tiles)[wanted], 1, atol=1e-5)


def test_a_far_speck_costs_a_small_tile_and_not_the_box_between():
    wanted = np.zeros((40, 50, 50), bool)
    wanted[:30, :24, :36] = True

    def voxels():
        tiles = plan_tiles((320, 400, 400), (104, 128, 176), 8, wanted)
        assert all(start % 8 == 0 for tile in tiles for start in tile.origin_zyx)
        return sum(prod(tile.extent_zyx) for tile in tiles)

    alone = voxels()
    wanted[-3:, -3:, -3:] = True
    assert voxels() < 1.03 * alone


def test_border_of_a_tile_gives_way_to_its_neighbours_inside():
    first, second = (tile.weights[2] for tile in plan_tiles((1, 1, 56), (32, 32, 32), 8))
    assert first[0] == second[-1] == 1
    assert max(first[-1], second[0]) < 0.02
