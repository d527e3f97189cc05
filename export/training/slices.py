"""The training task of the paper's narrow U-Nets: slabs from cubes of chests, with synthetic clots.

A cube is cut at the scan's own resolution, and its slabs are plain crops. They thus have the voxels, the
sharpness and the noise that the network is given in use, along each of the three axes.
"""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from export.designs import SLICINGS, Design, slice_design
from export.pack import CHEST_SPACING_MM, PackedScan
from export.synthesis.clots import FAINTEST_HU, choose_nodes
from export.synthesis.scene import SynthesisSettings, synthesise_scene
from export.training.augment import Poses, cut, other_scanner, sampling_grid
from export.training.detector import ARTERY, CLOT, DOUBTFUL, NEAR_CLOT, DetectorTask, target_of, vessel_points
from export.training.mining import NativeSource
from export.training.task import Example, Patches, TrainingTask, choose_places

#: The side of a cube, in voxels: about 95 mm, which holds a hilum.
PART_SIDE = 136
#: Voxels at its faces, which filters spoil.
_RIM = 4
_MIRRORED = Poses(turn_degrees=0, scale=0, warp=0, mirrored=0.5)
#: The order of a chest's axes in an axial, a coronal and a sagittal slab.
_PLANES = np.eye(3)[[[0, 1, 2], [1, 0, 2], [2, 0, 1]]].swapaxes(1, 2)
#: Along one axis a network sees the scan's own slices, which lie this many voxels apart.
_SLICE_STEPS = (1, 1, 2, 2, 3, 4)
#: A blob of fewer pixels than this counts for less than a whole one.
_SPECK = 30
#: At 0 every pixel would count the same, and at 1 every blob.
_EVENNESS = 0.5


@dataclass(frozen=True)
class SliceTask(TrainingTask[NativeSource]):
    pool_scenes: ClassVar[int] = 64
    #: Slabs of one scene overlap and share its bolus and noise, so a batch needs many scenes.
    scenes_per_batch: ClassVar[int] = 8

    name: str = "slices"
    design: Design = field(default_factory=lambda: slice_design(SLICINGS["unet-2.5d"], 8))
    synthesis: SynthesisSettings = SynthesisSettings(  # noqa: RUF009 - frozen
        clots=(2, 6),
        small_clots=(0, 6),
        shams=0.1,
        decoys=0.5,
        trunk_hu=(200, 650),
        artery_swirl=0.35,
        collapse=0.12,
    )

    def weight(self, scan: PackedScan) -> float:
        return DetectorTask().weight(scan)

    def load(self, scan: PackedScan, device: torch.device) -> NativeSource:
        assert scan.chest is not None
        return NativeSource.of(scan.chest, device)

    def example(self, rng: np.random.Generator, source: NativeSource) -> Example:
        to_chest = self._choose_pose(rng, source)
        part = source.chest.part(to_chest, PART_SIDE, _RIM)
        scene = synthesise_scene(rng, part, self.synthesis)
        hu = other_scanner(rng, scene.hu[None], most_noise_hu=35, fine=True)[0]
        places = [
            (0.35, scene.clot_centres),
            (0.3, part.landmarks.clot_zyx),
            (0.2, source.false_alarms.within(to_chest, PART_SIDE)),
            (0.1, scene.decoy_centres),
            (0.2, vessel_points(rng, part)),
            (0.25, rng.random((64, 3)) * PART_SIDE),
        ]
        return Example(hu, target_of(scene), places, remember=source.false_alarms.recorder(to_chest))

    def patches(self, rng: np.random.Generator, example: Example, count: int, side: int) -> Patches:
        slicing = self.design.slicing
        assert slicing is not None
        planes = _PLANES[rng.choice(slicing.axes, count)]
        steps = np.ones((count, 1, 3))
        if not slicing.cubic:
            steps[:, 0, 0] = rng.choice(_SLICE_STEPS, count)
        frames, shape = planes * steps, np.array([slicing.slab, side, side])
        shifts = rng.uniform(-1, 1, (count, 3, 1)) * [[1.5], [0.4 * side], [0.4 * side]]
        centres = choose_places(rng, example.places, count) + (planes @ shifts)[..., 0]
        reach = _RIM + frames @ (shape - 1) / 2
        # A quarter of a voxel off the grid, rounding can only go one way.
        centres = np.floor(centres.clip(reach, PART_SIDE - 1 - reach)) + 0.25
        grid = sampling_grid(rng, centres, tuple(shape), _MIRRORED, example.hu, frames)
        middle = grid[:, slicing.slab // 2, None]
        target = cut(example.target, middle, "nearest").byte()
        return Patches(cut(example.hu, grid, "nearest"), target[:, 0], middle[:, 0])

    def inputs(self, hu: Tensor) -> Tensor:
        return super().inputs(hu)[:, 0].contiguous(memory_format=torch.channels_last)

    def loss(self, logits: Tensor, target: Tensor) -> Tensor:
        """Cross-entropy by the blob, as emboli are counted: by the pixel, a small clot is never learnt."""
        clot, artery, doubtful = ((target & bit).bool().float() for bit in (CLOT, ARTERY, DOUBTFUL))
        crowd = _count_nearby(torch.maximum(clot, logits[:, 0].detach().sigmoid()))
        weight = (1 - doubtful) * (1 + crowd / _SPECK) ** -_EVENNESS
        entropy = functional.binary_cross_entropy_with_logits(logits[:, 0], clot, weight)
        return 30 * entropy + functional.binary_cross_entropy_with_logits(logits[:, 1], artery)

    def false_alarms(self, logits: Tensor, target: Tensor) -> Tensor:
        return logits[:, 0] * (target & NEAR_CLOT == 0)

    def _choose_pose(self, rng: np.random.Generator, source: NativeSource) -> np.ndarray:
        """The matrix that takes a cube's indices to the chest's. The chest stays about upright, as in use."""
        landmarks = source.chest.landmarks
        arteries = landmarks.arteries.index_zyx[choose_nodes(rng, landmarks.arteries, 1, FAINTEST_HU)]
        anywhere = rng.random((1, 3)) * source.chest.labels.shape
        centre = choose_places(rng, [(0.7, arteries), (0.15, landmarks.clot_zyx), (0.25, anywhere)], 1)[0]
        turn = Rotation.from_euler("xyz", rng.normal(0, (15, 6, 6)), degrees=True).as_matrix()
        to_chest = np.eye(4)
        to_chest[:3, :3] = turn * rng.lognormal(0.03, 0.18) * self.design.spacing_mm / CHEST_SPACING_MM
        to_chest[:3, 3] = centre + rng.uniform(-20, 20, 3) - to_chest[:3, :3].sum(axis=1) * PART_SIDE / 2
        return to_chest


def _count_nearby(image: Tensor) -> Tensor:
    """The sum over some 28 pixels along each axis."""
    blocks = functional.avg_pool2d(image[:, None], 4, divisor_override=1)
    sums = functional.avg_pool2d(blocks, 7, 1, 3, divisor_override=1)
    return functional.interpolate(sums, scale_factor=4)[:, 0]
