"""Traces the artery tree through the voxels that the detector takes for artery or clot.

A wave starts at the pulmonary valve and runs through those voxels. Each connected piece of its front is one
cross-section of one artery, and so one node. Where the front splits, the artery forks.
"""

from types import ModuleType

import numpy as np
from scipy.spatial import KDTree

from appliance.analysis.anatomy.segmentation import Anatomy
from appliance.analysis.anatomy.structures import ARTERIES, LUNGS, Structure
from appliance.analysis.arteries.calibre import depth_mm, supply_mm
from appliance.analysis.arteries.tree import ArteryTree
from appliance.analysis.cells import Cells, Indices, least_by, mean_by, nearest_in, rows_of
from appliance.imaging.grid import Floats, Grid
from engines.arrays import Array, array_module, to_host
from engines.kernels.graphs import label_pieces, shortest_paths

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


def trace_tree(
    voxels_zyx: Indices, probabilities: Array, grid: Grid, anatomy: Anatomy, xp: ModuleType = np
) -> ArteryTree | None:
    """The tree through these voxels of `grid`, or None where none of them lies in the trunk.

    With CuPy as `xp`, the graph of the cells is made and searched on the GPU.
    """
    at = anatomy.grid.nearest_voxels(grid.to_lps(voxels_zyx))
    aorta = (anatomy.labels[at] == int(Structure.AORTA)) & (probabilities < SURELY_ARTERY)
    voxels_zyx = rows_of(voxels_zyx, anatomy.territory[at] & ~aorta)
    cells = Cells.of(voxels_zyx, xp)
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
    bridges = _bridges(points_lps, pieces, main, widest_mm)
    pairs = xp.concatenate([cells.neighbours, xp.asarray(bridges, np.int32)], axis=1)
    steps_mm = (axis.take(pairs[0]) - axis.take(pairs[1]) for axis in xp.asarray(points_lps.T))
    lengths_mm = xp.sqrt(sum(step * step for step in steps_mm))
    distance_mm = shortest_paths(len(pieces), pairs, lengths_mm, start)
    reached, depths_mm = np.isfinite(distance_mm), depth_mm(cells, pairs, lengths_mm)

    node, parent = _cut_into_nodes(distance_mm, _previous(distance_mm, pairs, lengths_mm), cells.neighbours)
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
        voxels_zyx=rows_of(voxels_zyx, kept),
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
        shore = KDTree(points_lps[joined], leafsize=64, compact_nodes=False, balanced_tree=False)
        gap_mm, nearest = nearest_in(shore, points_lps[loose], WIDE_GAP_MM)
        ends = least_by(pieces[loose], gap_mm)
        ends = ends[gap_mm[ends] <= widest_mm[pieces[loose[ends]]]]
        bridges.append(np.stack([loose[ends], joined[nearest[ends]]]))
        added = np.isin(pieces[loose], pieces[loose[ends]])
        joined, loose = loose[added], loose[~added]
    return np.concatenate(bridges, axis=1)


def _previous(distance_mm: Floats, pairs: Array, lengths_mm: Array) -> Indices:
    """The cell from which the wave came to each cell; of several, the last."""
    xp, previous = array_module(pairs), np.full(len(distance_mm), -1)
    at_ends = xp.asarray(distance_mm).take(pairs)
    for near, far in ((0, 1), (1, 0)):
        taken = to_host(pairs.take(xp.flatnonzero(at_ends[near] + lengths_mm == at_ends[far]), axis=1))
        np.maximum.at(previous, taken[far], taken[near].astype(np.intp))
    return previous


def _cut_into_nodes(distance_mm: Floats, previous: Indices, neighbours: Array) -> tuple[Indices, Indices]:
    """Each reached cell's node, and each node's parent. Nodes are numbered from the root outwards."""
    xp, front = array_module(neighbours), np.floor(distance_mm / STEP_MM)
    first_front = np.flatnonzero(front == 0)
    root = np.stack([first_front, np.full_like(first_front, first_front[0])])
    at_ends = xp.asarray(front).take(neighbours)
    abreast = neighbours.take(xp.flatnonzero(at_ends[0] == at_ends[1]), axis=1)
    section = label_pieces(len(front), xp.concatenate([abreast, xp.asarray(root, np.int32)], axis=1))
    entry = least_by(section, distance_mm)
    order = np.argsort(distance_mm[entry])
    node = np.argsort(order)[section]
    entry = entry[order][: np.isfinite(distance_mm[entry]).sum()]
    return node, np.concatenate([[-1], node[previous[entry[1:]]]])


def _absorb_spurs(node: Indices, parent: Indices, volumes_ml: Floats) -> tuple[Indices, Indices]:
    """Merge each twig that is no longer than its artery is thick: it is a bump in the wall, not a branch."""
    links = list(enumerate(parent.tolist()))[1:]
    length_mm = [STEP_MM / 2] * len(parent)
    for child, above in reversed(links):
        length_mm[above] = max(length_mm[above], length_mm[child] + STEP_MM)
    spur = np.less(length_mm, 0.6 * _radius_mm(node, volumes_ml)[parent]).tolist()
    owner = list(range(len(parent)))
    for child, above in links:
        if spur[child] or owner[above] != above:
            owner[child] = owner[above]
    kept, renumbered = np.unique(owner, return_inverse=True)
    return renumbered[node], np.concatenate([[-1], renumbered[parent[kept[1:]]]])


def _radius_mm(node: Indices, volumes_ml: Floats) -> Floats:
    return np.sqrt(1000 * np.bincount(node, volumes_ml) / (np.pi * STEP_MM))
