"""What the clots of a scan come to together: whether they form a saddle, and how much they obstruct.

Qanadli's index (AJR 2001;176:1415) gives each of the 20 segmental arteries 1 if a clot narrows it or an
artery that feeds it, and 2 if a clot occludes either. A lone subsegmental clot counts as a narrowed segment.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from appliance.analysis.arteries.naming import MAIN, NamedTree
from appliance.analysis.arteries.places import Place
from appliance.analysis.arteries.tree import ArteryTree
from appliance.analysis.quality.contrast import BLOOD_HU
from appliance.imaging.volume import Volume

#: The thin middle of a saddle may be missed over this gap.
SADDLE_GAP_MM = 20
#: A saddle has at least this many voxels in each main artery.
SADDLE_VOXELS = 10
#: A voxel holds contrast from this far on the way from blood to the trunk's attenuation. A rim is blurred.
_OPEN_FROM = 0.3
#: Clot fills at least this share of an artery that it occludes. A thin artery is dark without any.
_PLUG_SHARE = 0.3
#: An artery is cut off if less than this share of it holds contrast, leaving out what is blurred with lung.
_DARK_SHARE, _WALL_HU = 0.1, -100
_NARROWED, _OCCLUDED, _HIGHEST_INDEX = 1, 2, 40


def is_saddle(arteries: NamedTree, clots: Sequence[Place]) -> bool:
    """Whether clot runs from one main artery into the other, in one piece or in several that nearly meet."""
    sites = [site for clot in clots for site in clot.sites]
    names = np.array([site.artery if site.level == "central" else "" for site in sites])
    left_mm = arteries.fork.left_mm(np.concatenate([clot.points_lps for clot in clots]))
    order = np.flatnonzero(names)[np.argsort(left_mm[names != ""])]
    runs = np.split(names[order], np.flatnonzero(np.diff(left_mm[order]) > SADDLE_GAP_MM) + 1)
    return any(all((run == main).sum() >= SADDLE_VOXELS for main in MAIN.values()) for run in runs)


def obstruction_percent(arteries: NamedTree, clots: Sequence[Place], volume: Volume, lumen_hu: float) -> int:
    """An estimate of Qanadli's index, as a share of its highest value."""
    tree = arteries.tree
    degree = np.zeros(len(tree.parent))
    lone_segments = set()
    for clot in clots:
        if clot.site.level == "subsegmental":
            lone_segments.add(arteries.segment_of(int(clot.nodes.min())))
        else:
            degree[arteries.past_branches(clot.reached)] = _NARROWED
    # Clot at the fork counts against both lungs only if it is a saddle, and otherwise against its own side.
    central = {clot.site.side for clot in clots if clot.site.level == "central"}
    main = [n for n, site in arteries.sites.items() if site.level == "central" and site.side in central]
    occluded = _cut_off(tree, clots, volume, lumen_hu)
    degree[main] = _NARROWED
    if not is_saddle(arteries, clots):
        degree[arteries.fork.nodes] = 0
    degree = tree.most_before(degree)
    degree[tree.most_before(occluded) & (degree > 0)] = _OCCLUDED
    index = degree @ arteries.segments + sum(degree[node] == 0 for node in lone_segments)
    return round(100 * float(np.clip(index, _NARROWED, _HIGHEST_INDEX)) / _HIGHEST_INDEX)


def _cut_off(tree: ArteryTree, clots: Sequence[Place], volume: Volume, lumen_hu: float) -> NDArray[np.bool_]:
    """The nodes in a plug of clot, or just beyond one, that contrast does not reach."""
    count, parent = len(tree.parent), np.maximum(tree.parent, 0)
    clot_voxels = np.bincount(np.concatenate([clot.nodes for clot in clots]), minlength=count)
    plugged = clot_voxels >= _PLUG_SHARE * np.bincount(tree.voxel_node, minlength=count)
    judged = plugged | plugged[parent] | plugged[parent[parent]]
    inside = judged[tree.voxel_node]
    hu = volume.hu[volume.grid.nearest_voxels(tree.grid.to_lps(tree.voxels_zyx[inside]))]
    bright, solid = (
        np.bincount(tree.voxel_node[inside], hu > least_hu, count)
        for least_hu in (BLOOD_HU + _OPEN_FROM * (lumen_hu - BLOOD_HU), _WALL_HU)
    )
    return np.asarray(bright < _DARK_SHARE * solid)
