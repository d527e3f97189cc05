"""The task of the paper's narrow U-Nets: slabs from parts of chests, thick with clots and decoys."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from export.synthesis.fields import grain, grow, upload
from export.synthesis.scene import SynthesisSettings
from export.synthesis.source import SourceScan
from export.training.augment import Poses, cut, other_scanner, sampling_grid
from export.training.detector import ARTERY, CLOT, DOUBTFUL, DetectorTask, vessel_points
from export.training.task import Example, Patches, choose_places

#: A part of this size is painted in a twentieth of the time of a chest.
PART_MM = 96
#: Voxels at its border, which filters spoil.
_RIM = 3
_POSES = Poses(turn_degrees=12, scale=0.15, warp=0.7, mirrored=0.5)
#: The order of a chest's axes in an axial, a coronal and a sagittal slab.
_PLANES = np.eye(3)[[[0, 1, 2], [1, 0, 2], [2, 0, 1]]].swapaxes(1, 2)
_BESIDE_CLOT = 8
#: A blob of fewer pixels than this counts for less than a whole one.
_SPECK = 30
#: At 0 every pixel would count the same, and at 1 every blob.
_EVENNESS = 0.5
#: A false alarm costs this many misses.
_FALSE_COST = 2.0


@dataclass(frozen=True)
class SliceTask(DetectorTask):
    name: str = "slices"
    synthesis: SynthesisSettings = SynthesisSettings(clots=(1, 6), decoys=0.4, collapse=0.15)  # noqa: RUF009 - frozen
    mined: float = 0.25

    def example(self, rng: np.random.Generator, source: SourceScan) -> Example:
        anywhere = rng.random((64, 3)) * source.lung.shape
        places = [(0.65, vessel_points(rng, source)), (0.2, source.clot_zyx), (0.15, anywhere)]
        part = super().example(rng, source.around(choose_places(rng, places, 1)[0], PART_MM))
        target = part.target.byte()
        target |= _BESIDE_CLOT * grow(target & (CLOT | DOUBTFUL) != 0, 2).byte()
        hu = other_scanner(rng, part.hu[None], most_noise_hu=25, fine=True)[0]
        inner = (slice(_RIM, -_RIM),) * 3
        places = [(share, points[part.holds(points)] - _RIM) for share, points in part.places]
        return Example(hu[inner].contiguous(), target[inner].float(), places)

    def patches(self, rng: np.random.Generator, example: Example, count: int, side: int) -> Patches:
        slicing = self.design.slicing
        assert slicing is not None
        spacings_mm = np.full((count, 1, 3), self.design.spacing_mm)
        if not slicing.cubic:
            spacings_mm[:, 0, 0] = rng.lognormal(0, 0.4, count)
        frames = _PLANES[rng.choice(slicing.axes, count)] * spacings_mm
        shifts = rng.uniform(-1, 1, (count, 3, 1)) * [[1.5], [0.3 * side], [0.3 * side]]
        centres = choose_places(rng, example.places, count) + (frames @ shifts)[..., 0]
        grid = sampling_grid(rng, centres, (slicing.slab, side, side), _POSES, example.hu, frames)
        middle = grid[:, slicing.slab // 2, None]
        # The pack's 1 mm voxels have lost the finest of a scan's noise.
        hu = cut(example.hu, grid, padding="reflection")
        noise = upload(50 * rng.random((count, 1, 1, 1)) ** 2, hu.device)
        hu = torch.addcmul(hu, noise, grain(hu, (rng.uniform(0, 0.7), *[rng.uniform(0, 0.8)] * 2)))
        return Patches(hu, cut(example.target, middle, "nearest", "reflection").byte()[:, 0], middle[:, 0])

    def inputs(self, hu: Tensor) -> Tensor:
        return super().inputs(hu)[:, 0].contiguous(memory_format=torch.channels_last)

    def loss(self, logits: Tensor, target: Tensor) -> Tensor:
        """Cross-entropy by the blob, as emboli are counted: by the pixel, a small clot is never learnt."""
        clot, artery, doubtful, beside = (
            (target & bit).bool().float() for bit in (CLOT, ARTERY, DOUBTFUL, _BESIDE_CLOT)
        )
        crowd = _count_nearby(torch.maximum(clot, logits[:, 0].detach().sigmoid()))
        weight = (
            (1 - doubtful) * (_FALSE_COST + (1 - _FALSE_COST) * beside) * (1 + crowd / _SPECK) ** -_EVENNESS
        )
        entropy = functional.binary_cross_entropy_with_logits(logits[:, 0], clot, weight)
        return 30 * entropy + functional.binary_cross_entropy_with_logits(logits[:, 1], artery)

    def false_alarms(self, logits: Tensor, target: Tensor) -> Tensor:
        return logits[:, 0] * (target & _BESIDE_CLOT == 0)


def _count_nearby(image: Tensor) -> Tensor:
    """The sum over some 28 pixels along each axis."""
    blocks = functional.avg_pool2d(image[:, None], 4, divisor_override=1)
    sums = functional.avg_pool2d(blocks, 7, 1, 3, divisor_override=1)
    return functional.interpolate(sums, scale_factor=4)[:, 0]
