"""The anatomy network's task: whole bodies, under any bolus, sick or well, cut off and lying any way."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from appliance.analysis.anatomy.segmentation import SOLID_HU
from appliance.analysis.anatomy.structures import LUNGS, PARTS, Chamber, Part, Structure
from appliance.imaging.volume import AIR_HU
from export.designs import ANATOMY, Design
from export.pack import PackedScan
from export.synthesis.body import synthesise_body
from export.synthesis.body_scan import BodyScan
from export.synthesis.fields import upload
from export.synthesis.scene import SynthesisSettings
from export.training.augment import Poses, cut, cut_hu, other_scanner, sampling_grid
from export.training.task import (
    PHANTOM_WEIGHT,
    Example,
    Patches,
    Places,
    TrainingTask,
    choose_places,
    dice_loss,
)

#: How a body may lie against its header, as steps along z, y and x, each with its share of the patches.
ORIENTATIONS = (
    (0.87, np.diag([1, 1, 1])),
    (0.05, np.diag([1, -1, -1])),  # Prone for supine.
    (0.02, np.diag([-1, 1, -1])),  # Feet first for head first.
    (0.01, np.diag([-1, -1, 1])),  # Both.
    (0.01, np.diag([-1, 1, 1])),  # Slices in reverse.
    (0.01, np.diag([1, 1, -1])),  # Mirrored, as in situs inversus.
    (0.01, np.diag([1, -1, 1])),
    (0.01, np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])),  # On either side.
    (0.01, np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])),
)
#: A bit of the target. Such a body is asked only for lung and blood, or left and right would be unlearnt.
_WRONG_WAY = 64
#: The share of patches that are cut around each part. The rest are cut anywhere in the body.
PLACES: dict[Part, float] = {Structure.TRUNK: 0.25, Chamber.LEFT_ATRIUM: 0.2, Chamber.RIGHT_VENTRICLE: 0.2}
#: How far each part's middle may be shrunk or magnified, so that few hearts stand for strained ones too.
SWELLINGS: dict[Part, tuple[float, float]] = {
    Chamber.RIGHT_VENTRICLE: (-0.25, 0.45),
    Chamber.LEFT_VENTRICLE: (-0.45, 0.3),
}
_SWELLING_VOXELS = 9
CUT_OFF_SHARE = 0.3
#: In voxels. It makes an empty answer to an empty truth perfect.
_DICE_SLACK = 15
#: Neighbouring voxels teach the same, and scoring every one would take a third of a step on a CPU.
_LOSS_STRIDE = 5


@dataclass(frozen=True, eq=False)
class Body:
    scan: BodyScan
    places: Places
    #: The middle of each part in SWELLINGS that the scan shows.
    middles_zyx: dict[Part, np.ndarray]


@dataclass(frozen=True, eq=False, kw_only=True)
class BodyExample(Example):
    middles_zyx: dict[Part, np.ndarray]


@dataclass(frozen=True)
class AnatomyTask(TrainingTask[Body]):
    name: str = "anatomy"
    design: Design = ANATOMY
    synthesis: SynthesisSettings = field(default_factory=SynthesisSettings)

    def weight(self, scan: PackedScan) -> float:
        """A scan that was packed without chambers would teach that hearts have none."""
        return 0 if scan.chambers is None else PHANTOM_WEIGHT if scan.phantom else 1

    def load(self, scan: PackedScan, device: torch.device) -> Body:
        assert scan.chambers is not None
        hu, parts = scan.coded_hu.decode(), np.maximum(scan.labels, scan.chambers)
        voxels = {part: np.argwhere(parts == part) for part in (*PLACES, *SWELLINGS) if part in parts}
        places = [(share, voxels[part]) for part, share in PLACES.items() if part in voxels]
        anywhere = np.argwhere((hu > SOLID_HU) | (parts > 0))[::101]
        return Body(
            BodyScan.of(hu, parts, device),
            [*places, (1 - sum(PLACES.values()), anywhere)],
            {part: voxels[part].mean(axis=0) for part in SWELLINGS if part in voxels},
        )

    def example(self, rng: np.random.Generator, body: Body) -> BodyExample:
        hu, parts = synthesise_body(rng, body.scan)
        return BodyExample(hu, parts.float(), body.places, middles_zyx=body.middles_zyx)

    def patches(self, rng: np.random.Generator, example: Example, count: int, side: int) -> Patches:
        assert isinstance(example, BodyExample)
        centres = choose_places(rng, example.places, count) + rng.uniform(-0.2, 0.2, (count, 3)) * side
        shares, frames = zip(*ORIENTATIONS, strict=True)
        poses = Poses(turn_degrees=9, scale=0.11, warp=1.8)
        lies = rng.choice(len(frames), count, p=shares)
        grid = sampling_grid(rng, centres, (side,) * 3, poses, example.hu, np.array(frames)[lies])
        for part, middle_zyx in example.middles_zyx.items():
            grid = _swollen(grid, example.hu, middle_zyx, rng.uniform(*SWELLINGS[part]))
        hu = other_scanner(rng, cut_hu(example.hu, grid), most_noise_hu=70, fine=False)
        target = cut(example.target, grid, "nearest")
        if rng.random() < CUT_OFF_SHARE:
            scanned = _field_of_view(rng, count, side, hu.device)
            hu, target = torch.where(scanned, hu, AIR_HU), target * scanned
        wrong_way = upload(_WRONG_WAY * (lies > 0), hu.device)[:, None, None, None]
        return Patches(hu, (target + wrong_way).byte(), grid)

    def loss(self, logits: Tensor, target: Tensor) -> Tensor:
        """Cross-entropy, and Dice so that the small parts count as much as the lungs."""
        logs = logits.movedim(1, -1).flatten(0, -2)[::_LOSS_STRIDE].log_softmax(1)
        marks = target.flatten()[::_LOSS_STRIDE, None]
        upright, part = marks < _WRONG_WAY, marks % _WRONG_WAY
        parts = torch.arange(len(PARTS), device=target.device)
        truth = (part == parts) & upright
        accepted = truth | (~upright & (_tissue(part) == _tissue(parts)))
        entropy = -logs.where(accepted, -torch.inf).logsumexp(1).mean()
        return dice_loss((logs.exp() * upright).T[1:], truth.T[1:], _DICE_SLACK) + 2 * entropy


def _tissue(part: Tensor) -> Tensor:
    """0 for no part, 1 for lung and 2 for blood."""
    return (part > 0).byte() + (part > max(LUNGS))


def _swollen(grid: Tensor, like: Tensor, middle_zyx: np.ndarray, swelling: float) -> Tensor:
    """Draws a sampling grid towards a point, which magnifies what lies there."""
    sides = np.array(like.shape)
    middle, scale = upload([((2 * middle_zyx + 1) / sides - 1)[::-1], sides[::-1] / 2], grid.device)
    offset = grid - middle
    squares = offset.square() @ (scale / _SWELLING_VOXELS).square()
    return torch.sub(grid, offset * torch.exp(-squares.clamp(max=40) / 2)[..., None], alpha=swelling)


def _field_of_view(rng: np.random.Generator, count: int, side: int, device: torch.device) -> Tensor:
    """Scans that end early or were reconstructed small, so that coverage is measured right up to the cut."""
    ends = side * (0.5 + np.array([[-1], [1]]) * rng.uniform(0.05, 0.8, (2, count)))
    circle = [*rng.uniform(0.3, 0.7, (2, count)) * side, rng.uniform(28, 80, count)]
    low, high, y, x, radius = upload([*ends, *circle], device)[:, :, None, None, None]
    index = torch.arange(side, device=device)
    z = index[:, None, None]
    return torch.logical_and((z >= low) & (z <= high), torch.hypot(index[:, None] - y, index - x) <= radius)
