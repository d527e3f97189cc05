"""The multi-axial paper's detector: a 2D U-Net over slices or slabs, along one axis or three."""

from collections.abc import Iterator

from appliance.analysis.emboli.candidates import Candidate, Search
from appliance.analysis.emboli.components import find_components
from appliance.imaging.grid import Grid
from engines.inference import segment_slices
from engines.model import Slicing
from engines.runner import Runner


def slicing_grid(scan: Grid, slicing: Slicing) -> Grid:
    """Upright over the whole scan: its own slices at the network's matrix, or a cube of that side."""
    low, high = scan.bounds_lps()
    slices = slicing.matrix if slicing.cubic else round((high - low)[2] / scan.spacing_mm[0]) + 1
    return Grid.spanning(low, high, (slices, slicing.matrix, slicing.matrix))


def search_slices(runner: Runner, search: Search) -> Iterator[Candidate]:
    """Section 2.4: a component's score is the probability at its innermost point."""
    assert runner.spec.slicing is not None
    whole = slicing_grid(search.volume.grid, runner.spec.slicing)
    grid = whole.crop(whole.region_around(search.anatomy.territory_grid(1)))
    index_map = grid.index_map(search.volume.grid)
    clot = segment_slices(runner, search.hu, index_map, grid.shape_zyx, search.on_progress)
    for component in find_components(clot.mask[0], clot.probability[0]):
        score = float(clot.probability[0][tuple(component.point_zyx)])
        yield Candidate(grid, component.voxels_zyx, component.point_zyx, score)
