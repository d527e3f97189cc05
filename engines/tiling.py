"""Where the tiles of a volume lie, and how much each voxel of each tile counts.

The box around what is wanted is cut in two, each half shrinks to what is wanted in it, and so on until no
cut saves work. The tiles so follow the shape of the lungs. They start on whole blocks, so a network's strides
meet the same voxels however the volume is cut.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil, gcd

import numpy as np
from numpy.typing import NDArray

from engines.arrays import Region, Shape

Mask = NDArray[np.bool_]
Integers = NDArray[np.intp]

#: A tile costs as much as this many more voxels, since OpenVINO compiles its kernels again for each shape.
TILE_COST_VOXELS = 75_000


@dataclass(frozen=True, eq=False)
class Tile:
    #: The part of the volume that the tile covers. A runner of a fixed shape sees beyond its far sides.
    region: Region
    #: Along z, y and x. A voxel's weight is their product, and sums to 1 over the tiles that cover it.
    weights: tuple[NDArray[np.float32], ...]

    @property
    def origin_zyx(self) -> tuple[int, ...]:
        return tuple(span.start for span in self.region)

    @property
    def extent_zyx(self) -> Shape:
        z, y, x = (span.stop - span.start for span in self.region)
        return z, y, x

    def along(self, axis: int, start: int, stop: int, factor: NDArray[np.float32] | float = 1) -> Tile:
        """The part between two of the tile's own indices along an axis, with its weights there scaled."""
        region, weights, first = list(self.region), list(self.weights), self.origin_zyx[axis]
        weights[axis] = (weights[axis] * factor)[start:stop]
        region[axis] = slice(first + start, first + start + len(weights[axis]))
        return Tile((region[0], region[1], region[2]), tuple(weights))


def round_up(length: int, tile_zyx: Shape) -> int:
    """To a side that the network is sure to take, since it takes each side of `tile_zyx`."""
    step = gcd(*tile_zyx)
    return ceil(length / step) * step


def plan_tiles(shape_zyx: Shape, tile_zyx: Shape, overlap: int, wanted: Mask | None = None) -> list[Tile]:
    """Tiles of at most `tile_zyx` that cover what is wanted, and share `overlap` voxels where they meet.

    `wanted` spans the volume from corner to corner at a resolution of its own. By default all is wanted.
    """
    block = gcd(*tile_zyx, overlap)
    z, y, x = (slice(0, length) for length in shape_zyx)
    whole = Tile((z, y, x), tuple(np.ones(length, np.float32) for length in shape_zyx))
    blocks = _wanted_blocks(np.ones((1, 1, 1), bool) if wanted is None else wanted, shape_zyx, block)
    return list(_Planner(block, np.array(tile_zyx) // block, overlap // block).split(whole, blocks))


def _wanted_blocks(wanted: Mask, shape_zyx: Shape, block: int) -> Mask:
    """Which blocks hold a voxel whose nearest in `wanted` is set."""
    for axis, length in enumerate(shape_zyx):
        nearest = np.rint(np.linspace(0, wanted.shape[axis] - 1, length)).astype(np.intp)
        firsts = range(0, length, block)
        layers = wanted.swapaxes(0, axis)
        spans = (layers[nearest[first] : nearest[first : first + block][-1] + 1] for first in firsts)
        wanted = np.stack([span.any(axis=0) for span in spans]).swapaxes(0, axis)
    return wanted


@dataclass(frozen=True, eq=False)
class _Planner:
    #: In voxels. All other lengths are in blocks.
    block: int
    sides: Integers
    overlap: int

    def split(self, tile: Tile, blocks: Mask) -> Iterator[Tile]:
        """The tiles for a part of the volume, of which these blocks are wanted."""
        if not blocks.any():
            return
        for axis in range(3):
            (filled,) = np.nonzero(blocks.any(axis=_others(axis)))
            start, stop = int(filled[0]), int(filled[-1]) + 1
            tile = tile.along(axis, start * self.block, stop * self.block)
            blocks = _between(blocks, axis, start, stop)
        cost, _, axis, at = min(self._best_cut(blocks, axis) for axis in range(3))
        if (blocks.shape <= self.sides).all() and cost >= self._cost(np.array(blocks.shape)):
            yield tile
            return
        end, length = at + self.overlap, tile.extent_zyx[axis]
        rising = _ramp(length, at * self.block, self.overlap * self.block)
        yield from self.split(
            tile.along(axis, 0, end * self.block, 1 - rising), _between(blocks, axis, 0, end)
        )
        yield from self.split(
            tile.along(axis, at * self.block, length, rising), _between(blocks, axis, at, blocks.shape[axis])
        )

    def _best_cut(self, blocks: Mask, axis: int) -> tuple[float, float, int, int]:
        """The cost after the best cut, its distance from the middle, the axis, and the far part's start."""
        length = blocks.shape[axis]
        cuts = np.arange(1, length - self.overlap)
        if not len(cuts):
            return np.inf, 0, axis, 0
        lows, highs = _layer_boxes(blocks, axis)
        near = np.maximum.accumulate(highs) - np.minimum.accumulate(lows)
        far = (np.maximum.accumulate(highs[::-1]) - np.minimum.accumulate(lows[::-1]))[::-1]
        costs = self._cost(near[cuts + self.overlap - 1]) + self._cost(far[cuts])
        off_centre = abs(cuts - (length - self.overlap) / 2)
        best = np.lexsort((off_centre, costs))[0]
        return costs[best], off_centre[best], axis, int(cuts[best])

    def _cost(self, extents: Integers) -> Integers:
        """In voxels, of covering whole boxes (..., 3) with a lattice of tiles."""
        counts = np.maximum(-((self.overlap - extents) // (self.sides - self.overlap)), 1)
        covered = (extents + (counts - 1) * self.overlap).prod(axis=-1) * self.block**3
        return np.asarray(covered + TILE_COST_VOXELS * counts.prod(axis=-1))


def _layer_boxes(blocks: Mask, axis: int) -> tuple[Integers, Integers]:
    """The starts and stops (layers, 3) of the box in each layer. An empty layer's widen no other's."""
    index, far = np.arange(blocks.shape[axis]), max(blocks.shape)
    lows, highs = np.tile(index[:, None], 3), np.tile(index[:, None] + 1, 3)
    for other in _others(axis):
        shadow = blocks.transpose(axis, other, 3 - axis - other).any(axis=2)
        lows[:, other] = shadow.argmax(axis=1)
        highs[:, other] = shadow.shape[1] - shadow[:, ::-1].argmax(axis=1)
    empty = ~shadow.any(axis=1)
    lows[empty], highs[empty] = far, 0
    return lows, highs


def _ramp(length: int, start: int, width: int) -> NDArray[np.float32]:
    """Rises smoothly from 0 to 1, so that a tile counts little at its border, where it sees padding."""
    depth = (np.arange(length) + 0.5 - start) / max(width, 0.5)
    return np.asarray(np.sin(np.pi / 2 * depth.clip(0, 1)) ** 2, np.float32)


def _others(axis: int) -> tuple[int, ...]:
    return tuple(other for other in range(3) if other != axis)


def _between(blocks: Mask, axis: int, start: int, stop: int) -> Mask:
    return blocks[(slice(None),) * axis + (slice(start, stop),)]
