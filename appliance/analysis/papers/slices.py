"""The multi-axial paper's detector: a 2D U-Net over slices or slabs, along one axis or three."""

from appliance.analysis.emboli.candidates import Candidate, Detection, Search
from appliance.analysis.emboli.components import find_components
from appliance.imaging.grid import Grid
from engines.inference import segment_slices
from engines.model import Slicing
from engines.runner import Runner


def slicing_grid(scan: Grid, slicing: Slicing) -> Grid:
    """Upright over the whole scan: its own slices at the network's matrix, or else cubic voxels.

    The paper resamples to 512 slices, which would stretch a short scan's coronal and sagittal slabs.
    """
    low, high = scan.bounds_lps()
    width_mm, _, length_mm = high - low
    if slicing.cubic:
        slices = min(round(length_mm / width_mm * (slicing.matrix - 1)) + 1, slicing.matrix)
    else:
        slices = round(length_mm / scan.spacing_mm[0]) + 1
    return Grid.spanning(low, high, (slices, slicing.matrix, slicing.matrix))


def search_slices(runner: Runner, search: Search) -> Detection:
    """Section 2.4: a component's score is the probability at its innermost point."""
    assert runner.spec.slicing is not None
    whole = slicing_grid(search.volume.grid, runner.spec.slicing)
    grid = whole.crop(whole.region_around(search.anatomy.territory_grid(1)))
    index_map = grid.index_map(search.volume.grid)
    with search.stages.run("detect") as report:
        clot = segment_slices(runner, search.hu, index_map, grid.shape_zyx, report)
        probability = clot.probability[0]
        return Detection(
            [
                Candidate(grid, part.voxels_zyx, part.point_zyx, float(probability[tuple(part.point_zyx)]))
                for part in find_components(clot.mask[0], probability)
            ]
        )
