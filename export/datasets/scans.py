"""Reads one scan, and puts its mask on the same grid."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from appliance.analysis.masks import box_around
from appliance.errors import InputError
from appliance.imaging.grid import Grid
from appliance.imaging.image_files import Image, read_image
from appliance.imaging.reader import read_volume
from appliance.imaging.series import Series, find_series
from appliance.imaging.volume import AIR_HU, MAX_HU, Volume
from export.datasets.case import LabelledScan

#: Every chest holds lung or air, so an image with nothing darker than this has been rescaled.
_LUNG_HU = -500
#: Resampling changes a mask's volume a little; more than this means that it lies outside the scan.
_MIN_KEPT_SHARE = 0.5


def read_pair(scan: Path, mask: Path | None) -> LabelledScan:
    """A scan with a mask that is aligned by its affine. Without a mask, the scan is free of emboli."""
    volume = read_volume(only_series(scan)) if scan.is_dir() else _as_volume(read_image(scan))
    if mask is None:
        return LabelledScan(volume, np.zeros(volume.hu.shape, bool))
    return LabelledScan(volume, _place(read_image(mask), volume.grid))


def only_series(folder: Path) -> Series:
    series = find_series([folder])
    if len(series) != 1:
        raise InputError(f"{folder} holds {len(series)} series; keep only the one that was labelled")
    return series[0]


def label_by_index(volume: Volume, mask_zyx: NDArray[Any], slice_order: NDArray[np.intp]) -> LabelledScan:
    """A scan with a mask of the same shape, whose slice `n` belongs to the volume's `slice_order[n]`."""
    if mask_zyx.shape != volume.hu.shape or sorted(slice_order) != list(range(len(volume.hu))):
        raise InputError(
            f"the mask's {mask_zyx.shape} voxels do not match the scan's {volume.hu.shape} slice for slice; "
            "download both again"
        )
    return LabelledScan(volume, mask_zyx[np.argsort(slice_order)] > 0)


def _as_volume(image: Image) -> Volume:
    """The image with the axis that runs along the body first, as a DICOM series has it."""
    along_body = int(np.argmax(abs(image.grid.affine[2, :3]) / image.grid.spacing_mm))
    axes = [along_body, *(axis for axis in range(3) if axis != along_body)]
    voxels = image.voxels.transpose(axes)
    if voxels.dtype.kind == "f":
        voxels = np.nan_to_num(voxels, nan=AIR_HU).round()
    if voxels.min() > _LUNG_HU:
        raise InputError(f"{image.path} holds nothing as dark as lung; save it in Hounsfield units")
    grid = Grid(voxels.shape, image.grid.affine[:, [*axes, 3]])
    hu = np.ascontiguousarray(voxels.clip(AIR_HU, MAX_HU), np.int16)
    return Volume(hu, grid, slice_mm=float(grid.spacing_mm[0]))


def _place(mask: Image, grid: Grid) -> NDArray[np.bool_]:
    """The mask on another grid, by nearest neighbours. Only the box around the emboli is resampled."""
    source, placed = mask.voxels > 0, np.zeros(grid.shape_zyx, bool)
    if not source.any():
        return placed
    box = box_around(source)
    region = grid.region_around(mask.grid.crop(tuple(slice(axis.start - 1, axis.stop + 1) for axis in box)))
    target = grid.crop(region)
    placed[region] = ndimage.affine_transform(
        source, target.index_map(mask.grid)[:3], output_shape=target.shape_zyx, order=0, mode="grid-constant"
    )
    if placed[region].sum() * grid.voxel_ml < _MIN_KEPT_SHARE * source[box].sum() * mask.grid.voxel_ml:
        raise InputError(f"most of {mask.path} lies outside its scan; check the mask's affine")
    return placed
