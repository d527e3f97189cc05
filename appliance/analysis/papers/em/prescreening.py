"""Finds what may be clot, by a second EM in each stretch of vessel."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from appliance.analysis.emboli.components import CORNERS
from appliance.analysis.papers.em.mixtures import fit_mixtures, histograms_by, to_levels
from appliance.analysis.papers.em.vessels import SLAB_SLICES, Mask, vessel_envelope

#: A local volume reaches this many voxels beyond the opacified lumen.
REACH = 4
#: Lung, and fat with it, falls into the first level.
LEVELS_HU = np.arange(-100.0, 700, 20)
#: A Gaussian with a smaller share of its histogram has merged with a neighbour.
LEAST_PRIOR = 0.02
#: Of a single voxel.
CLOT_HU = (-10, 150)
#: A plug is this even, at least this many voxels thick, and taken this far from the open lumen.
PLUG_HU = (0, 125)
PLUG_VOXELS = 5
PLUG_REACH = 10
#: Of the voxels around a plug's core. Noise spoils the rest.
_NEARLY_ALL = 0.93


def find_defects(
    hu: NDArray[np.float32], tree: Mask, searched: Mask, thresholds_hu: NDArray[np.float64]
) -> Mask:
    """Every vessel has a rim, one voxel thick, of the attenuation of clot. A defect is thicker."""
    dark = prescreen(hu, tree, searched, thresholds_hu) & (hu >= CLOT_HU[0]) & (hu <= CLOT_HU[1])
    return ndimage.binary_opening(dark & vessel_envelope(hu, tree))


def find_plugs(hu: NDArray[np.float32], tree: Mask, searched: Mask) -> Mask:
    """Where clot fills a large artery, tracking ends, and no local volume holds more than the clot's tip."""
    dark = (hu >= PLUG_HU[0]) & (hu <= PLUG_HU[1])
    core = (ndimage.uniform_filter(dark, PLUG_VOXELS, output=np.float32) > _NEARLY_ALL) & searched
    near = ndimage.maximum_filter(tree, 2 * PLUG_REACH + 1)
    return ndimage.binary_dilation(core & near, iterations=PLUG_VOXELS // 2 + 1, mask=dark)


def prescreen(
    hu: NDArray[np.float32], tree: Mask, searched: Mask, thresholds_hu: NDArray[np.float64]
) -> Mask:
    """The class between background and vessel; or, in a fully occluded vessel, the brighter of two."""
    local = ndimage.maximum_filter(tree, 2 * REACH + 1) & searched
    stretches, slices = _stretches(local)
    stretch, levels = stretches[local] - 1, to_levels(hu[local], LEVELS_HU)
    mixtures = fit_mixtures(histograms_by(stretch, levels, len(slices), len(LEVELS_HU)), LEVELS_HU, 3)
    suspect = (mixtures.prior >= LEAST_PRIOR) & (mixtures.mean_hu < thresholds_hu[slices, None])
    suspect[:, 0] = False
    suspect_levels = np.take_along_axis(suspect, mixtures.classify(LEVELS_HU), axis=1)
    suspects = np.zeros_like(local)
    suspects[local] = suspect_levels[stretch, levels]
    return suspects & ~tree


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
