"""Merges tiles as lists of voxels. Arteries fill a hundredth of a chest, and whole maps would be mostly 0."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from engines.arrays import Array, Shape, array_module, to_host
from engines.tiling import Tile


class Voxels(NamedTuple):
    """On the host."""

    #: (3, n).
    indices_zyx: NDArray[np.intp]
    #: (outputs, n).
    probability: NDArray[np.float32]


def take_above(values: Array, tile: Tile, floors: Sequence[float]) -> Voxels:
    """The tile's voxels at which any output reaches its floor, weighted. Nothing else leaves the device."""
    xp = array_module(values)
    # Put this way, a value that is not a number is kept, to be noticed.
    faint = values[0] < floors[0]
    for output, floor in zip(values[1:], floors[1:], strict=True):
        faint &= output < floor
    flat = xp.flatnonzero(~faint)
    indices = np.stack(np.unravel_index(to_host(flat), faint.shape))
    probability = to_host(values.reshape(len(values), -1).take(flat, axis=1)).astype(np.float32)
    # A runner of a fixed shape sees beyond the tile.
    inside = (indices < np.array(tile.extent_zyx)[:, None]).all(axis=0)
    indices, probability = indices.compress(inside, axis=1), probability.compress(inside, axis=1)
    for weights, along in zip(tile.weights, indices, strict=True):
        probability *= weights[along]
    return Voxels(indices + np.array(tile.origin_zyx)[:, None], probability)


def add_up(parts: Sequence[Voxels], outputs: int, shape_zyx: Shape) -> Voxels:
    """Each voxel once, in the order of the volume."""
    indices = np.hstack([np.empty((3, 0), np.intp), *(part.indices_zyx for part in parts)])
    probability = np.hstack([np.empty((outputs, 0), np.float32), *(part.probability for part in parts)])
    flat = np.ravel_multi_index(tuple(indices), shape_zyx)
    # Each part is in order already, which a stable sort makes use of.
    order = flat.argsort(kind="stable")
    firsts = np.flatnonzero(np.diff(flat[order], prepend=-1))
    sums = np.add.reduceat(probability.take(order, axis=1), firsts, axis=1)
    # The weights sum to 1 only up to rounding.
    return Voxels(indices.take(order[firsts], axis=1), np.minimum(sums, 1))
