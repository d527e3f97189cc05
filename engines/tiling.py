"""Where the tiles of a volume lie, and how much each voxel of each tile counts."""

from dataclasses import dataclass
from itertools import product
from math import ceil, gcd

import numpy as np
from numpy.typing import NDArray

from engines.arrays import Region, Shape


@dataclass(frozen=True, eq=False)
class Tile:
    #: The part of the volume that the tile covers; the tile overhangs a volume that is smaller than itself.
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

    def within(self, region: Region) -> "Tile":
        """The part of this tile that lies in `region`, which it must meet."""
        z, y, x = (
            slice(max(own.start, other.start), min(own.stop, other.stop))
            for own, other in zip(self.region, region, strict=True)
        )
        weights = (
            along[part.start - start : part.stop - start]
            for along, part, start in zip(self.weights, (z, y, x), self.origin_zyx, strict=True)
        )
        return Tile((z, y, x), tuple(weights))


def round_up(length: int, tile_zyx: Shape) -> int:
    """To a side that the network is sure to take, since it takes each side of `tile_zyx`."""
    step = gcd(*tile_zyx)
    return ceil(length / step) * step


def plan_tiles(shape_zyx: Shape, tile_zyx: Shape, overlap: int) -> list[Tile]:
    """The fewest and then the smallest tiles that cover a volume and share `overlap` voxels."""
    axes = (
        _plan_axis(length, side, overlap, tile_zyx) for length, side in zip(shape_zyx, tile_zyx, strict=True)
    )
    return [Tile((z, y, x), (wz, wy, wx)) for (z, wz), (y, wy), (x, wx) in product(*axes)]


def _plan_axis(
    length: int, side: int, overlap: int, tile_zyx: Shape
) -> list[tuple[slice, NDArray[np.float32]]]:
    if length <= side:
        return [(slice(0, length), np.ones(length, np.float32))]
    count = ceil((length - overlap) / (side - overlap))
    side = round_up(ceil((length - overlap) / count) + overlap, tile_zyx)
    starts = (index * (length - side) // (count - 1) for index in range(count))
    spans = [slice(start, start + side) for start in starts]
    trust = _trust(side, overlap)
    # Tiles form a lattice, so normalising each axis normalises the volume, with no volume of weights.
    total = np.zeros(length)
    for span in spans:
        total[span] += trust
    return [(span, (trust / total[span]).astype(np.float32)) for span in spans]


def _trust(side: int, overlap: int) -> NDArray[np.float64]:
    """Rises smoothly from almost 0 at a tile's border, where the network sees padding, to 1 inside."""
    centres = np.arange(side) + 0.5
    depth = np.minimum(centres, side - centres) / max(overlap, 1)
    return np.asarray(np.sin(np.pi / 2 * np.minimum(depth, 1)) ** 2)
