"""The detector's task: chests with clots, and with things that only look like them."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from appliance.imaging.volume import AIR_HU
from export.designs import DETECTOR, Design
from export.pack import PackedScan
from export.synthesis.clots import choose_nodes
from export.synthesis.scene import SynthesisSettings, synthesise_scene
from export.synthesis.source import SourceScan
from export.training.augment import Poses, cut, cut_hu, other_scanner, sampling_grid
from export.training.task import PHANTOM_WEIGHT, Example, Patches, TrainingTask, choose_places, dice_loss

#: Bits of the target.
CLOT, DOUBTFUL, ARTERY = 1, 2, 4


@dataclass(frozen=True)
class DetectorTask(TrainingTask[SourceScan]):
    name: str = "detector"
    design: Design = DETECTOR
    synthesis: SynthesisSettings = field(default_factory=SynthesisSettings)

    def weight(self, scan: PackedScan) -> float:
        """Real emboli and thin slices are what the detector will meet, and are scarce."""
        if scan.chest is None:
            return 0
        return (
            PHANTOM_WEIGHT if scan.phantom else 1 + 0.6 * (scan.chest.slice_mm <= 2) + scan.chest.clot.any()
        )

    def load(self, scan: PackedScan, device: torch.device) -> SourceScan:
        assert scan.chest is not None
        return SourceScan.of(scan.chest, device)

    def example(self, rng: np.random.Generator, source: SourceScan) -> Example:
        scene = synthesise_scene(rng, source, self.synthesis)
        places = [
            (0.35, scene.clot_centres),
            (0.45, source.clot_zyx),
            (0.12, scene.decoy_centres),
            (0.25, vessel_points(rng, source)),
            (0.2, rng.random((64, 3)) * scene.hu.shape),
        ]
        target = scene.clot.byte() * CLOT + scene.doubtful.byte() * DOUBTFUL + source.artery.byte() * ARTERY
        return Example(scene.hu, target.float(), places)

    def patches(self, rng: np.random.Generator, example: Example, count: int, side: int) -> Patches:
        centres = choose_places(rng, example.places, count) + rng.uniform(-0.35, 0.35, (count, 3)) * side
        poses = Poses(turn_degrees=14, scale=0.13, warp=1.3, mirrored=0.5, tumbled=0.2)
        grid = sampling_grid(rng, centres, (side,) * 3, poses, example.hu)
        hu = other_scanner(rng, cut_hu(example.hu, grid), most_noise_hu=45, fine=True)
        return Patches(hu, cut(example.target, grid, "nearest").byte(), grid)

    def loss(self, logits: Tensor, target: Tensor) -> Tensor:
        """Dice is taken patch by patch, so that a small clot or a lone false alarm counts."""
        clot, artery = ((target & bit).bool().float() for bit in (CLOT, ARTERY))
        certain = (target & DOUBTFUL == 0).float()
        entropy = functional.binary_cross_entropy_with_logits(logits[:, 0], clot, certain)
        side_task = functional.binary_cross_entropy_with_logits(logits[:, 1], artery)
        return 10 * entropy + dice_loss(logits[:, 0].sigmoid() * certain, clot, slack=60) + side_task


def vessel_points(rng: np.random.Generator, source: SourceScan) -> np.ndarray:
    trees = (source.chest.arteries, source.chest.veins)
    return np.concatenate([tree.index_zyx[choose_nodes(rng, tree, 64, AIR_HU)] for tree in trees])
