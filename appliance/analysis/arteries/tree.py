"""The artery tree, and what can be asked of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from appliance.analysis.cells import Indices, nearest_in
from appliance.imaging.grid import Floats, Grid
from engines.arrays import Array


@dataclass(frozen=True, eq=False)
class ArteryTree:
    """Nodes about 4 mm apart along the centrelines. Node 0 is the start of the trunk.

    Each node stands for one cross-section of an artery, clot included, and comes after its parent.
    """

    point_lps: Floats
    #: That of a circle with the cross-section's area. It reads high at a fork, where two arteries are one.
    radius_mm: Floats
    #: The next node towards the trunk; -1 for the root.
    parent: Indices
    #: The length of the path from the root.
    distance_mm: Floats
    #: Points about 2 mm apart that fill the arteries, each with the node that it belongs to.
    lumen_lps: Floats
    lumen_node: Indices
    #: How far each lies from the wall, and the least such depth on the widest way to it from the trunk.
    lumen_depth_mm: Floats
    lumen_supply_mm: Floats
    #: The voxels of `grid` that the arteries fill, each with its node.
    grid: Grid
    voxels_zyx: Indices
    voxel_node: Indices

    def nearest(self, points_lps: Floats) -> tuple[Floats, Indices]:
        """For each point, how far it is from the lumen, in mm, and the index of the nearest lumen point."""
        return nearest_in(self._lumen, points_lps)

    def sum_beyond(self, values: Array) -> Floats:
        """For each node, the sum of the nodes' values over itself and all that it feeds."""
        # Each round doubles how far a value has been handed up. What passes the root lands on a spare node.
        spare = len(self.parent)
        above = np.append(np.where(self.parent < 0, spare, self.parent), spare)
        sums = np.concatenate([values, np.zeros_like(values[:1])], dtype=float)
        while above.min() < spare:
            np.add.at(sums, above, sums.copy())
            above = above[above]
        return sums[:spare]

    def most_before(self, values: Array) -> Array:
        """For each node, the greatest of the nodes' values over itself and all that feed it."""
        above = np.maximum(self.parent, 0)
        for _ in range(len(above).bit_length()):
            values, above = np.maximum(values, values[above]), above[above]
        return values

    @cached_property
    def _lumen(self) -> KDTree:
        return KDTree(self.lumen_lps, balanced_tree=False)
