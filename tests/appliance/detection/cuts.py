"""Cut-down and altered copies of a volume."""

from dataclasses import replace

import numpy as np

from appliance.imaging.volume import AIR_HU


def slices(volume, start, stop):
    region = (slice(start, stop), *(slice(0, n) for n in volume.hu.shape[1:]))
    return replace(volume, hu=np.ascontiguousarray(volume.hu[region]), grid=volume.grid.crop(region))


def small_field(volume, radius_mm):
    """As a cardiac reconstruction: a square image, padded outside its circle."""
    (_, rows, columns), half = volume.hu.shape, round(radius_mm / volume.grid.spacing_mm[1])
    region = (slice(0, len(volume.hu)), *(slice(n // 2 - half, n // 2 + half) for n in (rows, columns)))
    y, x = np.ogrid[-half:half, -half:half]
    hu = np.where(np.hypot(y, x) < half, volume.hu[region], np.int16(AIR_HU))
    return replace(volume, hu=hu, grid=volume.grid.crop(region))
