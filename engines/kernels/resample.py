"""Trilinear resampling and HU windows: the plain definitions and their fused kernels.

An `index_map` is the 4 x 4 matrix that takes a target index (z, y, x, 1) to a source index.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from engines.arrays import Array, array_module, ndimage_module, on_gpu
from engines.kernels.launch import by_value, launch
from engines.kernels.separable import EDGE_TOLERANCE, OUTSIDE_HU, is_separable, resample_separable

type IndexMap = NDArray[np.float64]
type Windows = Sequence[tuple[float, float]]


def resample(hu: Array, index_map: IndexMap, shape_zyx: tuple[int, ...]) -> Array:
    """FP32 attenuation on the target grid. Beyond the source's outermost voxel centres lies air."""
    if _fusable(hu):
        return resample_fused(hu, index_map, shape_zyx)
    if not on_gpu(hu) and is_separable(index_map, shape_zyx):
        return resample_separable(hu, index_map, shape_zyx)
    return resample_plain(hu, index_map, shape_zyx)


def resample_windows(hu: Array, index_map: IndexMap, windows_hu: Windows, *, out: Array) -> None:
    """Fill `out` (windows, Z, Y, X) with a network's input."""
    if _fusable(hu) and out.dtype == np.float16 and out.flags.c_contiguous:
        resample_windows_fused(hu, index_map, windows_hu, out=out)
    else:
        apply_windows(resample(hu, index_map, out.shape[1:]), windows_hu, out=out)


def resample_plain(hu: Array, index_map: IndexMap, shape_zyx: tuple[int, ...]) -> Array:
    xp = array_module(hu)
    matrix, offset = xp.asarray(index_map[:3, :3]), index_map[:3, 3].tolist()
    out: Array = ndimage_module(hu).affine_transform(
        hu, matrix, offset, tuple(shape_zyx), output=np.float32, order=1, mode="nearest"
    )
    # The "constant" mode has no tolerance: it would turn an end slice to air over a rounding error.
    z, y, x = xp.ix_(*(xp.arange(length, dtype=np.float32) for length in shape_zyx))
    for (dz, dy, dx, start), length in zip(index_map[:3].tolist(), hu.shape, strict=True):
        position = (dz * z + dy * y) + (dx * x + start)
        xp.copyto(
            out, OUTSIDE_HU, where=(position < -EDGE_TOLERANCE) | (position > length - 1 + EDGE_TOLERANCE)
        )
    return out


def apply_windows(hu: Array, windows_hu: Windows, *, out: Array) -> None:
    """Each channel of `out` runs from 0 at its window's low end to 1 at its high end."""
    xp = array_module(hu)
    for channel, (low, high) in zip(out, windows_hu, strict=True):
        scaled = xp.subtract(hu, low, dtype=np.float32)
        scaled *= 1 / (high - low)
        xp.clip(scaled, 0, 1, out=channel)


def resample_fused(hu: Array, index_map: IndexMap, shape_zyx: tuple[int, ...]) -> Array:
    out: Array = array_module(hu).empty(shape_zyx, np.float32)
    launch("resample", shape_zyx, *_source(hu, index_map), out, by_value(shape_zyx, np.int32))
    return out


def resample_windows_fused(hu: Array, index_map: IndexMap, windows_hu: Windows, *, out: Array) -> None:
    channels, shape_zyx = len(out), out.shape[1:]
    windows = array_module(hu).asarray(np.asarray(windows_hu, np.float32).reshape(channels, 2))
    target = (out, by_value(shape_zyx, np.int32))
    launch("resample_windows", shape_zyx, *_source(hu, index_map), *target, windows, np.int32(channels))


def _fusable(hu: Array) -> bool:
    return on_gpu(hu) and hu.dtype == np.int16


def _source(hu: Array, index_map: IndexMap) -> tuple[Array, ...]:
    """The arguments that both kernels begin with."""
    return (
        array_module(hu).ascontiguousarray(hu),
        by_value(hu.shape, np.int32),
        by_value(index_map[:3], np.float32),
        by_value((EDGE_TOLERANCE, OUTSIDE_HU), np.float32),
    )
