"""Finds what may be clot, by a second EM in each stretch of artery."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from appliance.analysis.emboli.components import CORNERS
from appliance.analysis.masks import Mask, widen
from appliance.analysis.papers.em.mixtures import fit_mixtures, histograms_by, to_levels
from appliance.analysis.papers.em.vessels import SLAB_SLICES

#: A local volume reaches this many voxels beyond the arteries.
REACH = 2
#: Lung, and fat with it, falls into the first level.
LEVELS_HU = np.arange(-100.0, 700, 20)
#: A Gaussian with a smaller share of its histogram has merged with a neighbour.
LEAST_PRIOR = 0.02
#: A Gaussian with a lower mean is the background of lung and fat.
BACKGROUND_HU = -30
#: Of a single voxel.
CLOT_HU = (-10, 150)


def find_defects(hu: NDArray[np.float32], arteries: Mask, thresholds_hu: NDArray[np.float64]) -> Mask:
    """Every vessel has a rim, one voxel thick, of the attenuation of clot. A defect is thicker."""
    dark = prescreen(hu, arteries, thresholds_hu) & (hu >= CLOT_HU[0]) & (hu <= CLOT_HU[1])
    return ndimage.binary_opening(dark, mask=dark)


def prescreen(hu: NDArray[np.float32], arteries: Mask, thresholds_hu: NDArray[np.float64]) -> Mask:
    """The class between background and vessel; or, in a fully occluded vessel, the brighter of two."""
    local = widen(arteries, REACH)
    stretches, slices = _stretches(local)
    stretch, levels = stretches[local] - 1, to_levels(hu[local], LEVELS_HU)
    mixtures = fit_mixtures(histograms_by(stretch, levels, len(slices), len(LEVELS_HU)), LEVELS_HU, 3)
    between = (mixtures.mean_hu > BACKGROUND_HU) & (mixtures.mean_hu < thresholds_hu[slices, None])
    suspect = between & (mixtures.prior >= LEAST_PRIOR)
    suspect_levels = np.take_along_axis(suspect, mixtures.classify(LEVELS_HU), axis=1)
    suspects = np.zeros_like(local)
    suspects[local] = suspect_levels[stretch, levels]
    return suspects & arteries & (hu < thresholds_hu[:, None, None])


def _stretches(local: Mask) -> tuple[NDArray[np.int32], NDArray[np.intp]]:
    """Numbers the connected parts of each slab, and gives the first slice of each."""
    stretches = np.zeros(local.shape, np.int32)
    slices: list[int] = []
    for first in range(0, len(local), SLAB_SLICES):
        slab = slice(first, first + SLAB_SLICES)
        parts, count = ndimage.label(local[slab], CORNERS)
        stretches[slab] = (parts + len(slices)) * local[slab]
        slices += [first] * count
    return stretches, np.array(slices, np.intp)
