"""How well the pulmonary arteries are opacified, measured from the pixels."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from appliance.analysis.anatomy.segmentation import Anatomy
from appliance.analysis.anatomy.structures import ARTERIES, Structure
from appliance.analysis.masks import box_around
from appliance.imaging.grid import Floats
from appliance.imaging.volume import Volume

#: Unenhanced blood and fresh clot.
BLOOD_HU = 40
#: Lumen this bright is told from the clot beside it; below, nothing is left out of the measurement.
OPACIFIED_HU = 150
#: The lumen is measured even when clot fills all but this share of it. A smaller share would let a
#: sliver of aorta or vena cava in the mask pass for an opacified trunk.
LEAST_OPEN_SHARE = 0.15
#: A smaller core, of under twenty coarse voxels, may be a stray guess.
MIN_CORE_ML = 0.5
#: Noise alone leaves no mean of five samples this many times the noise below the bright end of the lumen.
_NOISE_REACH = 2
_MAD_TO_SD = 1.4826
_AROUND_LPS = np.array([(0, 0, 0), (1.5, 0, 0), (-1.5, 0, 0), (0, 1.5, 0), (0, -1.5, 0)])


@dataclass(frozen=True)
class Contrast:
    lumen_hu: int
    noise_hu: float
    #: False where the scan misses the trunk, and its branches were measured instead.
    in_trunk: bool
    #: The share of the lumen that was left out as clot or unopacified blood.
    dark_share: float = 0.0


def measure_contrast(volume: Volume, anatomy: Anatomy) -> Contrast | None:
    """None where the scan shows no large pulmonary artery."""
    for structures in ((Structure.TRUNK,), ARTERIES):
        core_lps = _core_lps(anatomy, structures)
        if len(core_lps) * anatomy.grid.voxel_ml >= MIN_CORE_ML:
            samples = np.stack(
                [volume.hu[volume.grid.nearest_voxels(core_lps + step)] for step in _AROUND_LPS]
            )
            noise_hu = _MAD_TO_SD * float(np.median(abs(samples[1] - samples[2]))) / 2**0.5
            lumen = _open_lumen(samples.mean(axis=0), noise_hu)
            dark_share = 1 - len(lumen) / len(core_lps)
            return Contrast(round(float(np.median(lumen))), noise_hu, structures != ARTERIES, dark_share)
    return None


def _core_lps(anatomy: Anatomy, structures: tuple[Structure, ...]) -> Floats:
    """The voxels of the largest part that lie clear of its wall."""
    mask = anatomy.mask(*structures)
    if not mask.any():
        return np.empty((0, 3))
    box = box_around(mask)
    parts, count = ndimage.label(ndimage.binary_erosion(mask[box]))
    largest = np.bincount(parts.ravel())[1:].argmax() + 1 if count else -1
    return anatomy.grid.crop(box).to_lps(np.argwhere(parts == largest))


def _open_lumen(samples: Floats, noise_hu: float) -> Floats:
    """Less what is as dark as clot. To drop the dark half of noise too would make weak contrast pass."""
    brightest = np.quantile(samples, 1 - LEAST_OPEN_SHARE)
    if brightest < OPACIFIED_HU:
        return samples
    return samples[samples > min((brightest + BLOOD_HU) / 2, brightest - _NOISE_REACH * noise_hu)]
