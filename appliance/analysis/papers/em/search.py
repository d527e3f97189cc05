"""The EM detector, from the scan to its candidates. It runs on the host, whatever the back end."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import ndimage

from appliance.analysis.anatomy.segmentation import Anatomy
from appliance.analysis.anatomy.structures import ARTERIES, Structure
from appliance.analysis.emboli.candidates import Candidate, Detection, Search
from appliance.analysis.emboli.components import CORNERS, innermost
from appliance.analysis.papers.em.prescreening import find_defects, find_plugs
from appliance.analysis.papers.em.rules import SHELL_VOXELS, measure
from appliance.analysis.papers.em.vessels import Mask, track_tree, vessel_thresholds_hu
from appliance.imaging.grid import Grid
from engines.arrays import Region
from engines.kernels.resample import resample

SPACING_MM = 1
SMOOTHING_VOXELS = 0.6


def search_by_em(search: Search) -> Detection:
    with search.stages.run("detect") as report:
        return Detection(list(_candidates(search, report)))


def _candidates(search: Search, report: Callable[[int, int], None]) -> Iterator[Candidate]:
    anatomy, volume = search.anatomy, search.volume
    grid = anatomy.territory_grid(SPACING_MM)
    hu = resample(volume.hu, grid.index_map(volume.grid), grid.shape_zyx)
    hu = ndimage.gaussian_filter(hu, SMOOTHING_VOXELS)
    searched, seeds = (_refined(mask, anatomy.grid, grid) for mask in _searched_and_seeds(anatomy))
    thresholds_hu = vessel_thresholds_hu(hu, searched, search.lumen_hu)
    tree = track_tree(searched & (hu >= thresholds_hu[:, None, None]), seeds)
    report(1, 2)
    taken = np.zeros_like(tree)
    for suspects in (find_plugs(hu, tree, searched), find_defects(hu, tree, searched, thresholds_hu)):
        for box, inside in _parts(suspects):
            if not tree[box].any() or taken[box][inside].any():
                continue
            features = measure(inside, hu[box], search.lumen_hu, grid.voxel_ml)
            if features.pass_rules():
                taken[box] |= inside
                corner = [axis.start for axis in box]
                yield Candidate(
                    grid, np.argwhere(inside) + corner, innermost(inside) + corner, features.score
                )


def _searched_and_seeds(anatomy: Anatomy) -> tuple[Mask, Mask]:
    """The anatomy keeps the tree out of the heart and the chest wall, and places the operator's seed."""
    trunk = anatomy.mask(Structure.TRUNK)
    searched = anatomy.territory & ~anatomy.mask(Structure.AORTA, Structure.RIGHT_HEART)
    return searched, trunk if trunk.any() else anatomy.mask(*ARTERIES)


def _refined(mask: Mask, coarse: Grid, fine: Grid) -> Mask:
    return resample(mask.astype(np.int16), fine.index_map(coarse), fine.shape_zyx) >= 0.5


def _parts(mask: Mask) -> Iterator[tuple[Region, Mask]]:
    """Each in a box that also holds its surroundings."""
    parts, margin = ndimage.label(mask, CORNERS)[0], int(SHELL_VOXELS[1]) + 1
    for part, tight in enumerate(ndimage.find_objects(parts), 1):
        z, y, x = (slice(max(axis.start - margin, 0), axis.stop + margin) for axis in tight)
        yield (z, y, x), parts[z, y, x] == part
