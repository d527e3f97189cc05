"""Traces the artery tree through the voxels that the detector takes for artery or clot.

A wave starts at the pulmonary valve and runs through those voxels. Each connected piece of its front is one
cross-section of one artery, and so one node. Where the front splits, the artery forks.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from appliance.analysis.anatomy.segmentation import Anatomy
from appliance.analysis.anatomy.structures import ARTERIES, LUNGS, Structure
from appliance.analysis.arteries.calibre import depth_mm, supply_mm
from appliance.analysis.arteries.tree import ArteryTree
from appliance.analysis.cells import Cells, Indices, label_pieces, least_by, mean_by
from appliance.imaging.grid import Floats, Grid
from engines.arrays import Array

#: The thickness of the wave's front. A thinner one would fall apart between cells that touch at a corner.
STEP_MM = 4
#: A piece of artery is joined to the tree over a gap this wide, such as a clot or a streak leaves.
GAP_MM = 8
#: A piece of this volume is a lobe's arteries or more, and is joined over a wider gap.
LARGE_PIECE_ML, WIDE_GAP_MM = 2, 25
#: The coarse anatomy may take a main artery for the aorta. The detector overrules it from this probability.
SURELY_ARTERY = 0.9
#: A piece with less of itself in the lungs or the arteries is some other organ, and is not joined.
LEAST_PULMONARY_SHARE = 0.2
#: A chain of this many pieces can be joined.
_BRIDGING_ROUNDS = 4
#: The trunk starts at its lowest and foremost end.
_TOWARDS_VALVE_LPS = np.array([0, -0.6, -0.8])


def trace_tree(voxels_zyx: Indices, probabilities: Array, grid: Grid, anatomy: Anatomy) -> ArteryTree | None:
    """The tree through these voxels of `grid`, or None where none of them lies in the trunk."""
    at = anatomy.grid.nearest_voxels(grid.to_lps(voxels_zyx))
    aorta = anatomy.mask(Structure.AORTA)[at] & (probabilities < SURELY_ARTERY)
    voxels_zyx = voxels_zyx[anatomy.territory[at] & ~aorta]
    cells = Cells.of(voxels_zyx)
    points_lps, volumes_ml = grid.to_lps(cells.centres_zyx), cells.counts.astype(float) * grid.voxel_ml
    labels = anatomy.labels[anatomy.grid.nearest_voxels(points_lps)]
    trunk = np.flatnonzero(labels == Structure.TRUNK)
    if not len(trunk):
        return None
    pieces = label_pieces(len(points_lps), cells.neighbours)
    main = int(np.bincount(pieces[trunk]).argmax())
    trunk = trunk[pieces[trunk] == main]
    towards_valve_mm = points_lps[trunk] @ _TOWARDS_VALVE_LPS
    start = trunk[towards_valve_mm >= np.quantile(towards_valve_mm, 0.95)]

    widest_mm = _widest_gaps_mm(pieces, volumes_ml, np.isin(labels, (*LUNGS, *ARTERIES)))
    pairs = np.concatenate([cells.neighbours, _bridges(points_lps, pieces, main, widest_mm)], axis=1)
    lengths_mm = np.linalg.norm(points_lps[pairs[0]] - points_lps[pairs[1]], axis=1)
    graph = csr_array((lengths_mm, (pairs[0], pairs[1])), shape=(len(pieces),) * 2)
    distance_mm, previous, _ = dijkstra(graph, False, start, return_predecessors=True, min_only=True)
    reached, depths_mm = np.isfinite(distance_mm), depth_mm(graph, cells.neighbours)

    node, parent = _cut_into_nodes(distance_mm, previous.astype(np.intp), cells.neighbours)
    node, parent = _absorb_spurs(node[reached], parent, volumes_ml[reached])
    kept = reached[cells.of_voxel]
    return ArteryTree(
        point_lps=mean_by(node, points_lps[reached], volumes_ml[reached]),
        radius_mm=_radius_mm(node, volumes_ml[reached]),
        parent=parent,
        distance_mm=mean_by(node, distance_mm[reached, None])[:, 0],
        lumen_lps=points_lps[reached],
        lumen_node=node,
        lumen_depth_mm=depths_mm[reached],
        lumen_supply_mm=supply_mm(pairs, depths_mm, trunk)[reached],
        grid=grid,
        voxels_zyx=voxels_zyx[kept],
        voxel_node=node[(np.cumsum(reached) - 1)[cells.of_voxel[kept]]],
    )


def _widest_gaps_mm(pieces: Indices, volumes_ml: Floats, pulmonary: Array) -> Floats:
    """For each piece, the widest gap over which it may be joined."""
    whole_ml, pulmonary_ml = (np.bincount(pieces, volumes_ml * counted) for counted in (1, pulmonary))
    widest_mm = np.where(pulmonary_ml >= LARGE_PIECE_ML, WIDE_GAP_MM, GAP_MM)
    return np.where(pulmonary_ml >= LEAST_PULMONARY_SHARE * whole_ml, widest_mm, 0.0)


def _bridges(points_lps: Floats, pieces: Indices, main: int, widest_mm: Floats) -> Indices:
    """The pairs of cells (2, n) that join loose pieces to the main one, each across its narrowest gap."""
    joined, loose = np.flatnonzero(pieces == main), np.flatnonzero(pieces != main)
    bridges = []
    for _ in range(_BRIDGING_ROUNDS):
        shore = KDTree(points_lps[joined], balanced_tree=False)
        gap_mm, nearest = map(np.asarray, shore.query(points_lps[loose], distance_upper_bound=WIDE_GAP_MM))
        ends = least_by(pieces[loose], gap_mm)
        ends = ends[gap_mm[ends] <= widest_mm[pieces[loose[ends]]]]
        bridges.append(np.stack([loose[ends], joined[nearest[ends]]]))
        added = np.isin(pieces[loose], pieces[loose[ends]])
        joined, loose = loose[added], loose[~added]
    return np.concatenate(bridges, axis=1)


def _cut_into_nodes(distance_mm: Floats, previous: Indices, neighbours: Indices) -> tuple[Indices, Indices]:
    """Each reached cell's node, and each node's parent. Nodes are numbered from the root outwards."""
    front = np.floor(distance_mm / STEP_MM)
    first_front = np.flatnonzero(front == 0)
    root = np.stack([first_front, np.full_like(first_front, first_front[0])])
    abreast = neighbours[:, front[neighbours[0]] == front[neighbours[1]]]
    section = label_pieces(len(front), np.concatenate([abreast, root], axis=1))
    entry = least_by(section, distance_mm)
    order = np.argsort(distance_mm[entry])
    node = np.argsort(order)[section]
    entry = entry[order][: np.isfinite(distance_mm[entry]).sum()]
    return node, np.concatenate([[-1], node[previous[entry[1:]]]])


def _absorb_spurs(node: Indices, parent: Indices, volumes_ml: Floats) -> tuple[Indices, Indices]:
    """Merge each twig that is no longer than its artery is thick: it is a bump in the wall, not a branch."""
    length_mm = np.full(len(parent), STEP_MM / 2)
    for child in range(len(parent) - 1, 0, -1):
        length_mm[parent[child]] = max(length_mm[parent[child]], length_mm[child] + STEP_MM)
    spur = length_mm < 0.6 * _radius_mm(node, volumes_ml)[parent]
    owner = np.arange(len(parent))
    for child in range(1, len(parent)):
        if spur[child] or owner[parent[child]] != parent[child]:
            owner[child] = owner[parent[child]]
    kept, renumbered = np.unique(owner, return_inverse=True)
    return renumbered[node], np.concatenate([[-1], renumbered[parent[kept[1:]]]])


def _radius_mm(node: Indices, volumes_ml: Floats) -> Floats:
    return np.sqrt(1000 * np.bincount(node, volumes_ml) / (np.pi * STEP_MM))
