"""The detector's task: chests with clots, and with things that only look like them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from appliance.imaging.volume import AIR_HU
from export.designs import DETECTOR, Design
from export.pack import PackedScan
from export.synthesis.clots import choose_nodes
from export.synthesis.fields import grow
from export.synthesis.scene import Scene, SynthesisSettings, synthesise_scene
from export.synthesis.source import SourceScan
from export.training.augment import Poses, cut, cut_hu, other_scanner, sampling_grid
from export.training.mining import FalseAlarms
from export.training.task import PHANTOM_WEIGHT, Example, Patches, TrainingTask, choose_places, dice_loss

#: Bits of the target. The last marks all that is near clot or doubt, where an alarm is not false.
CLOT, DOUBTFUL, ARTERY, NEAR_CLOT = 1, 2, 4, 8
_NEAR_VOXELS = 3
#: The side of the cells whose peaks are marked, in voxels.
_CELL = 8
#: A cell with fewer voxels of clot than this counts for less than a whole one.
_SPECK = 8
#: A logit that no sigmoid tells from minus infinity.
_NEVER = -30.0


@dataclass(frozen=True, eq=False)
class DetectorSource:
    scan: SourceScan
    false_alarms: FalseAlarms


@dataclass(frozen=True)
class DetectorTask(TrainingTask[DetectorSource]):
    name: str = "detector"
    design: Design = DETECTOR
    synthesis: SynthesisSettings = SynthesisSettings(  # noqa: RUF009 - frozen
        clots=(0, 10), small_clots=(0, 30), shams=0.12, decoys=1.4, trunk_hu=(150, 650), artery_swirl=0.45
    )

    def weight(self, scan: PackedScan) -> float:
        """Real emboli and thin slices are what the detector will meet, and are scarce."""
        if scan.chest is None:
            return 0
        return (
            PHANTOM_WEIGHT if scan.phantom else 1 + 0.6 * (scan.chest.slice_mm <= 2) + scan.chest.clot.any()
        )

    def load(self, scan: PackedScan, device: torch.device) -> DetectorSource:
        assert scan.chest is not None
        return DetectorSource(SourceScan.of(scan.chest, device), FalseAlarms(scan.chest))

    def example(self, rng: np.random.Generator, source: DetectorSource) -> Example:
        scene = synthesise_scene(rng, source.scan, self.synthesis)
        places = [
            (0.4, scene.clot_centres),
            (0.25, source.scan.landmarks.clot_zyx),
            (0.12, scene.decoy_centres),
            (0.2, vessel_points(rng, source.scan)),
            (0.12, source.false_alarms.points_zyx),
            (0.15, rng.random((64, 3)) * scene.hu.shape),
        ]
        return Example(scene.hu, target_of(scene), places, remember=source.false_alarms.recorder(np.eye(4)))

    def patches(self, rng: np.random.Generator, example: Example, count: int, side: int) -> Patches:
        centres = choose_places(rng, example.places, count) + rng.uniform(-0.35, 0.35, (count, 3)) * side
        poses = Poses(turn_degrees=14, scale=0.13, warp=1.3, mirrored=0.5, tumbled=0.2, shrunk=0.15)
        grid = sampling_grid(rng, centres, (side,) * 3, poses, example.hu)
        hu = other_scanner(rng, cut_hu(example.hu, grid), most_noise_hu=55, fine=True)
        return Patches(hu, cut(example.target, grid, "nearest").byte(), grid)

    def loss(self, logits: Tensor, target: Tensor) -> Tensor:
        """Voxels teach the outlines. Peaks teach detection, in which a small clot counts like a large one."""
        clot, artery = ((target & bit).bool().float() for bit in (CLOT, ARTERY))
        certain = (target & DOUBTFUL == 0).float()
        outline = 10 * functional.binary_cross_entropy_with_logits(logits[:, 0], clot, certain)
        outline += dice_loss(logits[:, 0].sigmoid() * certain, clot, slack=60)
        tree = functional.binary_cross_entropy_with_logits(logits[:, 1], artery)
        return outline + 3 * tree + 15 * _peak_loss(logits[:, 0], target)

    def false_alarms(self, logits: Tensor, target: Tensor) -> Tensor:
        return logits[:, 0] * (target & NEAR_CLOT == 0)


def target_of(scene: Scene) -> Tensor:
    near = grow(scene.clot | scene.doubtful, _NEAR_VOXELS)
    masks = {CLOT: scene.clot, DOUBTFUL: scene.doubtful, ARTERY: scene.artery, NEAR_CLOT: near}
    return torch.stack([bit * mask.byte() for bit, mask in masks.items()]).sum(0, dtype=torch.uint8).float()


def _peak_loss(logits: Tensor, target: Tensor) -> Tensor:
    """Cross-entropy of each cell's highest logit: in its clot, and away from any."""

    def by_cell(volume: Tensor) -> Tensor:
        cells = [n for side in volume.shape[1:] for n in (side // _CELL, _CELL)]
        return volume.reshape(-1, *cells).permute(0, 1, 3, 5, 2, 4, 6).flatten(4)

    answers, clot, clear = by_cell(logits), by_cell(target & CLOT != 0), by_cell(target & NEAR_CLOT == 0)
    hit, alarm = (torch.where(mask, answers, _NEVER).max(-1).values for mask in (clot, clear))
    weight = (clot.sum(-1) / _SPECK).clamp(max=1)
    return (weight * functional.softplus(-hit) + functional.softplus(alarm)).mean()


def vessel_points(rng: np.random.Generator, source: SourceScan) -> np.ndarray:
    trees = (source.landmarks.arteries, source.landmarks.veins)
    return np.concatenate([tree.index_zyx[choose_nodes(rng, tree, 64, AIR_HU)] for tree in trees])
