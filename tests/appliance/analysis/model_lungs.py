"""A textbook artery tree with 20 segments, in which the name of every tube is known."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from appliance.analysis.anatomy.segmentation import Anatomy
from appliance.analysis.anatomy.structures import Structure
from appliance.analysis.arteries.tracing import trace_tree
from appliance.analysis.arteries.tree import ArteryTree
from appliance.analysis.emboli.candidates import Candidate, Detection, Search
from appliance.analysis.emboli.grading import grade
from appliance.analysis.stages import Stages
from appliance.imaging.grid import Grid
from appliance.imaging.volume import Volume

GRID = Grid.upright((-150, -100, -140), (150, 110, 130), 1)
COARSE = Grid.upright(*GRID.bounds_lps(), 3)
LUMEN_HU, CLOT_HU = 400, 45
#: Each tube's parent, end (LPS) and radius. It starts where its parent ends.
TUBES = {
    "valve": (None, (15, -55, -25), 0),
    "trunk": ("valve", (15, -10, 5), 13),
    "right main": ("trunk", (-32, 0, 0), 10),
    "right upper lobe": ("right main", (-52, 0, 30), 5),
    "right interlobar": ("right main", (-58, 8, -18), 7.5),
    "right middle lobe": ("right interlobar", (-72, -20, -30), 3.5),
    "right lower lobe": ("right interlobar", (-64, 24, -48), 6),
    "left main": ("trunk", (48, 14, 14), 10),
    "left upper lobe": ("left main", (66, -2, 34), 5),
    "left interlobar": ("left main", (64, 24, -12), 7.5),
    "lingula": ("left interlobar", (80, -4, -18), 3.5),
    "left lower lobe": ("left interlobar", (68, 34, -46), 6),
}
#: Each segment's parent and middle.
SEGMENTS = {
    "R1": ("right upper lobe", (-58, 4, 84)),
    "R2": ("right upper lobe", (-92, 36, 50)),
    "R3": ("right upper lobe", (-80, -46, 36)),
    "R4": ("right middle lobe", (-112, -34, -36)),
    "R5": ("right middle lobe", (-68, -62, -44)),
    "R6": ("right interlobar", (-72, 68, -4)),
    "R7": ("right lower lobe", (-48, 14, -96)),
    "R8": ("right lower lobe", (-100, 0, -88)),
    "R9": ("right lower lobe", (-108, 46, -74)),
    "R10": ("right lower lobe", (-62, 70, -84)),
    "L1": ("left upper lobe", (62, 2, 88)),
    "L2": ("left upper lobe", (98, 28, 64)),
    "L3": ("left upper lobe", (84, -48, 42)),
    "L4": ("lingula", (116, -26, -10)),
    "L5": ("lingula", (84, -52, -48)),
    "L6": ("left interlobar", (74, 74, 6)),
    "L7": ("left lower lobe", (56, 24, -98)),
    "L8": ("left lower lobe", (104, 8, -84)),
    "L9": ("left lower lobe", (112, 54, -66)),
    "L10": ("left lower lobe", (68, 76, -84)),
}


@dataclass(frozen=True)
class ModelLungs:
    #: Each tube's start, end and radius. Segment R1 forks into R1a, R1b and R1c.
    tubes: dict
    anatomy: Anatomy
    tree: ArteryTree

    def clot(self, name, start=0.4, stop=0.8, width=0.6):
        """The voxels of a clot along part of a tube. One of width 1 occludes."""
        first, last, radius = self.tubes[name]
        ends = first + np.outer((start, stop), last - first)
        return _fill(*ends, width * radius, rounded=False)

    def beyond(self, name):
        """The voxels of all the tubes that one feeds."""
        above = {tube: entry[0] for tube, entry in (TUBES | SEGMENTS).items()}
        fed = [tube for tube in self.tubes if above.get(tube, tube[:-1]) == name]
        return [voxels for tube in fed for voxels in (self.clot(tube, 0, 1, 1.05), *self.beyond(tube))]

    def obstruction(self, narrowed, occluded):
        """The estimate for clots in these tubes. No contrast gets past those that are occluded."""
        clots = [*map(self.clot, narrowed), *(self.clot(name, 0.4, 1, width=1.05) for name in occluded)]
        dark = [voxels for name in occluded for voxels in self.beyond(name)]
        return self.grade(*clots, dark=dark).extent.obstruction_percent

    def grade(self, *clots, dark=(), **search):
        hu = np.zeros(GRID.shape_zyx, np.int16)
        hu[tuple(self.tree.voxels_zyx.T)] = LUMEN_HU
        hu[tuple(np.concatenate([*clots, *dark]).T)] = CLOT_HU
        found = Detection([Candidate(GRID, each, each[len(each) // 2], 0.9) for each in clots], self.tree)
        return grade(found, Search(Volume(hu, GRID, 1), hu, self.anatomy, LUMEN_HU, Stages(), **search), 0.5)


def model_lungs(seed, without=()):
    """The seed scales and turns the chest, and moves each segment."""
    rng = np.random.default_rng(seed)
    shape = Rotation.from_rotvec(rng.uniform(-0.08, 0.08, 3)).as_matrix() * rng.uniform(0.85, 1.02, 3)
    ends = {name: shape @ end for name, (_, end, _) in TUBES.items()}
    tubes = {name: (ends[above], ends[name], radius) for name, (above, _, radius) in TUBES.items() if above}
    coarse_lps = COARSE.to_lps(np.indices(COARSE.shape_zyx).reshape(3, -1).T).reshape(*COARSE.shape_zyx, 3)
    labels = np.zeros(COARSE.shape_zyx, np.uint8)
    for name, (above, middle) in SEGMENTS.items():
        middle = shape @ middle + rng.normal(0, 3, 3)
        fork = middle + 0.25 * (ends[above] - middle)
        tubes[name] = (ends[above], fork, 2.4)
        across = np.linalg.svd([middle - fork])[2][1:]
        for letter, turn in zip("abc", rng.uniform(0, 2) + np.array([0, 2.1, 4.2]), strict=True):
            tip = 1.6 * middle - 0.6 * fork + 17 * np.array([np.cos(turn), np.sin(turn)]) @ across
            tubes[name + letter] = (fork, tip, 1.3)
        box = COARSE.region_around(Grid.cube(middle, 2, 70))
        lung = Structure.RIGHT_LUNG if name[0] == "R" else Structure.LEFT_LUNG
        labels[box][np.linalg.norm(coarse_lps[box] - middle, axis=-1) < 33] = lung
    filled = {name: _fill(*tube) for name, tube in tubes.items() if not name.startswith(without)}
    for name, voxels in reversed(filled.items()):
        labels[COARSE.nearest_voxels(GRID.to_lps(voxels))] = (
            Structure.TRUNK if name == "trunk" else Structure.ARTERY
        )
    voxels = np.unique(np.ravel_multi_index(np.concatenate(list(filled.values())).T, GRID.shape_zyx))
    voxels, anatomy = np.transpose(np.unravel_index(voxels, GRID.shape_zyx)), Anatomy(COARSE, labels)
    return ModelLungs(tubes, anatomy, trace_tree(voxels, np.ones(len(voxels)), GRID, anatomy))


def _fill(first, last, radius, rounded=True):
    box = GRID.region_around(
        Grid.upright(np.minimum(first, last) - radius, np.maximum(first, last) + radius + 1, 1)
    )
    voxels = np.mgrid[box].reshape(3, -1).T
    offsets = GRID.to_lps(voxels) - first
    along = offsets @ (last - first) / np.square(last - first).sum()
    inside = np.linalg.norm(offsets - np.outer(along.clip(0, 1), last - first), axis=1) <= radius
    return voxels[inside & (rounded | (abs(along - 0.5) <= 0.5))]
