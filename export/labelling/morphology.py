"""Morphology with round elements of any size, on 1 mm grids."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

Mask = NDArray[np.bool_]
Labels = NDArray[np.uint8]
Image = NDArray[np.float32]


def dilate(mask: Mask, radius_mm: int) -> Mask:
    """Steps of a cross and a cube make a near-ball, far faster than a distance transform."""
    for step in range(radius_mm):
        grown = mask.copy()
        for axis in range(3):
            source = np.moveaxis(grown.copy() if step % 3 == 1 else mask, axis, 0)
            target = np.moveaxis(grown, axis, 0)
            target[1:] |= source[:-1]
            target[:-1] |= source[1:]
        mask = grown
    return mask


def erode(mask: Mask, radius_mm: int) -> Mask:
    return ~dilate(~mask, radius_mm)


def depth_mm(mask: Mask) -> Image:
    return np.asarray(ndimage.distance_transform_edt(mask), np.float32)
