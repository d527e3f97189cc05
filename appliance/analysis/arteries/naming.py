"""Names the arteries of a tree by the lung that each one feeds.

Every part of a lung is credited to the node nearest to it. So an artery's rank does not depend on its
calibre, on how it happens to fork, or on how many of its twigs were traced. Each lung's stem is the path from
the trunk to its base: the main, the interlobar and the lower lobe artery. All other arteries branch off it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from appliance.analysis.anatomy.segmentation import Anatomy
from appliance.analysis.anatomy.structures import Structure
from appliance.analysis.arteries.lobes import SEGMENTS, lobe_odds
from appliance.analysis.arteries.tree import ArteryTree
from appliance.analysis.cells import Indices
from appliance.domain.result import Artery, Level, Side
from appliance.imaging.grid import Floats

#: A main artery ends where this share of its lung has branched off, and is no longer than this.
MAIN_ENDS_AT_SHARE, LONGEST_MAIN_MM = 0.12, 65
#: The least that an artery of each level feeds, in segments. A lung has ten, and the middle lobe two.
LOBAR_SEGMENTS, SEGMENTAL_SEGMENTS = 1.6, 0.5
#: A thinner artery is not lobar, however much lung lies near it because its neighbours were not traced.
THINNEST_LOBAR_MM = 2.5
#: A lobe is named from this probability.
SURE = 0.7
#: Lung that is further from every artery is credited to none.
_FURTHEST_MM = 50
#: The lungs are sampled at every so many voxels of the anatomy.
_STRIDE = 3
_LUNGS: dict[Side, Structure] = {"right": Structure.RIGHT_LUNG, "left": Structure.LEFT_LUNG}
_MAIN: dict[Side, Artery] = {"right": "right main", "left": "left main"}
_INTERLOBAR: dict[Side, Artery] = {"right": "right interlobar", "left": "left interlobar"}


class Site(NamedTuple):
    side: Side
    level: Level
    artery: Artery | None


@dataclass(frozen=True, eq=False)
class NamedTree:
    tree: ArteryTree
    #: The nodes from the valve to the fork.
    trunk: Indices
    #: The site of each other node that leads to a lung.
    sites: dict[int, Site]
    #: For each node, the segments of lung that lie nearest to it. They come to 20.
    segments: Floats
    #: The direction from the right main artery to the left one.
    leftward: Floats

    def sites_at(self, points_lps: Floats, nodes: Indices) -> list[Site | None]:
        """The site of each point, given the node that it lies in."""
        sites = [self.sites.get(node) for node in nodes.tolist()]
        # The trunk's last cross-sections spread sideways into both main arteries before they part.
        trunk_radius_mm = np.median(self.tree.radius_mm[self.trunk])
        left_mm = (points_lps - self.tree.point_lps[nodes]) @ self.leftward
        for index in np.flatnonzero(np.isin(nodes, self.trunk)):
            side: Side = "left" if left_mm[index] > 0 else "right"
            beyond = abs(left_mm[index]) > 1.1 * trunk_radius_mm
            sites[index] = Site(side, "central", _MAIN[side] if beyond else "trunk")
        return sites


@dataclass(frozen=True, eq=False)
class _Lung:
    side: Side
    #: Points spread evenly through it, each with the node that feeds it.
    points_lps: Floats
    nodes: Indices
    #: From the root to the lung's base.
    path: Indices


def name_arteries(tree: ArteryTree, anatomy: Anatomy) -> NamedTree | None:
    """None unless the tree forks and reaches both lungs."""
    nodes = KDTree(tree.point_lps)
    right, left = (_follow_into_lung(tree, nodes, anatomy, side) for side in _LUNGS)
    if right is None or left is None:
        return None
    trunk = np.intersect1d(right.path, left.path)
    stems = [lung.path[len(trunk) :] for lung in (right, left)]
    if not all(map(len, stems)):
        return None
    sites: dict[int, Site] = {}
    segments = np.zeros(len(tree.parent))
    for lung, stem in zip((right, left), stems, strict=True):
        named, fed = _name_lung(tree, lung, stem, trunk)
        sites |= named
        segments += fed
    leftward = tree.point_lps[stems[1][:3]].mean(axis=0) - tree.point_lps[stems[0][:3]].mean(axis=0)
    return NamedTree(tree, trunk, sites, segments, leftward / np.linalg.norm(leftward))


def _follow_into_lung(tree: ArteryTree, nodes: KDTree, anatomy: Anatomy, side: Side) -> _Lung | None:
    sampled = anatomy.labels[::_STRIDE, ::_STRIDE, ::_STRIDE]
    points_lps = anatomy.grid.to_lps(_STRIDE * np.argwhere(sampled == _LUNGS[side]))
    distance_mm, nearest = map(np.asarray, nodes.query(points_lps, distance_upper_bound=_FURTHEST_MM))
    near = np.isfinite(distance_mm)
    if 2 * near.sum() <= len(near):
        return None
    points_lps, nearest = points_lps[near], nearest[near]
    basal = points_lps @ (0, 1, -1)
    fed = tree.sum_beyond(np.bincount(nearest, basal >= np.quantile(basal, 0.6), len(tree.parent)))
    path = [0]
    while len(children := np.flatnonzero(tree.parent == path[-1])):
        path.append(int(children[fed[children].argmax()]))
    return _Lung(side, points_lps, nearest, np.array(path))


def _name_lung(tree: ArteryTree, lung: _Lung, stem: Indices, trunk: Indices) -> tuple[dict[int, Site], Floats]:
    """The sites of one lung's nodes, and the segments of it that lie nearest to each node of the tree."""
    side, lobes = lung.side, list(SEGMENTS[lung.side])
    share = tree.sum_beyond(np.bincount(lung.nodes, minlength=len(tree.parent))) / len(lung.nodes)
    branch = _branches(tree, lung.path)
    hilum_lps = np.average(tree.point_lps[stem], axis=0, weights=1e-9 - np.diff(share[stem], append=0))
    odds = _lobes_of_nodes(tree, lung, branch, hilum_lps)
    # Lobes differ in size from one patient to the next, but not in their count of segments.
    of_points = odds[lung.nodes] ** 2 / np.square(odds[lung.nodes]).sum(axis=1, keepdims=True)
    by_lobe = of_points / of_points.sum(axis=0) * list(SEGMENTS[side].values())
    segments = np.bincount(lung.nodes, by_lobe.sum(axis=1), len(tree.parent))
    fed = tree.sum_beyond(segments)
    fed_above_lower_lobe = tree.sum_beyond(np.bincount(lung.nodes, by_lobe[:, :-1].sum(axis=1), len(fed)))

    sites = {}
    for node in np.flatnonzero(tree.most_before(np.isin(np.arange(len(fed)), stem))).tolist():
        above = sites.get(int(tree.parent[node]))
        lobe = lobes[odds[node].argmax()] if odds[node].max() >= SURE else None
        level = _level(fed[node], tree.radius_mm[node], above)
        if branch[node] >= 0:
            sites[node] = Site(side, level, lobe)
            continue
        length_mm = tree.distance_mm[node] - tree.distance_mm[trunk[-1]]
        if share[node] >= (1 - MAIN_ENDS_AT_SHARE) * share[stem[0]] and length_mm <= LONGEST_MAIN_MM:
            sites[node] = Site(side, "central", _MAIN[side])
        elif fed_above_lower_lobe[node] >= 1 and level == "lobar":
            sites[node] = Site(side, level, _INTERLOBAR[side])
        else:
            sites[node] = Site(side, level, lobes[-1] if odds[node, -1] >= 0.5 else None)
    return sites, segments


