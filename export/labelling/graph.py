"""The voxels of a mask as a graph, for shortest paths that stay inside it."""

from collections.abc import Callable
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from export.labelling.morphology import Mask

Nodes = NDArray[np.intp]
#: The costs of one step, given as (z, y, x), between pairs of nodes.
StepCost = Callable[[Nodes, Nodes, NDArray[np.intp]], NDArray[np.floating]]

_FORWARD_STEPS = np.array([step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0)])


def voxel_graph(mask: Mask, cost: StepCost) -> csr_array[np.float64]:
    """Joins each voxel to its 26 neighbours, in one direction. Nodes are in the order of `np.argwhere`."""
    voxels = np.argwhere(mask) + 1
    node_at = np.full(np.add(mask.shape, 2), -1, np.int32)
    node_at[tuple(voxels.T)] = np.arange(len(voxels))
    edges = []
    for step in _FORWARD_STEPS:
        neighbours = node_at[tuple((voxels + step).T)]
        start = np.flatnonzero(neighbours >= 0)
        edges.append((cost(start, neighbours[start], step), start, neighbours[start]))
    costs, starts, ends = map(np.concatenate, zip(*edges, strict=True))
    return csr_array((costs.astype(float), (starts, ends)), shape=(len(voxels), len(voxels)))
