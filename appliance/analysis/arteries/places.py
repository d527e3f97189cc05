"""Finds where a clot lies in a named artery tree."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from appliance.analysis.arteries.naming import INTERLOBAR, NamedTree, Site
from appliance.analysis.cells import Indices, nearest_in
from appliance.domain.result import LEVELS, Level
from appliance.imaging.grid import Floats

#: A voxel this near the traced lumen lies in it.
IN_LUMEN_MM = 3
#: A clot reaches an artery if it has a 5 mm ball's worth of voxels there, or this share of a small clot's.
REACHING_VOXELS, REACHING_SHARE = 65, 0.25
#: An artery of this radius is of that level at least, even if clot hides the branches that it feeds.
LEVEL_BY_RADIUS_MM: tuple[tuple[float, Level], ...] = ((5.4, "lobar"), (3.4, "segmental"))
#: A wide artery's core is what lies this deep in it, as a share of its radius.
_CORE_SHARE = 0.7
#: A cell this far outside the ball around a core cell is still in the same artery.
_WALL_MM = 1.5
#: A cell that is further from every branch is a bulge in the wall.
_BRANCH_ORIGIN_MM = 8
#: A picture of a clot is centred on at least this many of its most proximal voxels.
_FOCUS_VOXELS = 400
#: By whether a point of the trunk's nodes lies to the left, and whether it lies in a main artery.
_AT_FORK = {
    (False, False): Site("right", "central", "trunk"),
    (True, False): Site("left", "central", "trunk"),
    (False, True): Site("right", "central", "right main"),
    (True, True): Site("left", "central", "left main"),
}


@dataclass(frozen=True, eq=False)
class Place:
    #: The most proximal artery that the clot reaches.
    site: Site
    #: Those of its voxels that lie in the tree, each with its node and its site.
    points_lps: Floats
    nodes: Indices
    sites: list[Site]
    #: The nodes that it lies in, from that artery on.
    reached: Indices
    #: A point of it on the axial slice that shows the most of its proximal end.
    focus_lps: Floats


class Locator:
    def __init__(self, arteries: NamedTree) -> None:
        self._arteries, self._tree = arteries, arteries.tree
        self._on_stem, self._named = np.zeros((2, len(self._tree.parent)), bool)
        self._on_stem[arteries.stems] = self._named[[*arteries.trunk, *arteries.sites]] = True
        self._branches = np.setdiff1d(np.fromiter(arteries.sites, np.intp), arteries.stems)

    def locate(self, points_lps: Floats) -> Place | None:
        """Where the clot with these voxels lies. None if most of it is outside the named arteries."""
        distance_mm, cells = self._tree.nearest(points_lps)
        inside = (distance_mm <= IN_LUMEN_MM) & self._named[self._tree.lumen_node[cells]]
        if 2 * inside.sum() < len(inside):
            return None
        points_lps, cells = points_lps[inside], cells[inside]
        nodes = self._nodes_of(cells)
        sites = self._sites_at(points_lps, nodes)
        # Counting from the heart outwards, a clot begins where enough of it has been passed.
        ranks = {site: _rank(site) for site in set(sites)}
        rank = np.array([ranks[site] for site in sites])
        enough = int(min(REACHING_VOXELS, REACHING_SHARE * len(rank)))
        first = np.sort(rank)[enough]
        site = next(site for site, _ in Counter(sites).most_common() if ranks[site] == first)
        radius_mm = self._tree.lumen_depth_mm[cells[rank >= first]].max()
        levels = [site.level, *(level for least_mm, level in LEVEL_BY_RADIUS_MM if radius_mm >= least_mm)]
        site = site._replace(level=min(levels, key=LEVELS.index))
        proximal = np.lexsort((self._tree.distance_mm[nodes], rank))[
            : max((rank <= first).sum(), _FOCUS_VOXELS)
        ]
        # A few voxels that spill from a branch into the stem must not count against the rest of the lung.
        spilt = self._on_stem[nodes] & (self._on_stem[nodes].sum() <= enough) & (site.level != "central")
        reached = np.unique(nodes[(rank >= first) & ~spilt])
        return Place(site, points_lps, nodes, sites, reached, _middle_of_fullest_slice(points_lps[proximal]))

    def _nodes_of(self, cells: Indices) -> Indices:
        """A wide artery's node also holds the start of its branches. Cells there go to the branch."""
        tree, (cells, of_voxel) = self._tree, np.unique(cells, return_inverse=True)
        nodes, points_lps = tree.lumen_node[cells], tree.lumen_lps[cells]
        if len(on_stem := np.flatnonzero(self._on_stem[nodes])) and len(self._branches):
            core, depths_mm = self._core
            distance_mm, nearest = core.query(points_lps[on_stem])
            outside = on_stem[distance_mm > depths_mm[nearest] + _WALL_MM]
            distance_mm, nearest = nearest_in(self._branch_points, points_lps[outside])
            moved = (distance_mm <= _BRANCH_ORIGIN_MM) | (
                points_lps[outside, 2] > self._roof_mm[nodes[outside]]
            )
            nodes[outside[moved]] = self._branches[nearest[moved]]
        return nodes[of_voxel]

    def _sites_at(self, points_lps: Floats, nodes: Indices) -> list[Site]:
        fork, named = self._arteries.fork, self._arteries.sites
        is_left, in_main = fork.left_mm(points_lps) > 0, fork.in_main_artery(points_lps, nodes)
        each = zip(nodes.tolist(), is_left.tolist(), in_main.tolist(), strict=True)
        return [named.get(node) or _AT_FORK[left, main] for node, left, main in each]

    @cached_property
    def _roof_mm(self) -> Floats:
        """For each node of an interlobar artery, the height of the main artery's upper wall at its end.

        The interlobar artery runs down from there, so whatever rises higher leads to the upper lobe.
        """
        tree, roof_mm = self._tree, np.full(len(self._tree.parent), np.inf)
        top_mm = np.inf
        for node in self._arteries.stems.tolist():
            site = self._arteries.sites[node]
            if site.level == "central":
                middle = np.where(tree.lumen_node == node, tree.lumen_depth_mm, 0).argmax()
                top_mm = tree.lumen_lps[middle, 2] + tree.lumen_depth_mm[middle]
            elif site.artery in INTERLOBAR.values():
                roof_mm[node] = top_mm
        return roof_mm

    @cached_property
    def _core(self) -> tuple[KDTree, Floats]:
        """The cells deep inside the stems and the fork, and how deep."""
        tree, deepest_mm = self._tree, np.zeros(len(self._tree.parent))
        np.maximum.at(deepest_mm, tree.lumen_node, tree.lumen_depth_mm)
        deep = tree.lumen_depth_mm >= _CORE_SHARE * deepest_mm[tree.lumen_node]
        core = deep & (self._on_stem[tree.lumen_node] | np.isin(tree.lumen_node, self._arteries.fork.nodes))
        return KDTree(tree.lumen_lps[core]), tree.lumen_depth_mm[core]

    @cached_property
    def _branch_points(self) -> KDTree:
        return KDTree(self._tree.point_lps[self._branches])


def _middle_of_fullest_slice(points_lps: Floats) -> Floats:
    _, slice_of, counts = np.unique(points_lps[:, 2], return_inverse=True, return_counts=True)
    shown = points_lps[slice_of == counts.argmax()]
    return np.asarray(shown[np.linalg.norm(shown - shown.mean(axis=0), axis=1).argmin()])


def _rank(site: Site) -> int:
    """Rises from the heart outwards. The trunk and an interlobar artery come first in their levels."""
    return 2 * LEVELS.index(site.level) - (site.artery in ("trunk", *INTERLOBAR.values()))
