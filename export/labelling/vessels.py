"""Arteries, veins and heart: each voxel of blood joins the seed that reaches it most cheaply.

A path is cheap along a vessel and dear across a wall, so artery and vein stay apart where they touch.
Towards the periphery, and on thick slices, some branches still end up on the wrong tree.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree
from skimage.morphology import convex_hull_image

from appliance.analysis.anatomy.structures import Structure
from appliance.analysis.quality.contrast import BLOOD_HU
from export.labelling.graph import Nodes, voxel_graph
from export.labelling.morphology import Image, Labels, Mask, dilate, erode

#: Voxel indices (n, 3) inside each structure.
Seeds = Mapping[Structure, NDArray[np.intp]]

#: Vessels too thin to reach the blood's attenuation still stand above this in the lung.
THIN_VESSEL_HU = -500
#: Unenhanced blood is told from fat alone.
ABOVE_FAT_HU = 15
#: A gradient of this share of the enhancement per mm doubles the cost of a step along it.
WALL_STEP = 0.025
#: A voxel darker than a neighbour by this share of the artery's attenuation is that neighbour's rim.
RIM_STEP = 0.15
#: Whatever is bright outside the lungs' hull and this far from any seed is bone or another organ.
FAR_MM = 30
_ELSEWHERE = len(Structure)
_IN_LUNG = (Structure.ARTERY, Structure.VEIN)


def label_vessels(hu: Image, lungs: Labels, clot: Mask, seeds: Seeds) -> Labels:
    """The lung labels with the vessels drawn over them, on a 1 mm grid. Clot counts as artery."""
    smooth = ndimage.gaussian_filter(hu, 0.8)
    artery_hu, vein_hu = (
        float(np.median(smooth[tuple(seeds[s].T)])) for s in (Structure.TRUNK, Structure.VEIN)
    )
    smooth[clot] = artery_hu
    enhancement = min(artery_hu, vein_hu) - BLOOD_HU
    bright = smooth > (BLOOD_HU + enhancement / 2 if enhancement > 50 else ABOVE_FAT_HU)
    solid = hu > THIN_VESSEL_HU
    thin = solid & (lungs > 0) & ~dilate(erode(solid, 4), 4)
    rim = solid & dilate(bright, 1) & dilate(~solid, 2)
    contrast = (smooth - BLOOD_HU) / max(enhancement, 100)
    # Beside air, the step down to the lung would drown the faint wall between two vessels.
    contrast = np.where(contrast > 0, contrast, contrast * max(enhancement, 100) / 1000)

    markers = _markers(bright, lungs > 0, seeds)
    markers[erode(clot, 1)] = Structure.ARTERY
    central = _spread(markers, bright, contrast)
    # The lungs hold no other vessels than these two, so only they grow on, from the hila.
    taken = (central > 0) & ~np.isin(central, _IN_LUNG) & ~erode(lungs > 0, 2)
    roots = np.where(np.isin(central, _IN_LUNG) & (lungs == 0) | np.isin(markers, _IN_LUNG), central, 0)
    labels = np.where(
        taken, central, _spread(roots, (bright | thin | rim) & ~dilate(taken, 1) | (roots > 0), contrast)
    )
    labels = _return_rims(labels, smooth, step_hu=RIM_STEP * max(artery_hu, 150))
    labels[clot & (labels != Structure.TRUNK)] = Structure.ARTERY
    return np.where((labels > 0) & (labels != _ELSEWHERE), labels, lungs)


def _markers(bright: Mask, lung: Mask, seeds: Seeds) -> Labels:
    hull = np.stack([convex_hull_image(s) if s.sum() > 100 else s for s in lung])
    outside = np.argwhere(bright & ~hull)
    distance_mm, _ = KDTree(np.concatenate(list(seeds.values()))).query(outside, distance_upper_bound=FAR_MM)
    markers = np.zeros(lung.shape, np.uint8)
    markers[tuple(outside[np.isinf(distance_mm)].T)] = _ELSEWHERE
    for structure, points in seeds.items():
        markers[tuple(points.T)] = structure or _ELSEWHERE
    return markers


def _spread(markers: Labels, blood: Mask, contrast: Image) -> Labels:
    """Give each voxel of `blood` the marker that is nearest by a path through it."""
    gradient = np.gradient(contrast)
    tensor = np.empty((int(blood.sum()), 3, 3), np.float32)
    for i, j in zip(*np.triu_indices(3), strict=True):
        tensor[:, i, j] = tensor[:, j, i] = ndimage.gaussian_filter(gradient[i] * gradient[j], 0.8)[blood]
    dimness = np.exp(-1.5 * contrast[blood].clip(max=0.7))

    def cost(start: Nodes, end: Nodes, step: NDArray[np.intp]) -> NDArray[np.floating]:
        across = tensor.reshape(-1, 9) @ np.outer(step, step).ravel().astype(np.float32)
        length = np.sqrt(step @ step + (across[start] + across[end]) / (2 * WALL_STEP**2))
        return np.asarray(length * (dimness[start] + dimness[end]))

    marked = markers[blood]
    graph = voxel_graph(blood, cost)
    *_, source = dijkstra(graph, False, np.flatnonzero(marked), return_predecessors=True, min_only=True)
    labels = np.zeros_like(markers)
    labels[blood] = np.where(source >= 0, marked[source.clip(0)], 0)
    return labels


def _return_rims(labels: Labels, hu: Image, step_hu: float) -> Labels:
    """A dull vessel's label creeps along a bright one's blurred rim; give each rim back."""
    brightest = ndimage.maximum_filter(hu, 3)
    rim = (labels > 0) & (brightest - hu > step_hu)
    for _ in range(2):
        # The label rides in the low bits of the attenuation, so one maximum finds both.
        uphill = ndimage.maximum_filter((hu - hu.min()).astype(np.int32) * 16 * (labels > 0) + labels, 3) % 16
        labels = np.where(rim, uphill.astype(np.uint8), labels)
    return labels
