"""What the clots of a scan come to together: whether they form a saddle, and how much they obstruct.

Qanadli's index (AJR 2001;176:1415) gives each of the 20 segmental arteries 1 if a clot narrows it or an
artery that feeds it, and 2 if a clot occludes either. A lone subsegmental clot counts as a narrowed segment.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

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
_OPEN_FROM = 0.4
#: Clot fills at least this share of an artery that it occludes. A thin artery is dark without any.
_OCCLUDING_SHARE = 0.3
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
            degree[clot.reached] = _NARROWED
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
    """The nodes in or just beyond a clot that no channel of contrast joins to the artery before it."""
    count, parent = len(tree.parent), np.maximum(tree.parent, 0)
    clot_voxels = np.bincount(np.concatenate([clot.nodes for clot in clots]), minlength=count)
    clotted = clot_voxels > 0
    # A node's inlet is the nearest node before it that has no clot.
    inlet = tree.most_before(np.where(clotted, 0, np.arange(count)))[parent]
    judged = clotted | clotted[parent]

    around = (judged | np.isin(np.arange(count), inlet[judged]))[tree.voxel_node]
    voxels_zyx, nodes = tree.voxels_zyx[around], tree.voxel_node[around]
    hu = volume.hu[volume.grid.nearest_voxels(tree.grid.to_lps(voxels_zyx))]
    is_open = ~clotted[nodes] | (hu > BLOOD_HU + _OPEN_FROM * (lumen_hu - BLOOD_HU))
    channels, nodes = _channels(voxels_zyx, is_open)[is_open], nodes[is_open]
    joined = np.isin(channels * count + inlet[nodes], channels * count + nodes)

    filled = clot_voxels >= _OCCLUDING_SHARE * np.bincount(tree.voxel_node, minlength=count)
    behind_plug = tree.most_before(np.where(filled, np.arange(count), -1)) >= inlet
    return np.asarray(judged & behind_plug & (np.bincount(nodes[joined], minlength=count) == 0))


def _channels(voxels_zyx: NDArray[np.intp], is_open: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Numbers the connected pieces of the open voxels."""
    at = tuple((voxels_zyx - voxels_zyx.min(axis=0)).T)
    box = np.zeros(np.ptp(voxels_zyx, axis=0) + 1, bool)
    box[at] = is_open
    return np.asarray(ndimage.label(box)[0][at], np.intp)
