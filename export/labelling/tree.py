"""The centrelines of a vessel tree, along which clots are grown."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.spatial import KDTree
from skimage.morphology import skeletonize

from export.labelling.graph import voxel_graph
from export.labelling.morphology import Image, Mask, dilate


@dataclass(frozen=True, eq=False)
class Tree:
    """Nodes about 1 mm apart, depth first and longest branch first.

    So a node and all beyond it are the run `node : end[node]`, and its vessel goes on at `node + 1`.
    """

    #: Whole numbers in a pack, and fractions once the tree has been moved to another grid.
    index_zyx: NDArray[Any]
    radius_mm: Image
    hu: Image
    #: The length of the path from the root.
    distance_mm: Image
    end: NDArray[np.int32]


def trace_tree(vessels: Mask, hu: Image) -> Tree:
    """Each separate piece of the mask, on its 1 mm grid, is rooted where it is widest."""
    solid = vessels | (ndimage.uniform_filter(vessels.astype(np.float32), 3) > 0.5)
    skeleton = skeletonize(solid)
    # The distance runs to the centre of the nearest voxel outside, which lies beyond the wall.
    radius_mm = KDTree(np.argwhere(dilate(solid, 1) & ~solid)).query(np.argwhere(skeleton))[0] - 0.2
    graph = voxel_graph(skeleton, lambda start, _, step: np.full(len(start), np.linalg.norm(step)))
    _, pieces = connected_components(graph, directed=False)
    widest_first = np.argsort(-radius_mm)
    roots = widest_first[np.unique(pieces[widest_first], return_index=True)[1]]
    distance_mm, parents, _ = dijkstra(graph, False, roots, return_predecessors=True, min_only=True)
    order, sizes = _depth_first(parents, distance_mm)
    return Tree(
        index_zyx=np.argwhere(skeleton)[order].astype(np.int16),
        radius_mm=radius_mm[order].astype(np.float32),
        hu=ndimage.gaussian_filter(hu, 0.5)[skeleton][order],
        distance_mm=distance_mm[order].astype(np.float32),
        end=(np.arange(len(order)) + sizes[order]).astype(np.int32),
    )


def _depth_first(
    parents: NDArray[np.int32], distance_mm: NDArray[np.float64]
) -> tuple[list[int], NDArray[np.intp]]:
    sizes = np.ones(len(parents), np.intp)
    children: list[list[int]] = [[] for _ in parents]
    for node in np.argsort(-distance_mm):
        if (parent := parents[node]) >= 0:
            sizes[parent] += sizes[node]
            children[parent].append(node)
    order: list[int] = []
    stack: list[int] = np.flatnonzero(parents < 0).tolist()
    while stack:
        order.append(node := stack.pop())
        stack += sorted(children[node], key=sizes.__getitem__)
    return order, sizes
