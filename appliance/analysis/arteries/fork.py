"""Tells the trunk from the two main arteries where they meet.

The tree parts the main arteries only once its wave has reached the ridge between them. So the trunk's last
nodes spread into both, and their points have to be placed one by one.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from appliance.analysis.arteries.tree import ArteryTree
from appliance.analysis.cells import Indices, nearest_in
from appliance.imaging.grid import Floats

#: So many of the trunk's last nodes belong to the fork, and so many of those may spread beyond the trunk.
_FORK_NODES, _IN_MAIN_NODES = 6, 4
#: The trunk widens at its end, to this many times its radius.
_FLARE = 1.15


@dataclass(frozen=True, eq=False)
class Fork:
    #: The ridge between the main arteries, on which a saddle embolus rides.
    ridge_lps: Floats
    #: The direction from the right main artery to the left one.
    leftward: Floats
    #: Points along the trunk's last stretch, which ends one radius short of the ridge.
    axis_lps: Floats
    trunk_radius_mm: float
    #: The trunk's last nodes.
    nodes: Indices

    @classmethod
    def between(cls, tree: ArteryTree, trunk: Indices, right: Indices, left: Indices) -> Self:
        """`right` and `left` are the paths that go on from the trunk's last node."""
        right_lps, left_lps = (tree.lumen_lps[tree.lumen_node == path[0]] for path in (right, left))
        gap_mm, nearest = nearest_in(KDTree(right_lps), left_lps)
        facing = gap_mm <= gap_mm.min() + 2
        ridge_lps = (left_lps[facing] + right_lps[nearest[facing]]).mean(axis=0) / 2
        leftward = tree.point_lps[left[:3]].mean(axis=0) - tree.point_lps[right[:3]].mean(axis=0)

        nodes = trunk[-_FORK_NODES:]
        radius_mm = float(np.median(tree.radius_mm[trunk]))
        along = tree.point_lps[nodes[0]] - ridge_lps
        end_lps = ridge_lps + along * radius_mm / max(float(np.linalg.norm(along)), radius_mm)
        axis_lps = np.linspace(tree.point_lps[nodes[0]], end_lps, 10)
        return cls(ridge_lps, leftward / np.linalg.norm(leftward), axis_lps, radius_mm, nodes)

    def left_mm(self, points_lps: Floats) -> Floats:
        """How far each point lies to the left of the ridge."""
        return np.asarray((points_lps - self.ridge_lps) @ self.leftward)

    def in_main_artery(self, points_lps: Floats, nodes: Indices) -> NDArray[np.bool_]:
        """For points of the trunk's nodes, whether each lies beyond the trunk."""
        off_axis_mm = np.linalg.norm(points_lps[:, None] - self.axis_lps, axis=2).min(axis=1)
        return np.isin(nodes, self.nodes[-_IN_MAIN_NODES:]) & (off_axis_mm > _FLARE * self.trunk_radius_mm)
