"""Pieces and best paths of an undirected graph: SciPy's algorithms, and one kernel that does for them all.

The edges are `pairs` (2, n) of vertices, on the host or the GPU, and so are their weights. What is given or
returned for each vertex is on the host, since there are ten times fewer of those.
"""

from math import ceil

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csgraph, csr_array

from engines.arrays import Array, array_module, on_gpu, to_host
from engines.kernels import launch

Vertices = NDArray[np.intp]
Costs = NDArray[np.float64]

#: Asking whether the costs still fall stalls the GPU, so it is asked once in this many rounds.
_ROUNDS = 16
_BLOCK = 256


def label_pieces(count: int, pairs: Array) -> Vertices:
    """Number the connected pieces in the order of their first vertices."""
    if on_gpu(pairs):
        firsts = relax(np.arange(count, dtype=float), pairs, array_module(pairs).zeros(pairs.shape[1]))
        return np.asarray((np.cumsum(firsts == np.arange(count)) - 1)[firsts.astype(np.intp)])
    graph = _sparse(count, pairs, np.ones(pairs.shape[1]))
    return csgraph.connected_components(graph, directed=False)[1].astype(np.intp)


def shortest_paths(count: int, pairs: Array, lengths: Array, sources: Vertices) -> Costs:
    """Each vertex's distance from the nearest source; infinite where no path leads."""
    if on_gpu(pairs):
        return relax(_from(sources, count), pairs, lengths)
    return np.asarray(csgraph.dijkstra(_sparse(count, pairs, lengths), False, sources, min_only=True))


def widest_paths(pairs: Array, widths: Costs, source: int) -> Costs:
    """For each vertex, the least width on the widest way to it from the source; 0 where none leads."""
    count, xp = len(widths), array_module(pairs)
    at_vertex = xp.asarray(1 / widths)
    narrowness = xp.maximum(at_vertex.take(pairs[0]), at_vertex.take(pairs[1]))
    if on_gpu(pairs):
        worst = relax(_from(np.array([source]), count), pairs, narrowness, greatest=True)
        return np.asarray(1 / np.maximum(worst, 1 / widths))
    # The widest ways are those of the spanning tree that keeps the widest edges.
    tree = csgraph.minimum_spanning_tree(_sparse(count, pairs, narrowness))
    reached, previous = csgraph.breadth_first_order(tree, source, directed=False)
    least = np.zeros(count)
    least[reached] = widths[reached]
    previous = np.where(previous < 0, np.arange(count), previous)
    for _ in range(count.bit_length()):
        least, previous = np.minimum(least, least[previous]), previous[previous]
    return least


def relax(costs: Costs, pairs: Array, weights: Array, *, greatest: bool = False) -> Costs:
    """Lower each cost to the least that a path from another vertex offers. None may be negative."""
    xp, edges = array_module(pairs), pairs.shape[1]
    falling, changed = xp.asarray(costs), xp.ones(1, np.int32)
    graph = xp.ascontiguousarray(pairs, np.int32), xp.ascontiguousarray(weights, np.float64), np.int32(edges)
    kernel, arguments = launch.compiled("relax"), (*graph, np.bool_(greatest), falling, changed)
    while edges and to_host(changed)[0]:
        for left in reversed(range(_ROUNDS)):
            if not left:
                changed.fill(0)
            kernel((ceil(edges / _BLOCK), 1, 1), (_BLOCK, 1, 1), arguments)
    return to_host(falling)


def _from(sources: Vertices, count: int) -> Costs:
    costs = np.full(count, np.inf)
    costs[sources] = 0
    return costs


def _sparse(count: int, pairs: Array, weights: Array) -> csr_array[np.float64]:
    return csr_array((weights, (pairs[0], pairs[1])), shape=(count, count))
