"""The shapes of emboli: casts of a leg vein that lodge along an artery and its branches."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from export.labelling.tree import Tree
from export.synthesis.fields import NO_SPHERES, Spheres, make_spheres

#: Clots start in arteries of this range of radii, each doubling as often as the next.
RADII_MM = (1.3, 13.0)
MAX_LENGTH_MM = 110
#: The radius of the widest artery in which a small clot starts: a segmental one.
SMALL_ARTERY_MM = 3.2
#: Shorter twigs are artefacts of the skeleton.
MIN_BRANCH_NODES = 5
#: A fainter vessel is too thin for its lumen to be seen, or is the wall of a bronchus.
FAINTEST_HU = -150


@dataclass(frozen=True, eq=False)
class Clot:
    #: The clot, which shows only where it meets the lumen.
    body: Spheres
    #: The wall, where the clot distends it.
    swelling: Spheres
    #: The vessels beyond an occlusion, with the share of their contrast that is lost.
    starved: Spheres


def choose_nodes(
    rng: np.random.Generator, tree: Tree, count: int, least_hu: float, widest_mm: float = np.inf
) -> NDArray[np.intp]:
    """Nodes in opacified vessels, spread evenly over the calibres rather than over the many twigs."""
    beyond = tree.end - np.arange(len(tree.end))
    in_range = (tree.radius_mm >= RADII_MM[0] - 0.2) & (tree.radius_mm <= widest_mm)
    nodes = np.flatnonzero((tree.hu >= least_hu) & in_range & (beyond >= MIN_BRANCH_NODES))
    if not len(nodes):
        return nodes
    calibre = np.digitize(tree.radius_mm[nodes], np.geomspace(*RADII_MM, 7)[1:-1])
    weights = np.array([1.0, 2.0, 2.0, 1.2, 0.6, 0.3])[calibre] / np.bincount(calibre)[calibre]
    return rng.choice(nodes, count, p=weights / weights.sum())


def walk(
    rng: np.random.Generator, tree: Tree, start: int, length_mm: float, branching: float
) -> NDArray[np.intp]:
    """The nodes up to `length_mm` beyond `start`, along its vessel and some side branches."""
    nodes, node, limit = [], start, tree.distance_mm[start] + length_mm
    while node < tree.end[start]:
        side_branch = node > start and tree.end[node - 1] == node
        passed_by = side_branch and (tree.end[node] - node < MIN_BRANCH_NODES or rng.random() > branching)
        if passed_by or tree.distance_mm[node] > limit or (node > start and tree.hu[node] < FAINTEST_HU):
            node = int(tree.end[node])
        else:
            nodes.append(node)
            node += 1
    return np.array(nodes)


def grow_clot(rng: np.random.Generator, tree: Tree, start: int) -> Clot:
    """A clot keeps about one thickness: it floats or hugs the wall at first, and plugs further on."""
    start_radius = float(tree.radius_mm[start])
    length_mm = min((start_radius + 1.5) * np.exp(rng.uniform(np.log(1.5), np.log(10))), MAX_LENGTH_MM)
    nodes = walk(rng, tree, start, length_mm, branching=rng.uniform(0.1, 1))
    along = tree.distance_mm[nodes] - tree.distance_mm[start]
    lumen = tree.radius_mm[nodes]

    plugs = rng.random() < np.interp(start_radius, (1.5, 4, 9), (0.5, 0.25, 0.03))
    thickness = max(start_radius * (rng.uniform(1, 1.4) if plugs else rng.uniform(0.35, 0.9)), 1.1)
    radius = min(thickness, 9.0) * np.exp(0.18 * _wave(rng, along, 3 * thickness + 3))
    # Some clots leave a rim of contrast all the way.
    most = lumen + 1.2 if plugs or rng.random() < 0.45 else np.maximum(lumen * rng.uniform(0.6, 0.9), 1)
    radius = np.minimum(radius, most)
    drift = rng.normal(size=3) + np.stack([_wave(rng, along, 5 * start_radius + 8) for _ in range(3)], axis=1)
    drift /= np.linalg.norm(drift, axis=1, keepdims=True)
    room = (lumen - radius * rng.uniform(0.3, 1)).clip(0) * rng.uniform(0, 1.3) * (radius < lumen)
    body = make_spheres(tree.index_zyx[nodes] + drift * room[:, None], radius)

    filled = radius > 0.8 * lumen
    swelling = make_spheres(tree.index_zyx[nodes], lumen + rng.uniform(0, 1.3))[filled & (rng.random() < 0.6)]
    occluded = nodes[(radius > lumen + 0.3) & (lumen < 6)]
    starved = NO_SPHERES
    if len(occluded) and rng.random() < 0.5:
        beyond = slice(occluded[0], tree.end[occluded[0]])
        starved = make_spheres(tree.index_zyx[beyond], tree.radius_mm[beyond] + 1.2, rng.uniform(0.2, 0.85))[
            ::2
        ]
    return Clot(body, swelling, starved)


def grow_clots(rng: np.random.Generator, tree: Tree, starts: NDArray[np.intp]) -> list[Clot]:
    """Those that would start inside an earlier one are left out, or the whole tree would go dark."""
    clots, taken = [], NO_SPHERES
    for start in starts:
        gaps = np.linalg.norm(taken[:, :3] - tree.index_zyx[start], axis=1) - taken[:, 3]
        if (gaps > 2 * tree.radius_mm[start]).all():
            clots.append(grow_clot(rng, tree, start))
            taken = np.concatenate([taken, clots[-1].body])
    return clots


def _wave(rng: np.random.Generator, along_mm: NDArray[np.float32], period_mm: float) -> NDArray[np.float64]:
    """A smooth wobble of unit variance."""
    phases = 2 * np.pi * (along_mm[:, None] / (period_mm * rng.uniform(0.6, 2, 2)) + rng.random(2))
    return np.asarray(np.sin(phases).sum(axis=1))
