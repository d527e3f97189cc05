"""The multi-axial paper's networks, read with the help of the artery tree.

The paper merges its passes by their maximum, and scores a finding by one voxel. Both suit a network that
has seen many real emboli. One that learnt from synthetic clots answers real ones faintly, and the maximum
then adds up the false alarms of three passes. Here the passes vote, and faint answers count in an artery.
"""

from collections.abc import Callable
from functools import partial
from math import exp

import numpy as np
from numpy.typing import NDArray

from appliance.analysis.arteries.tree import ArteryTree
from appliance.analysis.cells import Indices, take_voxels
from appliance.analysis.emboli.candidates import Candidate, Detection, Search
from appliance.analysis.emboli.components import Component, join_voxels
from appliance.analysis.emboli.scoring import bolus_penalty, tree_penalty
from appliance.analysis.papers.arteries import find_arteries
from appliance.imaging.grid import Grid
from engines.arrays import Array
from engines.inference import segment_slices
from engines.model import NetworkSpec
from engines.runner import Runner

#: The least mean probability of a voxel that belongs to a candidate.
FAINTEST = 0.1
#: By its distance from the tree's lumen points, which are about 2 mm apart, a voxel lies in an artery, or
#: beside one, or else is not looked at.
IN_ARTERY_MM, BESIDE_ARTERY_MM = 2, 6
#: A candidate whose probabilities add up to this much clot, all of it in an artery, scores one half.
HALF_SCORE_ML = 0.005
#: More than this is no surer a sign, and must not outweigh what speaks against a large mass.
AMPLE_ML = 0.5
#: For the rounding of a grid's spacing and its ends.
_SPARE_PIXELS = 4


def search_slices_along_arteries(runner: Runner, artery_runner: Runner, search: Search) -> Detection:
    tree, grid = find_arteries(artery_runner, search).tree, chest_grid(search, runner.spec)
    with search.stages.run("detect") as report:
        mean = _mean_of_passes(runner, search, grid, report)
        voxels_zyx, probabilities = take_voxels(mean >= FAINTEST, mean)
        return Detection(find_candidates(voxels_zyx, probabilities, grid, tree, search.lumen_hu), tree)


def find_candidates(
    voxels_zyx: Indices,
    probabilities: NDArray[np.float32],
    grid: Grid,
    tree: ArteryTree | None,
    trunk_hu: float,
) -> list[Candidate]:
    if tree:
        near = tree.nearest(grid.to_lps(voxels_zyx))[0] < BESIDE_ARTERY_MM
        voxels_zyx, probabilities = voxels_zyx[near], probabilities[near]
    return [
        Candidate(grid, part.voxels_zyx, part.point_zyx, _score(part, grid, tree, trunk_hu))
        for part in join_voxels(voxels_zyx, probabilities)
    ]


def _score(part: Component, grid: Grid, tree: ArteryTree | None, trunk_hu: float) -> float:
    """A lymph node that only borders on an artery loses most of its weight, and so does a wide mass."""
    clot_ml = min(float(part.probabilities.sum()) * grid.voxel_ml, AMPLE_ML) * exp(-bolus_penalty(trunk_hu))
    if tree:
        voxels_lps = grid.to_lps(part.voxels_zyx)
        share_in_artery = float(np.mean(tree.nearest(voxels_lps)[0] <= IN_ARTERY_MM))
        clot_ml *= share_in_artery**3 * exp(-tree_penalty(tree, voxels_lps))
    return clot_ml / (clot_ml + HALF_SCORE_ML)


def chest_grid(search: Search, spec: NetworkSpec) -> Grid:
    """Around the lungs, with the pixels that the network learnt on, unless the chest needs larger ones."""
    assert spec.slicing is not None
    scan, chest = search.volume.grid, search.anatomy.territory_grid(1)
    pixel_mm = max(spec.spacing_mm, max(chest.shape_zyx) / (spec.slicing.matrix - _SPARE_PIXELS))
    steps_mm = (pixel_mm if spec.slicing.cubic else scan.spacing_mm[0], pixel_mm, pixel_mm)
    low, high = scan.bounds_lps()
    z, y, x = (round(extent / step) + 1 for extent, step in zip((high - low)[::-1], steps_mm, strict=True))
    whole = Grid.spanning(low, high, (z, y, x))
    return whole.crop(whole.region_around(chest))


def _mean_of_passes(runner: Runner, search: Search, grid: Grid, report: Callable[[int, int], None]) -> Array:
    assert runner.spec.slicing is not None
    axes, index_map = runner.spec.slicing.axes, grid.index_map(search.volume.grid)

    def report_pass(earlier: int, done: int, total: int) -> None:
        report(earlier * total + done, len(axes) * total)

    passes = (
        segment_slices(runner, search.hu, index_map, grid.shape_zyx, partial(report_pass, earlier), [axis])
        for earlier, axis in enumerate(axes)
    )
    mean: Array = next(passes).probability[0]
    for another in passes:
        mean += another.probability[0]
    mean /= len(axes)
    return mean
