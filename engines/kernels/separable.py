"""The host's fast path for resampling: one axis at a time, where the two grids' axes are parallel."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from engines.arrays import Array

OUTSIDE_HU = -1024.0
#: Source voxels by which a position may overshoot the outermost centres, through rounding, and be inside.
EDGE_TOLERANCE = 0.01
#: Source voxels by which ignoring a grid's tilt may move any sample.
TILT_TOLERANCE = 1e-3
#: Source voxels to work on at once, so that the temporaries stay in a core's cache.
_SLAB_VOXELS = 1 << 17


@dataclass(frozen=True, eq=False)
class _Axis:
    """Linear interpolation along one axis of the source."""

    #: The target's indices that fall inside the source, and the source's that they read.
    inside: slice
    reads: slice
    #: For each index inside, its two neighbours within `reads` and how far it lies between them.
    below: NDArray[np.intp]
    above: NDArray[np.intp]
    fraction: NDArray[np.float32]

    @classmethod
    def through(cls, positions: NDArray[np.float64], length: int) -> Self | None:
        clamped = positions.clip(0, length - 1)
        (hits,) = np.nonzero(np.abs(positions - clamped) <= EDGE_TOLERANCE)
        if not hits.size:
            return None
        below = clamped[hits].astype(np.intp)
        above = np.minimum(below + 1, length - 1)
        fraction = (clamped[hits] - below).astype(np.float32)
        first, last = below.min(), above.max()
        return cls(
            slice(hits[0], hits[-1] + 1), slice(first, last + 1), below - first, above - first, fraction
        )


def is_separable(index_map: NDArray[np.float64], shape_zyx: tuple[int, ...]) -> bool:
    """Whether each target axis runs along one source axis, in any order and direction."""
    followed = _followed_axes(index_map)
    drift = np.abs(index_map[:3, :3]) * shape_zyx
    drift[range(3), followed] = 0
    return len(set(followed)) == 3 and bool(drift.sum(axis=1).max() <= TILT_TOLERANCE)


def resample_separable(hu: Array, index_map: NDArray[np.float64], shape_zyx: tuple[int, ...]) -> Array:
    out = np.full(shape_zyx, OUTSIDE_HU, np.float32)
    followed = _followed_axes(index_map)
    z, y, x = (
        _Axis.through(row[axis] * np.arange(shape_zyx[axis]) + row[3], length)
        for row, axis, length in zip(index_map[:3], followed, hu.shape, strict=True)
    )
    if z and y and x:
        inside = out.transpose(followed)[z.inside, y.inside, x.inside]
        _interpolate(hu[z.reads, y.reads, x.reads], z, y, x, inside)
    return out


def _followed_axes(index_map: NDArray[np.float64]) -> list[int]:
    """For each source axis, the target axis that moves most along it."""
    return [int(axis) for axis in np.abs(index_map[:3, :3]).argmax(axis=1)]


def _interpolate(hu: Array, z: _Axis, y: _Axis, x: _Axis, out: Array) -> None:
    planes = max(1, _SLAB_VOXELS // hu[0].size)
    for start in range(0, len(out), planes):
        part = slice(start, start + planes)
        slab = _mix(hu[z.below[part]], hu[z.above[part]], z.fraction[part, None, None])
        slab = _mix(slab.take(y.below, axis=1), slab.take(y.above, axis=1), y.fraction[:, None])
        # Gathering along x moves single numbers, not rows, so it comes last, on the least data.
        out[part] = _mix(slab.take(x.below, axis=2), slab.take(x.above, axis=2), x.fraction)


def _mix(below: Array, above: Array, fraction: Array) -> Array:
    """Interpolate in place, in `above`, which the caller has just gathered."""
    below, above = below.astype(np.float32, copy=False), above.astype(np.float32, copy=False)
    above -= below
    above *= fraction
    above += below
    return above
