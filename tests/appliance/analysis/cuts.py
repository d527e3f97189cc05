"""Cut-down copies of a volume, and a phantom's true anatomy in one."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from appliance.analysis.anatomy.segmentation import Anatomy
from appliance.imaging.grid import Grid
from appliance.imaging.volume import AIR_HU


def true_anatomy(phantom, volume):
    coarse = Grid.upright(*volume.grid.bounds_lps(), 3)
    matrix = coarse.index_map(phantom.volume.grid)
    return Anatomy(coarse, ndimage.affine_transform(phantom.structures, matrix, 0, coarse.shape_zyx, order=0))


def cropped(volume, axis, start, stop):
    region = tuple(slice(start, stop) if i == axis else slice(0, n) for i, n in enumerate(volume.hu.shape))
    return replace(volume, hu=np.ascontiguousarray(volume.hu[region]), grid=volume.grid.crop(region))


def slices(volume, start, stop):
    return cropped(volume, 0, start, stop)


def padded_circle(volume, radius_mm, padding_hu=AIR_HU):
    """As a cardiac reconstruction in a larger matrix."""
    y, x = (np.arange(n) - n / 2 for n in volume.hu.shape[1:])
    inside = np.hypot(y[:, None], x) * volume.grid.spacing_mm[1] < radius_mm
    return replace(volume, hu=np.where(inside, volume.hu, np.int16(padding_hu)))


def turned(volume, turn):
    """The same pictures under a header that misstates how they lie."""
    return replace(volume, grid=volume.grid.turned(turn))