def _branches(tree: ArteryTree, path: Indices) -> Indices:
    """For each node, the first node of the branch by which it leaves the path; -1 for those on the path."""
    on_path = np.isin(np.arange(len(tree.parent)), path)
    first = ~on_path & on_path[tree.parent]
    return tree.most_before(np.where(first, np.arange(len(first)), -1)).astype(np.intp)


def _lobes_of_nodes(tree: ArteryTree, lung: _Lung, branch: Indices, hilum_lps: Floats) -> Floats:
    """Each node's probability of each lobe, from the lung that it feeds and that its whole branch feeds."""
    votes = 0.1 * lobe_odds(tree.point_lps, hilum_lps, lung.side)
    np.add.at(votes, lung.nodes, lobe_odds(lung.points_lps, hilum_lps, lung.side))
    votes = tree.sum_beyond(votes)
    own = votes / votes.sum(axis=1, keepdims=True)
    return np.asarray(np.where(branch[:, None] < 0, own, 0.4 * own + 0.6 * own[branch]))


def _level(segments: float, radius_mm: float, above: Site | None) -> Level:
    may_be_lobar = radius_mm >= THINNEST_LOBAR_MM and (above is None or above.level in ("central", "lobar"))
    if segments >= LOBAR_SEGMENTS and may_be_lobar:
        return "lobar"
    return "segmental" if segments >= SEGMENTAL_SEGMENTS else "subsegmental"
