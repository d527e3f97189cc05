"""Steps on whole masks, each many times quicker than its general form in SciPy or NumPy."""

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]


def widen(mask: Mask, reach: int) -> Mask:
    """All that lies within `reach` voxels of the mask along each axis: a dilation by a cube."""
    wide = mask.copy()
    for axis in range(mask.ndim):
        layers, reached = wide.swapaxes(0, axis), 0
        while reached < reach:
            step = min(reached + 1, reach - reached)
            before = layers.copy(order="K")
            layers[step:] |= before[:-step]
            layers[:-step] |= before[step:]
            reached += step
    return wide


def narrow(mask: Mask, reach: int) -> Mask:
    """The matching erosion. The array's own faces take nothing away."""
    return ~widen(~mask, reach)


def box_around(mask: Mask) -> tuple[slice, ...]:
    """The least box that holds a mask, which must not be empty."""
    axes = range(mask.ndim)
    filled = (np.flatnonzero(mask.any(axis=tuple(set(axes) - {axis}))) for axis in axes)
    return tuple(slice(int(indices[0]), int(indices[-1]) + 1) for indices in filled)
