"""A sparse set of voxels, gathered into small cubes that know their neighbours.

Arteries fill a hundredth of a chest, so working on their cells is far quicker than filtering the volume.
"""

from dataclasses import dataclass
from itertools import product
from types import ModuleType
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from appliance.imaging.grid import Floats
from engines.arrays import Array, array_module, to_host

Indices = NDArray[np.intp]

#: The side of a cell, in voxels.
SIDE = 2
_FORWARD_STEPS = np.array([step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0)])


def take_voxels(mask: Array, values: Array) -> tuple[Indices, NDArray[np.float32]]:
    """The indices (n, 3) of a mask's voxels, and the values there. Nothing else leaves the device."""
    flat = array_module(mask).flatnonzero(mask)
    return np.stack(np.unravel_index(to_host(flat), mask.shape)).T, to_host(values.ravel()[flat])


@dataclass(frozen=True, eq=False)
class Cells:
    #: The cell that each voxel lies in.
    of_voxel: Indices
    #: For each cell, how many voxels it holds and their mean index.
    counts: Indices
    centres_zyx: Floats
    #: The pairs of cells (2, n) that touch at a face, an edge or a corner. They stay on the device.
    neighbours: Array

    @classmethod
    def of(cls, voxels_zyx: Indices, xp: ModuleType = np) -> Self:
        z, y, x = (axis // SIDE + 1 for axis in voxels_zyx.T)
        depth, rows, columns = (int(axis.max(initial=0)) + 2 for axis in (z, y, x))
        places = (z * rows + y) * columns + x
        filled = np.zeros(depth * rows * columns, bool)
        filled[places] = True
        keys = xp.asarray(np.flatnonzero(filled))
        cell_at = xp.full(len(filled), -1, np.int32)
        cell_at[keys] = xp.arange(len(keys), dtype=np.int32)
        steps = xp.asarray(_FORWARD_STEPS @ (rows * columns, columns, 1))
        beside = cell_at.take(keys[:, None] + steps).ravel()
        found = xp.flatnonzero(beside >= 0)
        neighbours = xp.stack([(found // len(steps)).astype(np.int32), beside.take(found)])
        of_voxel = to_host(cell_at.take(xp.asarray(places))).astype(np.intp)
        return cls(of_voxel, np.bincount(of_voxel), mean_by(of_voxel, voxels_zyx), neighbours)


def nearest_in(points: KDTree, queries: Floats, limit: float = np.inf) -> tuple[Floats, Indices]:
    """For each query, the distance to the nearest point and its index. Past the limit it is infinite."""
    distances, indices = points.query(queries, distance_upper_bound=limit)
    return np.asarray(distances), np.asarray(indices)


def rows_of(points: Array, chosen: Array) -> Array:
    """`points[chosen]` for a mask, several times quicker, as each coordinate stays in one run of memory."""
    return np.stack([axis[chosen] for axis in points.T]).T


def mean_by(groups: Indices, points: Array, weights: Array | None = None) -> Floats:
    """The mean point of each group."""
    sums = [np.bincount(groups, axis if weights is None else axis * weights) for axis in points.T]
    return np.asarray(np.stack(sums) / np.bincount(groups, weights)).T


def least_by(groups: Indices, values: Array) -> Indices:
    """The index of each group's least value, in the order of the groups. Of equals it takes the first."""
    count = groups.max(initial=-1) + 1
    least, first = np.full(count, np.inf), np.full(count, len(groups))
    np.minimum.at(least, groups, values)
    (hits,) = np.nonzero(values == least[groups])
    np.minimum.at(first, groups[hits], hits)
    return first[first < len(groups)]
