"""A chest on the training device, split into its tissue and the contrast that flows through it."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from appliance.detection.contrast import BLOOD_HU
from appliance.detection.structures import ARTERIES, LUNGS, Structure
from export.pack import Chest
from export.synthesis.fields import Spheres, blur, blur_within, grow, random_field

LUNG_HU = -880
#: The most that real clot takes up.
CLOT_MAX_HU = 90


@dataclass(frozen=True, eq=False)
class Host:
    """The volumes hold the whole chest or a part of it. Points and trees stay in the chest's indices."""

    chest: Chest
    #: The scan as it would be without contrast, noise and all.
    tissue_hu: Tensor
    iodine_hu: Tensor
    #: From 0 in the right heart and the arteries to 1 in the veins and the aorta.
    venous: Tensor
    #: The venae cavae and the right heart, which the contrast enters before it has mixed with the blood.
    inflow: Tensor
    artery: Tensor
    lung: Tensor
    clot: Tensor
    clot_zyx: np.ndarray
    noise_hu: float
    #: Where undiluted contrast casts streaks from.
    vena_cava_zyx: np.ndarray
    origin_zyx: tuple[int, ...] = (0, 0, 0)
    spacing_mm: int = 1

    @classmethod
    def of(cls, chest: Chest, device: torch.device) -> Self:
        hu, labels, clot = (torch.from_numpy(a).to(device) for a in (chest.hu(), chest.labels, chest.clot))

        def mask(*structures: Structure) -> Tensor:
            return torch.isin(labels, torch.tensor(structures, dtype=labels.dtype, device=device))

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
        return cls(
            chest=chest,
            tissue_hu=hu - iodine_hu,
            iodine_hu=iodine_hu,
            venous=venous,
            inflow=(2 * blur(mask(Structure.RIGHT_HEART).float(), 1.2) - 0.6).clamp(0, 1).square(),
            artery=mask(*ARTERIES),
            lung=mask(*LUNGS),
            clot=clot,
            clot_zyx=_in_each_clot(chest.clot),
            noise_hu=float((hu - level_hu)[interior & mask(Structure.TRUNK)].std().nan_to_num(10)),
            vena_cava_zyx=np.add(brightest, (len(hu) // 2, 0, 0)),
        )

    def around(self, centre_zyx: np.ndarray, side: int) -> Self:
        """A cube of the whole chest, moved to lie inside it."""
        low = np.minimum(np.rint(centre_zyx) - side // 2, np.subtract(self.lung.shape, side)).clip(0)
        origin = tuple(map(int, low))
        return replace(self._cut(tuple(slice(a, a + side) for a in origin)), origin_zyx=origin)

    def coarse(self, spacing_mm: int) -> Self:
        """Every so-manyth voxel of the whole chest."""
        return replace(self._cut((slice(None, None, spacing_mm),) * 3), spacing_mm=spacing_mm)

    def _cut(self, region: tuple[slice, ...]) -> Self:
        volumes: dict[str, Any] = {
            name: value[region].contiguous()
            for name, value in vars(self).items()
            if isinstance(value, Tensor)
        }
        return replace(self, **volumes)

    def to_voxels(self, points_zyx: np.ndarray) -> np.ndarray:
        return np.asarray((points_zyx - self.origin_zyx) / self.spacing_mm)

    def holds(self, points_zyx: np.ndarray) -> np.ndarray:
        voxels = self.to_voxels(points_zyx)
        return np.asarray(((voxels >= 0) & (voxels < self.lung.shape)).all(axis=1))

    def place(self, spheres: Spheres) -> Spheres:
        """Those that reach into the volumes, in their voxels."""
        centres, radii = self.to_voxels(spheres[:, :3]), spheres[:, 3:4] / self.spacing_mm
        near = ((centres > -radii - 1) & (centres < self.lung.shape + radii)).all(axis=1)
        return np.hstack([centres, radii, spheres[:, 4:]], dtype=np.float32)[near]

    def noise(self, scale_mm: float) -> Tensor:
        """Smooth, and of about unit variance."""
        return random_field(self.venous, scale_mm / self.spacing_mm)


def _iodine_hu(hu: Tensor, lumen_hu: Tensor) -> Tensor:
    """A voxel at a vessel's edge mixes blood with soft tissue, or, as far as air is near, with lung."""
    against_tissue = hu - BLOOD_HU
    against_lung = (hu - LUNG_HU) / (lumen_hu - LUNG_HU) * (lumen_hu - BLOOD_HU)
    air = blur(((BLOOD_HU - hu) / (BLOOD_HU - LUNG_HU)).clamp(0, 1), 0.8)
    beside_air = torch.minimum(against_lung, against_tissue + 1.3 * air * (BLOOD_HU - LUNG_HU))
    return torch.maximum(against_tissue, beside_air).clamp(min=0)


def _in_each_clot(clot: np.ndarray) -> np.ndarray:
    """Voxels of the real emboli, the small ones more densely than the large."""
    parts = (
        ndimage.value_indices(ndimage.label(clot, np.ones((3, 3, 3)))[0], ignore_value=0)
        if clot.any()
        else {}
    )
    voxels = [np.stack(part, axis=1) for part in parts.values()]
    return np.concatenate([np.empty((0, 3)), *(part[:: int(len(part) ** 0.5)] for part in voxels)])
