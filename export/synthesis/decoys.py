"""The shapes of soft tissue that lies beside an artery without being in it."""

import numpy as np

from export.labelling.tree import Tree
from export.synthesis.clots import walk
from export.synthesis.fields import Spheres, make_spheres


def lymph_node(rng: np.random.Generator, tree: Tree, node: int) -> Spheres:
    """Lobes of tissue against the vessel's wall."""
    radius = rng.uniform(1.5, 3 + 0.7 * tree.radius_mm[node])
    centre = tree.index_zyx[node] + _direction(rng) * (tree.radius_mm[node] + 0.6 * radius)
    return _lump(rng, centre, radius, lobes=4)


def plugged_bronchus(rng: np.random.Generator, tree: Tree, node: int) -> Spheres:
    """A branching tube that keeps the artery company."""
    nodes = walk(rng, tree, node, rng.uniform(10, 45), branching=0.6)
    lumen = tree.radius_mm[nodes]
    radius = (lumen * rng.uniform(0.7, 1.3)).clip(1, 4.5)
    return make_spheres(
        tree.index_zyx[nodes] + _direction(rng) * (lumen + radius + rng.uniform(0, 2))[:, None], radius
    )


def cuff(rng: np.random.Generator, tree: Tree, node: int) -> Spheres:
    """Oedema or tumour around the vessel."""
    nodes = walk(rng, tree, node, rng.uniform(8, 40), branching=0.6)[::2]
    width = rng.uniform(1, 3)
    return make_spheres(tree.index_zyx[nodes] + _direction(rng) * width, tree.radius_mm[nodes] + width)


def nodule(rng: np.random.Generator, tree: Tree, node: int) -> Spheres:
    return _lump(rng, tree.index_zyx[node] + rng.normal(0, 10, 3), rng.uniform(2, 9), lobes=5)


def consolidation(rng: np.random.Generator, tree: Tree, node: int) -> Spheres:
    """Airless lung, through which the vessels still run."""
    return _lump(rng, tree.index_zyx[node] + rng.normal(0, 15, 3), rng.uniform(8, 19), lobes=9)


def tumour(rng: np.random.Generator, tree: Tree, node: int) -> Spheres:
    """A mass of up to 7 cm that reaches the vessel. Unlike the other kinds, it may close small vessels."""
    radius = np.exp(rng.uniform(np.log(6), np.log(26)))
    return _lump(rng, tree.index_zyx[node] + _direction(rng) * radius, radius, lobes=5)


#: Each kind, and how many of it a scene has on average.
DECOYS = (
    (lymph_node, 7.0),
    (plugged_bronchus, 3.0),
    (cuff, 1.5),
    (nodule, 2.0),
    (consolidation, 0.8),
    (tumour, 1.2),
)


def _lump(rng: np.random.Generator, centre: np.ndarray, radius: float, lobes: int) -> Spheres:
    return make_spheres(centre + rng.normal(0, 0.5 * radius, (lobes, 3)), radius * rng.uniform(0.6, 1, lobes))


def _direction(rng: np.random.Generator) -> np.ndarray:
    vector = rng.normal(size=3)
    return np.asarray(vector / np.linalg.norm(vector))
