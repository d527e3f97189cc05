"""Vessel trees that fill a phantom's lungs.

A branch heads for the middle of the lung that it supplies, then halves that lung between two daughters. Its
radius follows from how much it supplies, so trees taper as real ones do.
"""

from dataclasses import dataclass, field

import numpy as np

from appliance.analysis.anatomy.structures import Structure
from appliance.demo.canvas import Canvas, Tube, spline
from appliance.imaging.grid import Floats

#: The middles of the bronchopulmonary segments, as (distance from the midline, y, z), from apex to base.
_SEGMENTS = np.array(
    [
        (55, 12, 80),
        (85, 42, 40),
        (72, -42, 30),
        (105, -15, -20),
        (78, -58, -40),
        (65, 66, -15),
        (108, -10, -80),
        (105, 42, -80),
        (55, 65, -100),
    ],
    float,
)
#: Arteries wider than this are still in the mediastinum, and give off no segment.
_WIDEST_FEEDER_MM = 7.5
_TWIG_RADIUS_MM = 0.47
_TWIGS_A_BRANCH = 12
#: Murray's law has a third; lung vessels thin a little faster.
_TAPER = 0.37


@dataclass(frozen=True, eq=False)
class Tree:
    #: One segmental vessel for each part of the lung.
    segments: list[Tube] = field(default_factory=list)
    branches: list[Tube] = field(default_factory=list)
    #: The start and end of each last branch, which is thinner than a voxel.
    twigs: list[Floats] = field(default_factory=list)

    def paint(self, canvas: Canvas, hu: float, structure: Structure) -> None:
        canvas.hatch(np.concatenate(self.twigs), _TWIG_RADIUS_MM, min(hu, 100))
        for tube in self.branches + self.segments:
            canvas.paint(tube, hu, structure)


def grow_arteries(
    rng: np.random.Generator, canvas: Canvas, lung: Structure, feeders: tuple[Tube, ...]
) -> Tree:
    side = -1 if lung is Structure.RIGHT_LUNG else 1
    middles = _SEGMENTS * (side, 1, 1) + rng.normal(0, 6, _SEGMENTS.shape)
    return _grow(rng, _scatter(rng, canvas, lung), middles, feeders)


def grow_veins(rng: np.random.Generator, canvas: Canvas, lung: Structure, feeders: tuple[Tube, ...]) -> Tree:
    """Veins drain territories of their own, and so run between the arteries."""
    ends = _scatter(rng, canvas, lung)
    return _grow(rng, ends, ends[:10], feeders)


def _scatter(rng: np.random.Generator, canvas: Canvas, lung: Structure) -> Floats:
    """Points spread evenly through a lung, where the twigs will end."""
    low, high = ([axis[end] for axis in (canvas.x, canvas.y, canvas.z)] for end in (0, -1))
    points = rng.uniform(low, high, (24_000, 3))
    return np.asarray(points[canvas.structures[canvas.voxels_at(points)] == lung])


def _grow(rng: np.random.Generator, ends: Floats, middles: Floats, feeders: tuple[Tube, ...]) -> Tree:
    tree = Tree()
    roots = np.concatenate(feeders)
    roots = roots[roots[:, 3] < _WIDEST_FEEDER_MM]
    territory = np.linalg.norm(ends[:, None] - middles, axis=2).argmin(axis=1)
    for index in np.unique(territory):
        supplied = ends[territory == index]
        middle = supplied.mean(axis=0)
        root = roots[np.linalg.norm(roots[:, :3] - middle, axis=1).argmin()]
        start, end = _branch(root, supplied, reach=0.5)
        bend = (start + end) / 2 + np.append(rng.normal(0, 1.5, 3), 0)
        tree.segments.append(spline([start, bend, end]))
        _divide(tree, end, supplied)
    return tree


def _branch(parent: Floats, supplied: Floats, reach: float) -> Tube:
    radius = min(_TWIG_RADIUS_MM * len(supplied) ** _TAPER, parent[3])
    end = parent[:3] + reach * (supplied.mean(axis=0) - parent[:3])
    return np.array([(*parent[:3], radius), (*end, 0.9 * radius)])


def _divide(tree: Tree, fork: Floats, supplied: Floats) -> None:
    if len(supplied) <= _TWIGS_A_BRANCH:
        tree.twigs.append(np.stack([np.broadcast_to(fork[:3], supplied.shape), supplied], axis=1))
        return
    offsets = supplied - supplied.mean(axis=0)
    longest_axis = np.linalg.eigh(offsets.T @ offsets)[1][:, -1]
    beyond = offsets @ longest_axis > 0
    for half in (supplied[beyond], supplied[~beyond]):
        tree.branches.append(_branch(fork, half, reach=0.45))
        _divide(tree, tree.branches[-1][-1], half)
