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
from appliance.analysis.arteries.fork import Fork
from appliance.analysis.arteries.lobes import SEGMENTS, lobe_odds, origin_odds
from appliance.analysis.arteries.tree import ArteryTree
from appliance.analysis.cells import Indices, nearest_in
from appliance.domain.result import Artery, Level, Side
from appliance.imaging.grid import Floats

#: A main artery ends where this share of its lung has branched off, and no further than this from the fork.
MAIN_ENDS_AT_SHARE, LONGEST_MAIN_MM = 0.12, 48
#: A lobar artery feeds over half of its lobe, and more than one segment could be. A lung has ten segments.
LOBAR_SHARE, LOBAR_SEGMENTS = 0.55, 1.4
#: A segmental artery feeds at least this much of an average segment.
SEGMENTAL_SEGMENTS = 0.5
#: A thinner artery is not lobar, however much lung lies near it because its neighbours were not traced.
THINNEST_LOBAR_MM = 2.5
#: A way into a lung that starts thinner than this is a leak or a bridge, and its fork is not the trunk's.
THINNEST_MAIN_MM = 4.5
#: The likeliest lobe is named from this probability, or if the artery itself lies so surely inside it.
SURE, DEEP_IN_LOBE = 0.7, 0.98
#: Lung that is further from every artery is credited to none.
_FURTHEST_MM = 50
#: The daughters of a wide artery share this many nodes before the tree shows them apart.
_NODES_PAST_A_FORK = 2
#: The lungs are sampled at every so many voxels of the anatomy.
_STRIDE = 3
_LUNGS: dict[Side, Structure] = {"right": Structure.RIGHT_LUNG, "left": Structure.LEFT_LUNG}
MAIN: dict[Side, Artery] = {"right": "right main", "left": "left main"}
INTERLOBAR: dict[Side, Artery] = {"right": "right interlobar", "left": "left interlobar"}


class Site(NamedTuple):
    side: Side
    level: Level
    artery: Artery | None


@dataclass(frozen=True, eq=False)
class NamedTree:
    tree: ArteryTree
    #: The nodes from the valve to the fork.
    trunk: Indices
    #: The nodes of both stems.
    stems: Indices
    #: The site of each other node that leads to a lung.
    sites: dict[int, Site]
    #: For each node, the segments of lung that lie nearest to it. They come to 20.
    segments: Floats
    fork: Fork

    def past_branches(self, nodes: Indices) -> Indices:
        """Moves nodes of a stem on, past the branches that arise before them but part from them only here."""
        onward = np.arange(len(self.tree.parent))
        follows = self.tree.parent[self.stems[1:]] == self.stems[:-1]
        onward[self.stems[:-1][follows]] = self.stems[1:][follows]
        for _ in range(_NODES_PAST_A_FORK):
            nodes = onward[nodes]
        return nodes

    def segment_of(self, node: int) -> int:
        """The node at which the segmental artery that feeds a subsegmental one begins."""
        while (above := self.sites.get(int(self.tree.parent[node]))) and "segmental" in above.level:
            node = int(self.tree.parent[node])
        return node


@dataclass(frozen=True, eq=False)
class _Lung:
    side: Side
    #: Points spread evenly through it, each with the node that feeds it.
    points_lps: Floats
    nodes: Indices
    #: From the root to the lung's base.
    path: Indices


def name_arteries(tree: ArteryTree, anatomy: Anatomy) -> NamedTree | None:
    """None unless the tree forks into two main arteries and reaches both lungs."""
    nodes = KDTree(tree.point_lps)
    right, left = (_follow_into_lung(tree, nodes, anatomy, side) for side in _LUNGS)
    if right is None or left is None:
        return None
    trunk = np.intersect1d(right.path, left.path)
    stems = [lung.path[len(trunk) :] for lung in (right, left)]
    if not all(len(stem) and np.median(tree.radius_mm[stem[:4]]) >= THINNEST_MAIN_MM for stem in stems):
        return None
    sites: dict[int, Site] = {}
    segments = np.zeros(len(tree.parent))
    for lung, stem in zip((right, left), stems, strict=True):
        named, fed = _name_lung(tree, lung, stem, trunk)
        sites |= named
        segments += fed
    return NamedTree(tree, trunk, np.concatenate(stems), sites, segments, Fork.between(tree, trunk, *stems))


