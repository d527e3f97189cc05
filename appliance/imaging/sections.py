"""Tells body from air, and lung from both, in single pictures and without a network."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]

#: Lung is darker than this even in severe ARDS, and fat is brighter.
TISSUE_HU = -200
#: The air around a patient and in the gut is darker than this. So is little of any lung.
PURE_AIR_HU = -950
#: Fat, muscle and the organs, without contrast or with it.
SOFT_TISSUE_HU = (-160, 200)
FAT_HU = (-150, -50)
#: Pictures are sampled about this coarsely.
SAMPLE_MM = 4
#: A hand's breadth squared is half of one section through a lung, and more than a sinus or a loop of bowel.
LEAST_LUNG_SECTION_CM2 = 30


def coarsen(hu: NDArray[Any], spacing_yx_mm: Sequence[float]) -> tuple[NDArray[Any], tuple[int, int]]:
    """Every so many pixels of one picture or a stack of them, and the stride along y and x."""
    y, x = (max(round(SAMPLE_MM / max(mm, 0.01)), 1) for mm in spacing_yx_mm)
    return hu[..., ::y, ::x], (y, x)


def lung_like(coarse_hu: NDArray[Any]) -> Mask:
    """What is as dark as lung and has the body on both sides of it, along a row or along a column."""
    body = _thick(coarse_hu > TISSUE_HU)
    walled = _between(body, -1) | _between(body, -2)
    # Pure air mostly lies outside, as between an arm and the chest. The rim that blurs around it is thin.
    air = coarse_hu <= PURE_AIR_HU
    dark = _thick(walled & (coarse_hu <= TISSUE_HU))
    return dark & ~air & (_share_around(air) < 0.5)


def ringed_by(wall: Mask) -> Mask:
    """What has the wall on all four sides."""
    return _between(wall, -1) & _between(wall, -2)


def soft_tissue_share(hu: NDArray[Any]) -> float:
    """The share of all that is not air. In Hounsfield units it is high in any part of the body."""
    low, high = SOFT_TISSUE_HU
    return int(np.sum((low <= hu) & (hu <= high))) / max(int(np.sum(hu > PURE_AIR_HU)), 1)


def may_show_lung(hu: NDArray[Any], spacing_yx_mm: Sequence[float]) -> bool:
    """Whether a picture shows lung, or could without its showing, as in an iodine map."""
    coarse, strides = coarsen(hu, spacing_yx_mm)
    has_air, has_fat = (coarse < -700).any(), np.mean((FAT_HU[0] < coarse) & (coarse < FAT_HU[1])) > 0.005
    pixel_cm2 = np.prod(np.multiply(strides, spacing_yx_mm)) / 100
    return bool(not (has_air and has_fat) or lung_like(coarse).sum() * pixel_cm2 >= LEAST_LUNG_SECTION_CM2)


def _share_around(mask: Mask) -> NDArray[Any]:
    """The share of each pixel's 3 x 3 neighbourhood that is set."""
    padded = np.pad(mask.view(np.uint8), [(0, 0)] * (mask.ndim - 2) + [(1, 1)] * 2, "edge")
    rows = padded[..., :-2, :] + padded[..., 1:-1, :] + padded[..., 2:, :]
    return np.asarray((rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]) / np.float32(9))


def _thick(mask: Mask) -> Mask:
    """Drops what is only a pixel or so wide, such as the table's shell, a cable or a blurred edge."""
    return np.asarray(mask & (_share_around(mask) > 0.6))


def _between(mask: Mask, axis: int) -> Mask:
    before, after = np.logical_or.accumulate(mask, axis), np.logical_or.accumulate(np.flip(mask, axis), axis)
    return np.asarray(before & np.flip(after, axis))
