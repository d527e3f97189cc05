"""What each network is shown, and how its answers are marked."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from appliance.detection.structures import Structure
from appliance.imaging.volume import AIR_HU
from export.designs import ANATOMY, DETECTOR, Design
from export.pack import BODY_SPACING_MM, PackedScan
from export.synthesis.clots import choose_nodes
from export.synthesis.fields import upload
from export.synthesis.host import Host
from export.synthesis.scene import Palette, paint_scene
from export.training.augment import Poses, cut, cut_hu, other_scanner, sampling_grid

#: A phantom is there so that the demo's chests are no strangers, and teaches little about patients.
PHANTOM_WEIGHT = 0.3
#: Bits of the detector's target.
_CLOT, _DOUBTFUL, _ARTERY = 1, 2, 4


@dataclass(frozen=True, eq=False)
class Example:
    """A painted scan, and places in it to cut patches from, each kind with its share."""

    hu: Tensor
    target: Tensor
    places: list[tuple[float, np.ndarray]]

    def centres(self, rng: np.random.Generator, count: int) -> np.ndarray:
        shares, kinds = zip(*((share, points) for share, points in self.places if len(points)), strict=True)
        return np.array(
            [
                rng.choice(kinds[kind])
                for kind in rng.choice(len(kinds), count, p=np.divide(shares, sum(shares)))
            ]
        )


@dataclass(frozen=True)
class Lesson(ABC):
    design: Design
    palette: Palette

    @abstractmethod
    def weight(self, scan: PackedScan) -> float:
        """How often the scan is shown, against the others."""

    @abstractmethod
    def example(
        self, rng: np.random.Generator, scan: PackedScan, host: Host | None, device: torch.device
    ) -> Example: ...

    @abstractmethod
    def patches(
        self, rng: np.random.Generator, example: Example, count: int, side: int
    ) -> tuple[Tensor, Tensor]:
        """Attenuation and targets."""

    @abstractmethod
    def loss(self, logits: Tensor, target: Tensor) -> Tensor: ...


@dataclass(frozen=True)
class DetectorLesson(Lesson):
    design: Design = DETECTOR
    palette: Palette = field(default_factory=Palette)

    def weight(self, scan: PackedScan) -> float:
        """Real emboli and thin slices are what the detector will meet, and are scarce."""
        if scan.chest is None:
            return 0
        return (
            PHANTOM_WEIGHT if scan.phantom else 1 + 0.6 * (scan.chest.slice_mm <= 2) + scan.chest.clot.any()
        )

    def example(
        self, rng: np.random.Generator, scan: PackedScan, host: Host | None, device: torch.device
    ) -> Example:
        assert host is not None
        scene, chest = paint_scene(rng, host, self.palette), host.chest
        vessels = [
            tree.index_zyx[choose_nodes(rng, tree, 64, AIR_HU)] for tree in (chest.arteries, chest.veins)
        ]
        places = [
            (0.35, scene.clot_centres),
            (0.45, host.clot_zyx),
            (0.12, scene.decoy_centres),
            (0.25, np.concatenate(vessels)),
            (0.2, rng.random((64, 3)) * scene.hu.shape),
        ]
        target = scene.clot.byte() * _CLOT + scene.doubtful.byte() * _DOUBTFUL + host.artery.byte() * _ARTERY
        return Example(scene.hu, target.float(), places)

    def patches(
        self, rng: np.random.Generator, example: Example, count: int, side: int
    ) -> tuple[Tensor, Tensor]:
        centres = example.centres(rng, count) + rng.uniform(-0.35, 0.35, (count, 3)) * side
        poses = Poses(turn_degrees=14, scale=0.13, warp=1.3, mirrored=0.5, tumbled=0.2)
        grid = sampling_grid(rng, centres, side, poses, example.hu)
        hu = other_scanner(rng, cut_hu(example.hu, grid), most_noise_hu=45, fine=True)
        return hu, cut(example.target, grid, "nearest").byte()

    def loss(self, logits: Tensor, target: Tensor) -> Tensor:
        """Dice is taken patch by patch, so that a small clot or a lone false alarm counts."""
        clot, artery = ((target & bit).bool().float() for bit in (_CLOT, _ARTERY))
        certain = (target & _DOUBTFUL == 0).float()
        entropy = functional.binary_cross_entropy_with_logits(logits[:, 0], clot, certain)
        side_task = functional.binary_cross_entropy_with_logits(logits[:, 1], artery)
        return 10 * entropy + _dice_loss(logits[:, 0].sigmoid() * certain, clot, slack=60) + side_task


@dataclass(frozen=True)
class AnatomyLesson(Lesson):
    design: Design = ANATOMY
    palette: Palette = field(
        default_factory=lambda: Palette(clots=(0, 12), trunk_hu=(70, 700), collapse=0.35)
    )

    def weight(self, scan: PackedScan) -> float:
        return PHANTOM_WEIGHT if scan.phantom else 1

    def example(
        self, rng: np.random.Generator, scan: PackedScan, host: Host | None, device: torch.device
    ) -> Example:
        hu = upload(scan.coded_hu.decode(), device)
        if host:
            chest = paint_scene(rng, host, self.palette).hu[
                ::BODY_SPACING_MM, ::BODY_SPACING_MM, ::BODY_SPACING_MM
            ]
            hu[tuple(slice(a, a + n) for a, n in zip(host.chest.origin_zyx, chest.shape, strict=True))] = (
                chest
            )
        places = [
            (0.5, np.argwhere(scan.labels == Structure.TRUNK)),
            (0.5, rng.uniform(0.15, 0.85, (64, 3)) * hu.shape),
        ]
        return Example(hu, upload(scan.labels, device), places)

    def patches(
        self, rng: np.random.Generator, example: Example, count: int, side: int
    ) -> tuple[Tensor, Tensor]:
        centres = example.centres(rng, count) + rng.uniform(-0.25, 0.25, (count, 3)) * side
        grid = sampling_grid(rng, centres, side, Poses(turn_degrees=10, scale=0.13, warp=2.2), example.hu)
        hu = other_scanner(rng, cut_hu(example.hu, grid), most_noise_hu=70, fine=False)
        scanned = _field_of_view(rng, count, side, hu.device)
        return torch.where(scanned, hu, AIR_HU), (cut(example.target, grid, "nearest") * scanned).byte()

    def loss(self, logits: Tensor, target: Tensor) -> Tensor:
        truth = (
            target[:, None] == torch.arange(len(Structure), device=target.device)[:, None, None, None]
        ).float()
        said, true = (volume.transpose(0, 1)[1:] for volume in (logits.softmax(1), truth))
        return -2 * (logits.log_softmax(1) * truth).sum(1).mean() + _dice_loss(said, true, slack=50)


def _field_of_view(rng: np.random.Generator, count: int, side: int, device: torch.device) -> Tensor:
    """Scans that end early or were reconstructed small, so that coverage is measured right up to the cut."""
    ends = side * (0.5 + np.array([[-1], [1]]) * rng.uniform(0.05, 1.2, (2, count)))
    circle = [*rng.uniform(0.3, 0.7, (2, count)) * side, rng.uniform(30, 130, count)]
    low, high, y, x, radius = upload([*ends, *circle], device)[:, :, None, None, None]
    index = torch.arange(side, device=device)
    z = index[:, None, None]
    return torch.logical_and((z >= low) & (z <= high), torch.hypot(index[:, None] - y, index - x) <= radius)


def _dice_loss(probability: Tensor, truth: Tensor, slack: float) -> Tensor:
    """The mean over the first axis. `slack`, in voxels, makes an empty answer to an empty truth perfect."""
    shared, total = (volume.flatten(1).sum(1) for volume in (probability * truth, probability + truth))
    return 1 - ((2 * shared + slack) / (total + slack)).mean()
