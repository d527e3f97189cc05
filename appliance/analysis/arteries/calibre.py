"""How wide the arteries are at each cell, and how wide the way there from the trunk is."""

import numpy as np

from appliance.analysis.cells import Cells, Indices
from appliance.imaging.grid import Floats
from engines.arrays import Array, array_module, to_host
from engines.kernels.graphs import shortest_paths, widest_paths

#: The depth of a cell at the wall, which is all that a thin artery has.
WALL_DEPTH_MM = 1.5
#: Of its 26 neighbours, a cell that lies clear of the wall has this many or more.
_SURROUNDED = 24


def depth_mm(cells: Cells, pairs: Array, lengths_mm: Array) -> Floats:
    """Each cell's distance from the wall, along these pairs of cells."""
    xp, count = array_module(pairs), len(cells.counts)
    if not cells.neighbours.size:
        return np.full(count, WALL_DEPTH_MM)
    inner = to_host(xp.bincount(cells.neighbours.ravel(), minlength=count)) >= _SURROUNDED
    # Most pairs lie along the wall, and lead to nothing deeper.
    inward = xp.flatnonzero(xp.asarray(inner).take(pairs).any(axis=0))
    edges = pairs.take(inward, axis=1), lengths_mm.take(inward)
    return WALL_DEPTH_MM + shortest_paths(count, *edges, np.flatnonzero(~inner))


def supply_mm(pairs: Array, depths_mm: Floats, trunk: Indices) -> Floats:
    """For each cell, the radius of the largest ball that can roll to it from the trunk."""
    return widest_paths(pairs, depths_mm, int(trunk[depths_mm[trunk].argmax()]))
