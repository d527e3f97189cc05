"""Arteries, veins and heart: each voxel of blood joins the seed that reaches it most cheaply.

A path is cheap along a vessel and dear across a wall, so artery and vein stay apart where they touch.
Towards the periphery, and on thick slices, some branches still end up on the wrong tree.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.sparse.csgraph import dijkstra
from skimage.morphology import convex_hull_image

from appliance.analysis.anatomy.structures import Chamber, Structure
from appliance.analysis.quality.contrast import BLOOD_HU
from engines.arrays import Array
from export.labelling.graph import Nodes, voxel_graph
from export.labelling.heart import MUSCLE_HU, SLACK_MM, Depths, find_myocardium, label_chambers, trim_aorta
from export.labelling.morphology import Image, Labels, Mask, depth_mm, dilate, erode
from export.labelling.tubes import find_tubes

#: Voxel indices (n, 3) inside each structure.
SeedVoxels = Mapping[Structure, NDArray[np.intp]]

#: Vessels too thin to reach the blood's attenuation still stand above this in the lung.
THIN_VESSEL_HU = -500
#: And this far above the lung around them, which hazy lung does not.
THIN_VESSEL_STEP_HU = 300
#: Unenhanced blood is told from fat alone.
ABOVE_FAT_HU = 15
#: In a scan without contrast, whatever is brighter than this is bone.
BONE_HU = 120
#: A gradient of this share of the enhancement per mm doubles the cost of a step along it.
WALL_STEP = 0.025
#: A voxel darker than a neighbour by this share of the artery's attenuation is that neighbour's rim.
RIM_STEP = 0.15
#: A step costs twice as much where a neighbour is this much brighter, which keeps paths to the centrelines.
OFF_CENTRE_HU = 60
#: The trees grow from their seeds, and from where they are at least this wide.
ROOT_RADIUS_MM = 6
#: Whatever is bright outside the lungs' hull and this far from any seed is bone or another organ.
FAR_MM = 30
#: The top of the arch lies within this distance of the aorta's seeds.
ARCH_MM = 45
#: No myocardium is marked this near a vessel's seed.
CLEAR_OF_SEEDS_MM = 14
_ELSEWHERE = len(Structure)
_STRIDE = 3
_IN_LUNG = (Structure.ARTERY, Structure.VEIN)


def label_vessels(hu: Image, lungs: Labels, clot: Mask, seeds: SeedVoxels, depths: Depths) -> Labels:
    """Draws vessels and chambers over the aerated lungs, on a 1 mm grid. Clot counts as artery."""
    smooth = ndimage.gaussian_filter(hu, 0.8)
    artery_hu, vein_hu = (
        float(np.median(smooth[tuple(seeds[s].T)])) for s in (Structure.TRUNK, Structure.VEIN)
    )
    smooth[clot] = artery_hu
    enhancement = min(artery_hu, vein_hu) - BLOOD_HU
    bright = smooth > (BLOOD_HU + enhancement / 2 if enhancement > 50 else ABOVE_FAT_HU)
    if artery_hu < MUSCLE_HU:
        bright &= ~dilate(smooth > BONE_HU, 2)
    solid = hu > THIN_VESSEL_HU
    thin = solid & (lungs > 0) & ~dilate(erode(solid, 4), 4)
    # A vessel of middling width is too wide to stand out from an opening, and may be too dull to be bright.
    middling = smooth > BLOOD_HU + max(enhancement, 100) / 5
    thin &= middling | (hu - ndimage.grey_opening(smooth, 7) > THIN_VESSEL_STEP_HU)
    thin &= dilate(find_tubes(smooth, thin & (hu > THIN_VESSEL_HU + 100)) | erode(solid, 2), 1)
    # The lung's own blurred surface would otherwise lead from any vessel to any other.
    thin &= erode(lungs > 0, 2) | dilate(bright, 2)
    rim = solid & dilate(bright, 1) & dilate(~solid, 2)
    contrast = (smooth - BLOOD_HU) / max(enhancement, 100)
    # Beside air, the step down to the lung would drown the faint wall between two vessels.
    contrast = np.where(contrast > 0, contrast, contrast * max(enhancement, 100) / 1000)

    markers = _markers(smooth, bright, lungs > 0, seeds, depths)
    markers[erode(clot, 1)] = Structure.ARTERY
    blood = bright | thin | rim | np.isin(markers, _IN_LUNG)
    walls = _wall_tensor(contrast, blood)
    dimness = np.exp(-1.5 * contrast.clip(max=0.7))
    central = _spread(markers, bright, dimness, blood, walls, power=1)
    aorta = trim_aorta((central == Structure.AORTA) | (central == 0) & _dim_aorta(smooth, seeds), depths)
    central[central == Structure.AORTA] = _ELSEWHERE
    central[aorta] = Structure.AORTA
    # The lungs hold no other vessels than these two, so only they grow on, from the hila.
    taken = (central > 0) & ~np.isin(central, _IN_LUNG) & ~erode(lungs > 0, 2)
    wide = erode(np.isin(central, (Structure.TRUNK, *_IN_LUNG)), ROOT_RADIUS_MM)
    roots = np.where(np.isin(central, _IN_LUNG) & wide, central, 0)
    roots = np.where(np.isin(markers, _IN_LUNG), markers, roots)
    off_centre = 1 + (ndimage.maximum_filter(smooth, 3) - smooth) / OFF_CENTRE_HU
    free = blood & ~dilate(taken, 1) | np.isin(central, _IN_LUNG) | (roots > 0)
    labels = np.where(taken, central, _spread(roots, free, dimness * off_centre, blood, walls, power=2))
    labels = _return_rims(labels, smooth, step_hu=RIM_STEP * max(artery_hu, 150))
    labels[clot & (labels != Structure.TRUNK)] = Structure.ARTERY
    return label_chambers(smooth, np.where((labels > 0) & (labels != _ELSEWHERE), labels, lungs), depths)


def _markers(hu: Image, bright: Mask, lung: Mask, seeds: SeedVoxels, depths: Depths) -> Labels:
    to_seed_mm = _coarse_distance_mm(np.concatenate(list(seeds.values())), lung.shape)
    markers = np.zeros(lung.shape, np.uint8)
    far = bright & ~_coarse_hull(lung) & (to_seed_mm > FAR_MM)
    for depth in depths.values():
        far &= depth < -SLACK_MM
    markers[far | find_myocardium(hu, depths, to_seed_mm < CLEAR_OF_SEEDS_MM) & ~lung] = _ELSEWHERE
    for part, depth in depths.items():
        markers[depth > SLACK_MM] = part.structure if isinstance(part, Chamber) else part
    for structure, points in seeds.items():
        markers[tuple(points.T)] = structure or _ELSEWHERE
    return markers


def _coarse_distance_mm(points_zyx: NDArray[np.intp], shape: tuple[int, ...]) -> NDArray[np.uint8]:
    away = np.ones([-(-side // _STRIDE) for side in shape], bool)
    away[tuple(points_zyx.T // _STRIDE)] = False
    return _enlarged((depth_mm(away) * _STRIDE).clip(max=255).astype(np.uint8), shape)


def _coarse_hull(lung: Mask) -> Mask:
    sections = lung[::_STRIDE, ::_STRIDE, ::_STRIDE]
    return _enlarged(np.stack([convex_hull_image(s) if s.sum() > 10 else s for s in sections]), lung.shape)


def _enlarged(coarse: Array, shape: tuple[int, ...]) -> Array:
    return coarse[np.ix_(*(np.arange(side) // _STRIDE for side in shape))]


def _dim_aorta(hu: Image, seeds: SeedVoxels) -> Mask:
    """Finds what may be aorta by its own attenuation, as an early bolus leaves it darker than other blood."""
    if Structure.AORTA not in seeds:
        return np.zeros(hu.shape, bool)
    aorta_hu = float(np.median(hu[tuple(seeds[Structure.AORTA].T)]))
    near = _coarse_distance_mm(seeds[Structure.AORTA], hu.shape) < ARCH_MM
    return near & (hu > max((aorta_hu + BLOOD_HU) / 2, MUSCLE_HU)) & (aorta_hu > MUSCLE_HU)


def _wall_tensor(contrast: Image, blood: Mask) -> Image:
    """The structure tensor at each voxel of blood, which is large across a wall and small along it."""
    gradient = np.gradient(contrast)
    tensor = np.empty((int(blood.sum()), 3, 3), np.float32)
    for i, j in zip(*np.triu_indices(3), strict=True):
        product = ndimage.gaussian_filter(gradient[i] * gradient[j], 0.8, radius=2)
        tensor[:, i, j] = tensor[:, j, i] = product[blood]
    return tensor


def _spread(markers: Labels, blood: Mask, toll: Image, all_blood: Mask, walls: Image, power: int) -> Labels:
    """Gives each voxel of `blood` the marker that is nearest by a path through it.

    The higher the `power`, the more one step across a wall counts against a long way round.
    """
    # No path starts deep among markers, and leaving those voxels out makes the graph much smaller.
    settled = erode(markers > 0, 1) & blood
    blood = blood & ~settled
    tensor = walls[blood[all_blood]]
    tolls = toll[blood]

    def cost(start: Nodes, end: Nodes, step: NDArray[np.intp]) -> NDArray[np.floating]:
        across = tensor.reshape(-1, 9) @ np.outer(step, step).ravel().astype(np.float32)
        steepness = np.sqrt(1 + (across[start] + across[end]) / (2 * WALL_STEP**2 * (step @ step)))
        return np.asarray(np.linalg.norm(step) * (steepness * (tolls[start] + tolls[end])) ** power)

    marked = markers[blood]
    graph = voxel_graph(blood, cost)
    *_, source = dijkstra(graph, False, np.flatnonzero(marked), return_predecessors=True, min_only=True)
    labels = markers * settled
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
