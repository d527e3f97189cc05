from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from engines.tiling import plan_tiles


@given(length=st.integers(1, 400), side=st.integers(17, 64), overlap=st.integers(0, 16))
def test_fewest_tiles_that_overlap_enough(length, side, overlap):
    spans = [tile.region[2] for tile in plan_tiles((1, 1, length), (side,) * 3, overlap)]
    assert (spans[0].start, spans[-1].stop) == (0, length)
    assert all(span.stop - span.start == min(side, length) for span in spans)
    assert all(first.stop - second.start >= overlap for first, second in pairwise(spans))
    fewer = len(spans) - 1
    assert fewer == 0 or fewer * side - (fewer - 1) * overlap < length


@given(length=st.integers(97, 600))
def test_tiles_are_no_longer_than_they_need_be(length):
    tiles = plan_tiles((1, 1, length), (8, 16, 96), 16)
    (side,) = {tile.extent_zyx[2] for tile in tiles}
    assert side % 8 == 0
    assert len(tiles) * (side - 8 - 16) + 16 < length <= len(tiles) * (side - 16) + 16


@given(shape=st.tuples(*[st.integers(1, 50)] * 3), overlap=st.integers(0, 12))
def test_weights_sum_to_one_everywhere(shape, overlap):
    total = np.zeros(shape)
    for tile in plan_tiles(shape, (16, 24, 32), overlap):
        total[tile.region] += np.einsum("z,y,x->zyx", *tile.weights)
    np.testing.assert_allclose(total, 1, atol=1e-5)


def test_border_of_a_tile_gives_way_to_its_neighbours_inside():
    first, second = (tile.weights[2] for tile in plan_tiles((1, 1, 56), (32, 32, 32), 8))
    assert first[0] == second[-1] == 1
    assert max(first[-1], second[0]) < 0.02
