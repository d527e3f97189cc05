"""A whole body on the training device, with all that its scenes share. Sizes are in voxels of 3 mm."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from appliance.analysis.anatomy.segmentation import SOLID_HU
from appliance.analysis.anatomy.structures import ARTERIES, LUNGS, PARTS, Chamber, Part, Structure
from appliance.analysis.masks import box_around
from appliance.analysis.quality.contrast import BLOOD_HU
from export.synthesis.fields import blur, grow

#: The parts that a bolus fills together, in the order in which it reaches them.
BLOOD_POOLS: tuple[tuple[Part, ...], ...] = (
    (Structure.RIGHT_HEART, Chamber.RIGHT_ATRIUM, Chamber.RIGHT_VENTRICLE),
    ARTERIES,
    (Structure.VEIN, Chamber.LEFT_ATRIUM, Chamber.LEFT_VENTRICLE),
    (Structure.AORTA,),
)
_MARGIN = 2
_MYOCARDIUM = 4


@dataclass(frozen=True, eq=False)
class Thorax:
    """The box around the lungs and the vessels. Masks and points are those of the box."""

    box: tuple[slice, ...]
    #: What contrast adds to each of BLOOD_POOLS.
    enhancement_hu: tuple[float, ...]
    part_index: Tensor
    right_heart: Tensor
    myocardium: Tensor
    artery: Tensor
    #: The share of a voxel's surroundings that is artery, and that is blood of any kind.
    artery_share: Tensor
    blood_share: Tensor
    #: Pulmonary arteries and veins.
    vessel: Tensor
    within_pleura: Tensor
    #: The parts as they are labelled once the vessels in the lungs no longer show.
    without_vessels: Tensor
    fork_zyx: np.ndarray
    lumen_zyx: np.ndarray
    hilum_zyx: np.ndarray

    @classmethod
    def of(cls, hu: Tensor, parts: Tensor, device: torch.device) -> Self:
        tight = box_around((parts > 0).numpy())
        box = tuple(slice(max(axis.start - _MARGIN, 0), axis.stop + _MARGIN) for axis in tight)
        hu, parts = hu[box], parts[box]

        def mask(*wanted: Part) -> Tensor:
            return torch.tensor([part in wanted for part in PARTS.values()])[parts.long()]

        artery, vessel = mask(*ARTERIES), mask(Structure.ARTERY, Structure.VEIN)
        artery_share = blur(artery.float(), 1.0)
        right, left = (blur(mask(lung).float(), 1.5) for lung in LUNGS)
        nearest_lung = torch.where(right > left, *LUNGS).byte()
        pools = [hu[mask(*pool)] for pool in BLOOD_POOLS]
        return cls(
            box=box,
            enhancement_hu=tuple(float(pool.quantile(0.65)) - BLOOD_HU if len(pool) else 0 for pool in pools),
            part_index=parts.to(device, torch.int32),
            right_heart=mask(*BLOOD_POOLS[0]).to(device),
            myocardium=grow(mask(Chamber.LEFT_VENTRICLE), _MYOCARDIUM).to(device),
            artery=artery.to(device),
            artery_share=artery_share.to(device),
            blood_share=blur((parts >= Structure.TRUNK).float(), 0.6).to(device),
            vessel=vessel.to(device),
            within_pleura=(grow(mask(*LUNGS), 1) | vessel).to(device),
            without_vessels=torch.where(vessel & (right + left > 0.4), nearest_lung, parts).to(device),
            fork_zyx=(grow(mask(Structure.TRUNK), 1) & mask(Structure.ARTERY)).nonzero().numpy(),
            lumen_zyx=(artery_share > 0.6).nonzero().numpy(),
            hilum_zyx=((artery_share > 0.3) & mask(Structure.ARTERY)).nonzero().numpy(),
        )


@dataclass(frozen=True, eq=False)
class BodyScan:
    """Everything that needs a look at the voxels is worked out here, so that no scene waits for the GPU."""

    hu: Tensor
    parts: Tensor
    #: The air before and behind the patient.
    room: Tensor
    #: The soft tissue deep in the abdomen, which is all that lies below the heart.
    bowel: Tensor
    bowel_zyx: np.ndarray
    thorax: Thorax | None

    @classmethod
    def of(cls, hu_array: np.ndarray, parts_array: np.ndarray, device: torch.device) -> Self:
        hu, parts = torch.from_numpy(hu_array).float(), torch.from_numpy(parts_array)
        solid, labelled = hu > SOLID_HU, parts > 0
        # Seen from behind or from the front, the room ends at the first tissue that is three voxels thick.
        thick = solid & solid.roll(1, 1) & solid.roll(-1, 1) | labelled
        room = ((thick.cumsum(1) == 0) | (thick.flip(1).cumsum(1) == 0).flip(1)) & ~solid
        below_heart = (parts >= min(Chamber)).any((1, 2)).cumsum(0)[:, None, None] == 0
        bowel = below_heart & ~grow(labelled, 2) & ~grow(hu < -400, 5) & (hu < 200)
        return cls(
            hu=hu.to(device),
            parts=parts.to(device),
            room=room.to(device),
            bowel=bowel.to(device),
            bowel_zyx=bowel.nonzero()[::37].numpy().copy(),
            thorax=Thorax.of(hu, parts, device) if labelled.any() else None,
        )
