"""Turns a series into a volume."""

from collections.abc import Callable

import numpy as np
import pydicom

from appliance.imaging.grid import Grid
from appliance.imaging.series import Series
from appliance.imaging.volume import AIR_HU, MAX_HU, Volume


def read_volume(series: Series, on_progress: Callable[[int, int], None] | None = None) -> Volume:
    images = sorted(map(pydicom.dcmread, series.files), key=lambda ds: float(ds.ImagePositionPatient[2]))
    first, last = images[0], images[-1]
    hu = np.empty((len(images), first.Rows, first.Columns), np.int16)
    for z, ds in enumerate(images):
        hu[z] = np.clip(ds.pixel_array * float(ds.RescaleSlope) + float(ds.RescaleIntercept), AIR_HU, MAX_HU)
        if on_progress:
            on_progress(z + 1, len(images))
    affine = np.eye(4)
    affine[:3, 3] = first.ImagePositionPatient
    affine[:3, 0] = (np.array(last.ImagePositionPatient) - affine[:3, 3]) / (len(images) - 1)
    affine[:3, 1:3] = np.reshape(first.ImageOrientationPatient, (2, 3))[::-1].T * np.array(first.PixelSpacing)
    grid = Grid((len(images), first.Rows, first.Columns), affine)
    return Volume(hu, grid, max(float(first.SliceThickness), float(grid.spacing_mm[0])))
