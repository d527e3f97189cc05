import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import floyd_warshall

from engines.arrays import to_host
from engines.kernels.graphs import label_pieces, relax, shortest_paths, widest_paths


def random_graph(seed, count=30, edges=36):
    random = np.random.default_rng(seed)
    pairs = random.permutation(np.transpose(np.triu_indices(count, 1)))[:edges].T
    return pairs, random.uniform(1, 5, edges), random.uniform(1, 5, count)


@given(seed=st.integers(0, 999))
def test_paths_and_pieces_follow_their_definitions(seed):
    pairs, lengths, widths = random_graph(seed)
    matrix = np.zeros((30, 30))
    matrix[tuple(pairs)] = lengths
    apart = floyd_warshall(matrix, directed=False)
    np.testing.assert_allclose(
        shortest_paths(30, pairs, lengths, np.array([2, 7])), apart[[2, 7]].min(axis=0)
    )
    pieces = label_pieces(30, pairs)
    np.testing.assert_array_equal(pieces[:, None] == pieces, np.isfinite(apart))
    expected = np.zeros(30)
    for width in np.sort(widths[widths <= widths[2]]):
        wide = label_pieces(30, pairs[:, widths[pairs].min(axis=0) >= width])
        expected[wide == wide[2]] = width
    np.testing.assert_array_equal(widest_paths(pairs, widths, 2), expected)


@pytest.mark.parametrize("edges", [0, 36])
def test_the_kernel_finds_scipys_distances_to_the_bit(xp, edges):
    pairs, lengths, _ = random_graph(0, edges=edges)
    costs = np.where(np.arange(30) == 2, 0, np.inf)
    found = relax(costs, xp.asarray(pairs), xp.asarray(lengths))
    np.testing.assert_array_equal(to_host(found), shortest_paths(30, pairs, lengths, np.array([2])))
