"""How far lossy compression has shrunk a scan, from its headers and from the detail left in its pictures."""

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from appliance.imaging.sections import SOFT_TISSUE_HU
from appliance.imaging.volume import AIR_HU, MAX_HU, Volume

#: The finest noise in soft tissue. It is at least 4 HU in 17 real scans, and compression takes it first.
MAX_LOST_GRAIN_HU = 2
#: A picture that JPEG 2000 reproduces this closely at some ratio holds no more detail than that ratio leaves.
FAITHFUL_HU = 5
#: Real slices that were smoothed or enlarged on purpose reach 40 by that measure, and untouched ones 12.
MAX_SMOOTH_RATIO = 50
#: A finer pixel than this adds no detail, and only makes a picture easier to compress.
FINEST_DETAIL_MM = 0.6
#: A tenth of the slices is enough to hide an embolus.
_WORST_SLICES = 0.9
_SAMPLED_SLICES = 3


def measure_compression(volume: Volume) -> float:
    """The ratio, or 1. The pictures count too, since an archive may decompress them and drop the tags."""
    ratios = [image.pixels.lossy_ratio or 1 for image in volume.images if image]
    stated = float(np.quantile(ratios or [1], _WORST_SLICES, method="higher"))
    pictures = volume.hu[np.arange(1, _SAMPLED_SLICES + 1) * len(volume.hu) // (_SAMPLED_SLICES + 1)]
    if _grain_hu(pictures) > MAX_LOST_GRAIN_HU:
        return stated
    oversampling = max(FINEST_DETAIL_MM**2 / np.prod(volume.grid.spacing_mm[1:]), 1)
    seen = float(np.median([_ratio_that_fits(picture) for picture in pictures]) / oversampling)
    return max(stated, seen) if seen > MAX_SMOOTH_RATIO else stated


def _grain_hu(pictures: NDArray[np.int16]) -> float:
    """The median chequerboard pattern in blocks of 2 x 2 pixels."""
    a, b, c, d = (pictures[:, y : y - 1 or None : 2, x : x - 1 or None : 2] for y, x in np.ndindex(2, 2))
    soft = (SOFT_TISSUE_HU[0] < a) & (a < SOFT_TISSUE_HU[1])
    return float(np.median(np.abs(a - b - c + d)[soft])) / 2 if soft.any() else np.inf


def _ratio_that_fits(picture: NDArray[np.int16]) -> float:
    decibels = 20 * np.log10((MAX_HU - AIR_HU) / FAITHFUL_HU)
    stored = (picture - AIR_HU).astype(np.uint16)
    stream = imagecodecs.jpeg2k_encode(
        stored, decibels, bitspersample=12, reversible=False, codecformat="j2k"
    )
    return picture.nbytes / len(stream)
