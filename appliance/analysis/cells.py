"""A sparse set of voxels, gathered into small cubes that know their neighbours.

Arteries fill a hundredth of a chest, so working on their cells is far quicker than filtering the volume.
"""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from appliance.imaging.grid import Floats
from engines.arrays import Array, array_module, to_host

Indices = NDArray[np.intp]

#: The side of a cell, in voxels.
SIDE = 2
_FORWARD_STEPS = np.array([step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0)])


def take_voxels(mask: Array, values: Array) -> tuple[Indices, NDArray[np.float32]]:
    """The indices (n, 3) of a mask's voxels, and the values there. Nothing else leaves the device."""
    flat = array_module(mask).flatnonzero(mask)
    return np.stack(np.unravel_index(to_host(flat), mask.shape), axis=1), to_host(values.ravel()[flat])


@dataclass(frozen=True, eq=False)
class Cells:
    #: The cell that each voxel lies in.
    of_voxel: Indices
    #: For each cell, how many voxels it holds and their mean index.
    counts: Indices
    centres_zyx: Floats
    #: The pairs of cells (2, n) that touch at a face, an edge or a corner.
    neighbours: Indices

    @classmethod
    def of(cls, voxels_zyx: Indices) -> Self:
        places = voxels_zyx // SIDE + 1
        shape = places.max(axis=0, initial=0) + 2
        strides = np.array([shape[1] * shape[2], shape[2], 1])
        keys, of_voxel, counts = np.unique(places @ strides, return_inverse=True, return_counts=True)
        cell_at = np.full(shape.prod(), -1, np.int32)
        cell_at[keys] = np.arange(len(keys))
        beside = cell_at[keys[:, None] + _FORWARD_STEPS @ strides]
        cell, step = np.nonzero(beside >= 0)
        return cls(of_voxel, counts, mean_by(of_voxel, voxels_zyx), np.stack([cell, beside[cell, step]]))


def label_pieces(count: int, pairs: Indices) -> Indices:
    """Number the connected pieces of a graph of `count` vertices, whose edges are the pairs (2, n)."""
    graph = coo_array((np.ones(pairs.shape[1], bool), (pairs[0], pairs[1])), shape=(count, count))
    return connected_components(graph, directed=False)[1].astype(np.intp)


def mean_by(groups: Indices, points: Array, weights: Array | None = None) -> Floats:
    """The mean point of each group."""
    weights = np.ones(len(groups)) if weights is None else weights
    sums = np.stack([np.bincount(groups, axis * weights) for axis in points.T], axis=1)
    return np.asarray(sums / np.bincount(groups, weights)[:, None])


def least_by(groups: Indices, values: Array) -> Indices:
    """The index of each group's least value, in the order of the groups."""
    order = np.argsort(values, kind="stable")
    return order[np.unique(groups[order], return_index=True)[1]]
