"""A chest on the training device, split into its tissue and the contrast that flows through it."""

from dataclasses import dataclass, replace
from functools import reduce
from operator import or_
from typing import Self

import numpy as np
import torch
from torch import Tensor

from appliance.analysis.anatomy.structures import ARTERIES, LUNGS, Structure
from appliance.analysis.quality.contrast import BLOOD_HU
from export.pack import Chest
from export.synthesis.fields import blur, blur_within, grow
from export.synthesis.landmarks import Landmarks

LUNG_HU = -880
#: The most that real clot takes up.
CLOT_MAX_HU = 90
#: The usual noise counts as this many voxels, for a part of a chest that has no wide lumen to measure it in.
USUAL_NOISE_HU, _FEW_VOXELS = 15.0, 50
_WIDEST_VEIN_MM = 6


@dataclass(frozen=True, eq=False)
class SourceScan:
    landmarks: Landmarks
    #: The scan as it would be without contrast, noise and all.
    tissue_hu: Tensor
    iodine_hu: Tensor
    #: From 0 in the right heart and the arteries to 1 in the veins and the aorta.
    venous: Tensor
    vessels: Tensor
    artery: Tensor
    vein: Tensor
    lung: Tensor
    clot: Tensor
    #: These two stay on the device, since fetching a number would make the host wait for all queued work.
    noise_hu: Tensor
    #: Where undiluted contrast casts streaks from.
    vena_cava_zyx: Tensor

    @classmethod
    def of(cls, chest: Chest, device: torch.device) -> Self:
        hu, labels, clot = (torch.from_numpy(a).to(device) for a in (chest.hu(), chest.labels, chest.clot))
        return cls.split(Landmarks.of(chest), hu, labels, clot)

    @classmethod
    def split(cls, landmarks: Landmarks, hu: Tensor, labels: Tensor, clot: Tensor) -> Self:
        def mask(*structures: Structure) -> Tensor:
            return reduce(or_, (labels == structure for structure in structures))

        vessels = labels >= Structure.TRUNK
        venous = blur_within(mask(Structure.VEIN, Structure.AORTA).float(), vessels, 1.2)
        lumen_hu = landmarks.artery_hu + venous * (landmarks.vein_hu - landmarks.artery_hu)
        # The noise of a wide lumen must stay behind when its contrast is taken out.
        interior = ~grow(~vessels, 2) & ~grow(clot, 2)
        level_hu = torch.where(interior, blur_within(hu, interior, 1.0), hu)
        iodine_hu = _iodine_hu(level_hu, lumen_hu) * blur(grow(vessels, 2).float(), 0.6)
        iodine_hu = torch.where(grow(clot, 1), (hu - CLOT_MAX_HU).clamp(min=0), iodine_hu)
        return cls(
            landmarks=landmarks,
            tissue_hu=hu - iodine_hu,
            iodine_hu=iodine_hu,
            venous=venous,
            vessels=vessels,
            artery=mask(*ARTERIES),
            vein=mask(Structure.VEIN),
            lung=mask(*LUNGS),
            clot=clot,
            noise_hu=_noise_hu(hu - level_hu, interior & mask(*ARTERIES)),
            vena_cava_zyx=_brightest_in_upper_half(hu * mask(Structure.RIGHT_HEART)),
        )

    def with_veins_for_arteries(self) -> Self:
        """The left heart is labelled with the veins, and is kept clear of clot by its width."""
        old = self.landmarks
        veins = replace(old.veins, hu=np.where(old.veins.radius_mm < _WIDEST_VEIN_MM, old.veins.hu, -np.inf))
        new = replace(old, arteries=veins, veins=old.arteries, artery_hu=old.vein_hu, vein_hu=old.artery_hu)
        return replace(self, landmarks=new, venous=1 - self.venous, artery=self.vein, vein=self.artery)


def _noise_hu(residue_hu: Tensor, lumen: Tensor) -> Tensor:
    squares = (residue_hu * lumen).square().sum() + _FEW_VOXELS * USUAL_NOISE_HU**2
    return (squares / (lumen.sum() + _FEW_VOXELS)).sqrt()


def _brightest_in_upper_half(hu: Tensor) -> Tensor:
    depth, rows, columns = hu.shape
    voxel = hu[depth // 2 :].argmax()
    return torch.stack([depth // 2 + voxel // (rows * columns), voxel // columns % rows, voxel % columns])


def _iodine_hu(hu: Tensor, lumen_hu: Tensor) -> Tensor:
    """A voxel at a vessel's edge mixes blood with soft tissue, or, as far as air is near, with lung."""
    against_tissue = hu - BLOOD_HU
    against_lung = (hu - LUNG_HU) / (lumen_hu - LUNG_HU) * (lumen_hu - BLOOD_HU)
    air = blur(((BLOOD_HU - hu) / (BLOOD_HU - LUNG_HU)).clamp(0, 1), 0.8)
    beside_air = torch.minimum(against_lung, against_tissue + 1.3 * air * (BLOOD_HU - LUNG_HU))
    return torch.maximum(against_tissue, beside_air).clamp(min=0)
