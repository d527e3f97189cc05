"""A chest on the training device, split into its tissue and the contrast that flows through it."""

from dataclasses import dataclass, replace
from functools import reduce
from operator import or_
from typing import Any, Self

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from appliance.analysis.anatomy.structures import ARTERIES, LUNGS, Structure
from appliance.analysis.emboli.components import CORNERS
from appliance.analysis.quality.contrast import BLOOD_HU
from export.labelling.tree import Tree
from export.pack import Chest
from export.synthesis.fields import blur, blur_within, grow

LUNG_HU = -880
#: The most that real clot takes up.
CLOT_MAX_HU = 90
#: For a part of a chest with too few voxels of wide lumen to measure the noise in.
USUAL_NOISE_HU, _FEW_VOXELS = 15.0, 50


@dataclass(frozen=True, eq=False)
class SourceScan:
    chest: Chest
    #: The scan as it would be without contrast, noise and all.
    tissue_hu: Tensor
    iodine_hu: Tensor
    #: From 0 in the right heart and the arteries to 1 in the veins and the aorta.
    venous: Tensor
    vessels: Tensor
    artery: Tensor
    lung: Tensor
    clot: Tensor
    clot_zyx: np.ndarray
    noise_hu: float
    #: Where undiluted contrast casts streaks from.
    vena_cava_zyx: np.ndarray

    @classmethod
    def of(cls, chest: Chest, device: torch.device) -> Self:
        return cls.split(chest, torch.from_numpy(chest.hu()).to(device))

    @classmethod
    def split(cls, chest: Chest, hu: Tensor) -> Self:
        """Split the attenuation, which lies on the grid of the chest's labels."""
        device = hu.device
        labels, clot = (torch.from_numpy(array).to(device) for array in (chest.labels, chest.clot))

        def mask(*structures: Structure) -> Tensor:
            return reduce(or_, (labels == structure for structure in structures))

        vessels = labels >= Structure.TRUNK
        venous = blur_within(mask(Structure.VEIN, Structure.AORTA).float(), vessels, 1.2)
        lumen_hu = chest.artery_hu + venous * (chest.vein_hu - chest.artery_hu)
        # The noise of a wide lumen must stay behind when its contrast is taken out.
        interior = ~grow(~vessels, 2) & ~grow(clot, 2)
        level_hu = torch.where(interior, blur_within(hu, interior, 1.0), hu)
        iodine_hu = _iodine_hu(level_hu, lumen_hu) * blur(grow(vessels, 2).float(), 0.6)
        iodine_hu = torch.where(grow(clot, 1), (hu - CLOT_MAX_HU).clamp(min=0), iodine_hu)
        right_heart = (hu * mask(Structure.RIGHT_HEART))[len(hu) // 2 :]
        brightest = np.unravel_index(int(right_heart.argmax()), right_heart.shape)
        noise = (hu - level_hu)[interior & mask(*ARTERIES)]
        return cls(
            chest=chest,
            tissue_hu=hu - iodine_hu,
            iodine_hu=iodine_hu,
            venous=venous,
            vessels=vessels,
            artery=mask(*ARTERIES),
            lung=mask(*LUNGS),
            clot=clot,
            clot_zyx=_in_each_clot(chest.clot),
            noise_hu=float(noise.std()) if len(noise) > _FEW_VOXELS else USUAL_NOISE_HU,
            vena_cava_zyx=np.add(brightest, (len(hu) // 2, 0, 0)),
        )

    def around(self, centre_zyx: np.ndarray, side: int) -> Self:
        """A cube of the chest, moved to lie inside it. Of `chest`, only the trees move along."""
        low = (
            np.minimum(np.rint(centre_zyx) - side // 2, np.subtract(self.lung.shape, side))
            .clip(0)
            .astype(int)
        )
        region = tuple(slice(start, start + side) for start in low)

        def moved(tree: Tree) -> Tree:
            index = tree.index_zyx - low
            inside = ((index >= 0) & (index < side)).all(axis=1)
            return replace(tree, index_zyx=index, hu=np.where(inside, tree.hu, -np.inf))

        volumes: dict[str, Any] = {
            name: value[region].contiguous()
            for name, value in vars(self).items()
            if isinstance(value, Tensor)
        }
        return replace(
            self,
            chest=replace(self.chest, arteries=moved(self.chest.arteries), veins=moved(self.chest.veins)),
            clot_zyx=self.clot_zyx - low,
            vena_cava_zyx=self.vena_cava_zyx - low,
            **volumes,
        )


def _iodine_hu(hu: Tensor, lumen_hu: Tensor) -> Tensor:
    """A voxel at a vessel's edge mixes blood with soft tissue, or, as far as air is near, with lung."""
    against_tissue = hu - BLOOD_HU
    against_lung = (hu - LUNG_HU) / (lumen_hu - LUNG_HU) * (lumen_hu - BLOOD_HU)
    air = blur(((BLOOD_HU - hu) / (BLOOD_HU - LUNG_HU)).clamp(0, 1), 0.8)
    beside_air = torch.minimum(against_lung, against_tissue + 1.3 * air * (BLOOD_HU - LUNG_HU))
    return torch.maximum(against_tissue, beside_air).clamp(min=0)


def _in_each_clot(clot: np.ndarray) -> np.ndarray:
    """Voxels of the real emboli, the small ones more densely than the large."""
    parts = ndimage.value_indices(ndimage.label(clot, CORNERS)[0], ignore_value=0) if clot.any() else {}
    voxels = [np.stack(part, axis=1) for part in parts.values()]
    return np.concatenate([np.empty((0, 3)), *(part[:: int(len(part) ** 0.5)] for part in voxels)])
