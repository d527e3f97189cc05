"""Runs the scout or the detector over the tiles that it is to see, and keeps the voxels that it marks."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from appliance.analysis.anatomy.segmentation import REACH, Anatomy
from appliance.analysis.anatomy.structures import ARTERIES
from appliance.analysis.cells import Indices, rows_of
from appliance.analysis.emboli.candidates import Search
from appliance.analysis.masks import Mask, narrow, widen
from appliance.imaging.grid import Floats, Grid
from engines.inference import segment_sparse
from engines.runner import Runner

#: The least probability of clot that is worth a second look.
FAINTEST = 0.002
#: CT shows no artery in the outermost 6 mm of a lung, which is this many coarse voxels. Its thin recesses
#: would stretch the tiles by a quarter.
RIND = 2
#: To judge a point, the detector needs to see this far around it.
CONTEXT_MM = 16
_CONTEXT_STEP_MM = 4


@dataclass(frozen=True, eq=False)
class ProbabilityMaps:
    """The few voxels of `grid` that matter, on the host, each with its probability."""

    grid: Grid
    #: The probability from which a voxel counts as clot, or as artery.
    threshold: float
    #: Those with a probability of clot of FAINTEST or more, in the order of the volume.
    clot_zyx: Indices
    clot: NDArray[np.float32]
    #: Those that count as artery or as clot.
    artery_zyx: Indices
    artery: NDArray[np.float32]


def map_probabilities(
    runner: Runner, search: Search, stage: str = "detect", around_lps: Floats | None = None
) -> ProbabilityMaps:
    """Of the lungs, or only of what lies around these points."""
    grid = search.anatomy.territory_grid(runner.spec.spacing_mm)
    wanted = searched_part(search.anatomy, grid) if around_lps is None else surroundings(around_lps, grid)
    threshold, faintest = runner.spec.threshold, min(FAINTEST, runner.spec.threshold)
    floors = (faintest / 2, threshold / 10)[: len(runner.spec.outputs)]
    with search.stages.run(stage) as report:
        indices, probability = segment_sparse(
            runner,
            search.hu,
            grid.index_map(search.volume.grid),
            grid.shape_zyx,
            floors,
            wanted=wanted,
            on_progress=report,
        )
        # A model of format 1 has one output, clot, which is then all that is known of the arteries.
        clot, artery = probability[0], probability[-1]
        hinted, marked = clot >= faintest, np.maximum(clot, artery) >= threshold
        return ProbabilityMaps(
            grid,
            threshold,
            rows_of(indices.T, hinted),
            clot[hinted],
            rows_of(indices.T, marked),
            artery[marked],
        )


def lumen_of_both(first: ProbabilityMaps, second: ProbabilityMaps) -> tuple[Indices, NDArray[np.float32]]:
    """What either of two maps of one grid counts as artery or clot. The second's probabilities prevail."""
    voxels_zyx = np.hstack([second.artery_zyx.T, first.artery_zyx.T])
    _, once = np.unique(np.ravel_multi_index(tuple(voxels_zyx), first.grid.shape_zyx), return_index=True)
    return voxels_zyx.take(once, axis=1).T, np.concatenate([second.artery, first.artery])[once]


def searched_part(anatomy: Anatomy, grid: Grid) -> Mask:
    """The coarse voxels under `grid` that the tiles must cover: the territory, less the rind of the lungs."""
    inner = narrow(anatomy.territory, REACH + RIND) | widen(anatomy.mask(*ARTERIES), REACH)
    return inner[anatomy.grid.region_around(grid)]


def surroundings(points_lps: Floats, grid: Grid) -> Mask:
    """A coarse mask that spans `grid`, of the cubes around the points."""
    coarse = Grid.upright(*grid.bounds_lps(), _CONTEXT_STEP_MM)
    marked = np.zeros(coarse.shape_zyx, bool)
    marked[coarse.nearest_voxels(points_lps)] = True
    return np.asarray(ndimage.maximum_filter(marked, 2 * (CONTEXT_MM // _CONTEXT_STEP_MM) + 1))
