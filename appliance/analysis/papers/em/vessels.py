"""The opacified vessels, in three stages of EM, and the lumen that can be tracked from the trunk."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from appliance.analysis.emboli.components import CORNERS
from appliance.analysis.masks import Mask
from appliance.analysis.papers.em.mixtures import fit_mixtures, histograms_by, to_levels
from appliance.analysis.quality.contrast import BLOOD_HU

SLAB_SLICES = 5
#: The first level holds the air outside the patient, and is left out.
LEVELS_HU = np.arange(-1008.0, 1000, 16)
#: Each splits what the last kept in two, and drops the darker: lung, then chest wall, then soft tissue.
STAGES = 3
#: Of the trunk's attenuation. Bone and undiluted contrast lie beyond, and would take a class for themselves.
BRIGHTEST_SHARE = 1.25
#: Where a slab holds little vessel, the last stage splits soft tissue or bone instead. So its threshold is
#: held between these shares of the trunk's enhancement.
THRESHOLD_SHARES = (0.35, 0.65)


def vessel_thresholds_hu(hu: NDArray[np.float32], searched: Mask, lumen_hu: float) -> NDArray[np.float64]:
    """For each slice, from the histogram of the slab around it."""
    slices = np.repeat(np.arange(len(hu)), np.count_nonzero(searched, axis=(1, 2)))
    histograms = histograms_by(slices, to_levels(hu[searched], LEVELS_HU), len(hu), len(LEVELS_HU))
    histograms = ndimage.convolve1d(histograms, np.ones(SLAB_SLICES), axis=0)
    kept = np.zeros(histograms.shape, bool)
    kept[:, 1 : np.searchsorted(LEVELS_HU, BRIGHTEST_SHARE * lumen_hu)] = True
    for _ in range(STAGES):
        kept &= fit_mixtures(histograms * kept, LEVELS_HU, 2).classify(LEVELS_HU) == 1
    low, high = BLOOD_HU + np.multiply(THRESHOLD_SHARES, lumen_hu - BLOOD_HU)
    return np.asarray(LEVELS_HU[kept.argmax(axis=1)].clip(low, high))


def track_lumen(vessels: Mask, seeds: Mask) -> Mask:
    """All that joins a seed by 26-connectivity."""
    parts, count = ndimage.label(vessels, CORNERS)
    joined = np.zeros(count + 1, bool)
    joined[parts[seeds & vessels]] = True
    return np.asarray(joined[parts])
