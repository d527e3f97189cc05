"""The EM detector, from the scan to its candidates. Only the arteries come from a network."""

from collections.abc import Iterator
from math import exp

import numpy as np
from scipy import ndimage

from appliance.analysis.anatomy.segmentation import Anatomy
from appliance.analysis.anatomy.structures import ARTERIES, Structure
from appliance.analysis.emboli.candidates import Candidate, Detection, Search
from appliance.analysis.emboli.components import CORNERS, Voxels, innermost
from appliance.analysis.emboli.scoring import tree_penalty
from appliance.analysis.masks import Mask
from appliance.analysis.papers.arteries import Arteries, find_arteries
from appliance.analysis.papers.em.prescreening import find_defects
from appliance.analysis.papers.em.rules import SHELL_VOXELS, Features, measure
from appliance.analysis.papers.em.vessels import track_lumen, vessel_thresholds_hu
from appliance.imaging.grid import Grid
from engines.arrays import Region
from engines.kernels.resample import resample
from engines.runner import Runner

SMOOTHING_VOXELS = 0.6
#: A smaller part is not worth measuring, and has no shape.
_LEAST_VOXELS = 12


def search_by_em(artery_runner: Runner, search: Search) -> Detection:
    arteries = find_arteries(artery_runner, search)
    grid, tree = arteries.grid, arteries.tree
    with search.stages.run("detect"):
        candidates = [
            Candidate(grid, voxels, point, features.score * exp(-tree_penalty(tree, grid.to_lps(voxels))))
            for voxels, point, features in _find_suspects(search, arteries)
            if features.pass_rules()
        ]
    return Detection(candidates, tree)


def _find_suspects(search: Search, arteries: Arteries) -> Iterator[tuple[Voxels, Voxels, Features]]:
    """The voxels of each filling defect, its innermost point, and its features."""
    anatomy, volume, grid = search.anatomy, search.volume, arteries.grid
    hu = resample(volume.hu, grid.index_map(volume.grid), grid.shape_zyx)
    hu = ndimage.gaussian_filter(hu, SMOOTHING_VOXELS)
    searched, seeds = (_refined(mask, anatomy.grid, grid) for mask in _searched_and_seeds(anatomy))
    thresholds_hu = vessel_thresholds_hu(hu, searched, search.lumen_hu)
    lumen = track_lumen(searched & (hu >= thresholds_hu[:, None, None]), seeds)
    within = np.zeros_like(lumen)
    within[tuple(arteries.voxels_zyx.T)] = True
    for box, inside in _parts(find_defects(hu, within, thresholds_hu)):
        if np.count_nonzero(inside) >= _LEAST_VOXELS:
            corner = [axis.start for axis in box]
            features = measure(inside, hu[box], lumen[box], search.lumen_hu, grid.voxel_ml)
            yield np.argwhere(inside) + corner, innermost(inside) + corner, features


def _searched_and_seeds(anatomy: Anatomy) -> tuple[Mask, Mask]:
    """The anatomy keeps the lumen out of the heart and the chest wall, and places the operator's seed."""
    trunk = anatomy.mask(Structure.TRUNK)
    searched = anatomy.territory & ~anatomy.mask(Structure.AORTA, Structure.RIGHT_HEART)
    return searched, trunk if trunk.any() else anatomy.mask(*ARTERIES)


def _refined(mask: Mask, coarse: Grid, fine: Grid) -> Mask:
    return resample(mask.astype(np.int16), fine.index_map(coarse), fine.shape_zyx) >= 0.5


def _parts(mask: Mask) -> Iterator[tuple[Region, Mask]]:
    """Each in a box that also holds its surroundings."""
    parts, margin = ndimage.label(mask, CORNERS)[0], int(SHELL_VOXELS[1]) + 1
    for part, tight in enumerate(filter(None, ndimage.find_objects(parts)), 1):
        z, y, x = (slice(max(axis.start - margin, 0), axis.stop + margin) for axis in tight)
        yield (z, y, x), parts[z, y, x] == part
