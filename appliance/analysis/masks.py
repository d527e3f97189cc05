"""Steps on whole masks, each many times quicker than its general form in SciPy or NumPy."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Mask = NDArray[np.bool_]


def widen(mask: Mask, reach: ArrayLike) -> Mask:
    """All that lies within `reach` voxels of the mask along each axis: a dilation by a box."""
    wide = mask.copy()
    for axis, wanted in enumerate(np.broadcast_to(reach, mask.ndim)):
        layers, reached = wide.swapaxes(0, axis), 0
        while reached < wanted:
            step = min(reached + 1, wanted - reached)
            before = layers.copy(order="K")
            layers[step:] |= before[:-step]
            layers[:-step] |= before[step:]
            reached += step
    return wide


def narrow(mask: Mask, reach: ArrayLike) -> Mask:
    """The matching erosion. The array's own faces take nothing away."""
    return ~widen(~mask, reach)


def indices_of(mask: Mask) -> NDArray[np.intp]:
    """As `np.argwhere`."""
    return np.stack(np.unravel_index(np.flatnonzero(mask), mask.shape)).T


def box_around(mask: Mask) -> tuple[slice, ...]:
    """The least box that holds a mask, which must not be empty."""
    axes = range(mask.ndim)
    filled = (np.flatnonzero(mask.any(axis=tuple(set(axes) - {axis}))) for axis in axes)
    return tuple(slice(int(indices[0]), int(indices[-1]) + 1) for indices in filled)