def _follow_into_lung(tree: ArteryTree, nodes: KDTree, anatomy: Anatomy, side: Side) -> _Lung | None:
    sampled = anatomy.labels[::_STRIDE, ::_STRIDE, ::_STRIDE]
    points_lps = anatomy.grid.to_lps(_STRIDE * np.argwhere(sampled == _LUNGS[side]))
    distance_mm, nearest = nearest_in(nodes, points_lps, _FURTHEST_MM)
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


def _name_lung(
    tree: ArteryTree, lung: _Lung, stem: Indices, trunk: Indices
) -> tuple[dict[int, Site], Floats]:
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

    main = _main_artery(tree, stem, share[stem], trunk[-1])
    sites: dict[int, Site] = {}
    likeliest = odds.argmax(axis=1)
    lies_in_it = lobe_odds(tree.point_lps, hilum_lps, side)[np.arange(len(odds)), likeliest]
    sure = (odds.max(axis=1) >= SURE) | (lies_in_it >= DEEP_IN_LOBE)
    for node in np.flatnonzero(tree.most_before(np.isin(np.arange(len(fed)), stem))).tolist():
        above = sites.get(int(tree.parent[node]))
        lobe = lobes[likeliest[node]]
        level = _level(fed[node], SEGMENTS[side][lobe], tree.radius_mm[node], above)
        if branch[node] >= 0:
            sites[node] = Site(side, level, lobe if sure[node] else None)
        elif node in main:
            sites[node] = Site(side, "central", MAIN[side])
        elif fed_above_lower_lobe[node] >= 1 and level == "lobar":
            sites[node] = Site(side, level, INTERLOBAR[side])
        else:
            sites[node] = Site(side, level, lobe if lobe == lobes[-1] else None)
    return sites, segments


def _main_artery(tree: ArteryTree, stem: Indices, shares: Floats, fork: int) -> set[int]:
    """The stem's first nodes, given the share of the lung that each node of the stem feeds."""
    undivided = int((shares >= (1 - MAIN_ENDS_AT_SHARE) * shares[0]).sum())
    nodes = stem[: max(undivided - _NODES_PAST_A_FORK, 1)]
    near = np.linalg.norm(tree.point_lps[nodes] - tree.point_lps[fork], axis=1) <= LONGEST_MAIN_MM
    return set(nodes[near].tolist())


def _branches(tree: ArteryTree, path: Indices) -> Indices:
    """For each node, the first node of the branch by which it leaves the path; -1 for those on the path."""
    on_path = np.isin(np.arange(len(tree.parent)), path)
    first = ~on_path & on_path[tree.parent]
    return tree.most_before(np.where(first, np.arange(len(first)), -1)).astype(np.intp)


def _lobes_of_nodes(tree: ArteryTree, lung: _Lung, branch: Indices, hilum_lps: Floats) -> Floats:
    """Each node's probability of each lobe, from where its branch arises and what it and the branch feed."""
    votes = 0.1 * lobe_odds(tree.point_lps, hilum_lps, lung.side)
    np.add.at(votes, lung.nodes, lobe_odds(lung.points_lps, hilum_lps, lung.side))
    origin_lps = tree.point_lps[np.where(branch < 0, np.arange(len(branch)), tree.parent[branch])]
    votes = tree.sum_beyond(votes) * origin_odds(origin_lps, hilum_lps, lung.side)
    own = votes / votes.sum(axis=1, keepdims=True)
    return np.asarray(np.where(branch[:, None] < 0, own, 0.4 * own + 0.6 * own[branch]))


def _level(segments: float, in_lobe: int, radius_mm: float, above: Site | None) -> Level:
    may_be_lobar = radius_mm >= THINNEST_LOBAR_MM and (above is None or above.level in ("central", "lobar"))
    if segments >= max(LOBAR_SEGMENTS, LOBAR_SHARE * in_lobe) and may_be_lobar:
        return "lobar"
    return "segmental" if segments >= SEGMENTAL_SEGMENTS else "subsegmental"
