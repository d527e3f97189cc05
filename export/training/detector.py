"""The detector's lesson: parts of chests, thick with clots and with things that only look like them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from export.designs import DETECTOR, Design
from export.pack import PackedScan
from export.synthesis.clots import choose_nodes
from export.synthesis.fields import grow
from export.synthesis.host import Host
from export.synthesis.scene import Palette, paint_scene
from export.training.augment import Poses, cut, other_scanner, sampling_grid
from export.training.lesson import PHANTOM_WEIGHT, Example, Lesson, Patches, choose_places

#: A part of this size is painted in a twentieth of the time of a chest, so each serves few patches.
PART_MM = 96
_PALETTE = Palette(clots=(1, 7), decoys=0.5, collapse=0.15)
_POSES = Poses(turn_degrees=14, scale=0.13, warp=1.0, mirrored=0.5, tumbled=0.2, stepped=0.15)
#: Bits of the target.
_CLOT, _DOUBTFUL, _ARTERY, _BESIDE_CLOT = 1, 2, 4, 8
#: A blob of fewer voxels than this counts for less than a whole one.
_SPECK = 60
#: At 0 every voxel would count the same, and at 1 every blob.
_EVENNESS = 0.75
#: A false alarm costs this many misses.
_FALSE_COST = 2.0


@dataclass(frozen=True)
class DetectorLesson(Lesson):
    design: Design = DETECTOR
    palette: Palette = _PALETTE
    mined: float = 0.2

    def weight(self, scan: PackedScan) -> float:
        """Real emboli and thin slices are what the detector will meet, and are scarce."""
        if scan.chest is None:
            return 0
        return PHANTOM_WEIGHT if scan.phantom else 1 + (scan.chest.slice_mm <= 2) + int(scan.chest.clot.any())

    def example(
        self, rng: np.random.Generator, scan: PackedScan, host: Host | None, device: torch.device
    ) -> Example:
        assert host is not None
        trees = (host.chest.arteries, host.chest.veins)
        vessels = np.concatenate([tree.index_zyx[choose_nodes(rng, tree, 128)] for tree in trees])
        anywhere = rng.random((64, 3)) * host.lung.shape
        centre = choose_places(rng, [(0.7, vessels), (0.15, host.clot_zyx), (0.15, anywhere)], 1)[0]
        part = host.around(centre, PART_MM)
        scene = paint_scene(rng, part, self.palette)
        places = [
            (0.45, scene.clot_centres),
            (0.15, part.to_voxels(host.clot_zyx[part.holds(host.clot_zyx)])),
            (0.15, scene.decoy_centres),
            (0.2, part.to_voxels(vessels[part.holds(vessels)])),
            (0.15, rng.uniform(0.2, 0.8, (16, 3)) * scene.hu.shape),
        ]
        beside = grow(scene.clot | scene.doubtful, 3)
        target = _CLOT * scene.clot.byte() | _DOUBTFUL * scene.doubtful.byte()
        target |= _ARTERY * part.artery.byte() | _BESIDE_CLOT * beside.byte()
        return Example(scene.hu, target.float(), places)

    def patches(self, rng: np.random.Generator, example: Example, count: int, side: int) -> Patches:
        centres = choose_places(rng, example.places, count) + rng.uniform(-0.25, 0.25, (count, 3)) * side
        grid = sampling_grid(rng, centres, side, _POSES, example.hu)
        # A part's border is seldom the scan's, where air does follow.
        hu, target = cut(example.hu, example.target, grid, mirror_outside=rng.random() < 0.85)
        return Patches(other_scanner(rng, hu, most_noise_hu=40, fine=True), target, grid)

    def loss(self, logits: Tensor, target: Tensor) -> Tensor:
        """Cross-entropy by the blob rather than by the voxel, as emboli and false alarms are counted.

        Under Dice or plain cross-entropy a small clot is lost beside a large one, and is never learnt.
        """
        clot, artery, doubtful, beside = (
            (target & bit).bool().float() for bit in (_CLOT, _ARTERY, _DOUBTFUL, _BESIDE_CLOT)
        )
        crowd = _count_nearby(torch.maximum(clot, logits[:, 0].detach().sigmoid()))
        weight = (
            (1 - doubtful)
            * (_FALSE_COST + (1 - _FALSE_COST) * beside)
            / _SPECK
            * (1 + crowd / _SPECK) ** -_EVENNESS
        )
        entropy = functional.binary_cross_entropy_with_logits(logits[:, 0], clot, weight, reduction="sum")
        return entropy / len(target) + 12 * functional.binary_cross_entropy_with_logits(logits[:, 1], artery)

    def false_alarms(self, logits: Tensor, target: Tensor) -> Tensor:
        return logits[:, 0] * (target & _BESIDE_CLOT == 0)


def _count_nearby(volume: Tensor) -> Tensor:
    """The sum over some 20 voxels along each axis."""
    blocks = functional.avg_pool3d(volume[:, None], 4, divisor_override=1)
    sums = functional.avg_pool3d(functional.pad(blocks, (2,) * 6), 5, 1, divisor_override=1)
    return functional.interpolate(sums, scale_factor=4)[:, 0]
