"""How wide the arteries are at each cell, and how wide the way there from the trunk is."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, dijkstra, minimum_spanning_tree

from appliance.analysis.cells import Indices
from appliance.imaging.grid import Floats

#: The depth of a cell at the wall, which is all that a thin artery has.
WALL_DEPTH_MM = 1.5
#: Of its 26 neighbours, a cell that lies clear of the wall has this many or more.
_SURROUNDED = 24


def depth_mm(graph: "csr_array[np.float64]", neighbours: Indices) -> Floats:
    """Each cell's distance from the wall. `graph` holds the distances between neighbours."""
    at_wall = np.bincount(neighbours.ravel(), minlength=graph.shape[0]) < _SURROUNDED
    return np.asarray(WALL_DEPTH_MM + dijkstra(graph, False, np.flatnonzero(at_wall), min_only=True))


def supply_mm(pairs: Indices, depths_mm: Floats, trunk: Indices) -> Floats:
    """For each cell, the radius of the largest ball that can roll to it from the trunk."""
    source = int(trunk[depths_mm[trunk].argmax()])
    # The widest ways between cells are those of the spanning tree that keeps the widest edges.
    narrowness = csr_array((1 / depths_mm[pairs].min(axis=0), tuple(pairs)), shape=(len(depths_mm),) * 2)
    _, previous = breadth_first_order(minimum_spanning_tree(narrowness), source, directed=False)
    previous = np.where(previous < 0, np.arange(len(previous)), previous)
    supply = depths_mm
    for _ in range(len(previous).bit_length()):
        supply, previous = np.minimum(supply, supply[previous]), previous[previous]
    return supply
