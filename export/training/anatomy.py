"""The anatomy network's task: whole bodies, under any bolus, cut off anywhere."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from appliance.analysis.anatomy.structures import Structure
from appliance.imaging.volume import AIR_HU
from export.designs import ANATOMY, Design
from export.pack import BODY_SPACING_MM, CHEST_SPACING_MM, PackedScan
from export.synthesis.fields import upload
from export.synthesis.scene import SynthesisSettings, synthesise_scene
from export.synthesis.source import SourceScan
from export.training.augment import Poses, cut, cut_hu, other_scanner, sampling_grid
from export.training.task import PHANTOM_WEIGHT, Example, Patches, TrainingTask, choose_places, dice_loss

AnatomySource = tuple[PackedScan, SourceScan | None, torch.device]


@dataclass(frozen=True)
class AnatomyTask(TrainingTask[AnatomySource]):
    name: str = "anatomy"
    design: Design = ANATOMY
    synthesis: SynthesisSettings = field(
        default_factory=lambda: SynthesisSettings(clots=(0, 12), trunk_hu=(70, 700), collapse=0.35)
    )

    def weight(self, scan: PackedScan) -> float:
        return PHANTOM_WEIGHT if scan.phantom else 1

    def load(self, scan: PackedScan, device: torch.device) -> AnatomySource:
        return scan, SourceScan.of(scan.chest, device) if scan.chest else None, device

    def example(self, rng: np.random.Generator, loaded: AnatomySource) -> Example:
        scan, source, device = loaded
        hu = upload(scan.coded_hu.decode(), device)
        if source:
            stride = BODY_SPACING_MM // CHEST_SPACING_MM
            chest = synthesise_scene(rng, source, self.synthesis).hu[::stride, ::stride, ::stride]
            hu[tuple(slice(a, a + n) for a, n in zip(source.chest.origin_zyx, chest.shape, strict=True))] = (
                chest
            )
        places = [
            (0.5, np.argwhere(scan.labels == Structure.TRUNK)),
            (0.5, rng.uniform(0.15, 0.85, (64, 3)) * hu.shape),
        ]
        return Example(hu, upload(scan.labels, device), places)

    def patches(self, rng: np.random.Generator, example: Example, count: int, side: int) -> Patches:
        centres = choose_places(rng, example.places, count) + rng.uniform(-0.25, 0.25, (count, 3)) * side
        grid = sampling_grid(
            rng, centres, (side,) * 3, Poses(turn_degrees=10, scale=0.13, warp=2.2), example.hu
        )
        hu = other_scanner(rng, cut_hu(example.hu, grid), most_noise_hu=70, fine=False)
        scanned = _field_of_view(rng, count, side, hu.device)
        target = cut(example.target, grid, "nearest") * scanned
        return Patches(torch.where(scanned, hu, AIR_HU), target.byte(), grid)

    def loss(self, logits: Tensor, target: Tensor) -> Tensor:
        truth = (
            target[:, None] == torch.arange(len(Structure), device=target.device)[:, None, None, None]
        ).float()
        said, true = (volume.transpose(0, 1)[1:] for volume in (logits.softmax(1), truth))
        return -2 * (logits.log_softmax(1) * truth).sum(1).mean() + dice_loss(said, true, slack=50)


def _field_of_view(rng: np.random.Generator, count: int, side: int, device: torch.device) -> Tensor:
    """Scans that end early or were reconstructed small, so that coverage is measured right up to the cut."""
    ends = side * (0.5 + np.array([[-1], [1]]) * rng.uniform(0.05, 1.2, (2, count)))
    circle = [*rng.uniform(0.3, 0.7, (2, count)) * side, rng.uniform(30, 130, count)]
    low, high, y, x, radius = upload([*ends, *circle], device)[:, :, None, None, None]
    index = torch.arange(side, device=device)
    z = index[:, None, None]
    return torch.logical_and((z >= low) & (z <= high), torch.hypot(index[:, None] - y, index - x) <= radius)
