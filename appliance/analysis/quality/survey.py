"""What a coarse sample of the pixels says without a network: its scale, and which body part it may show."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from appliance.imaging import sections
from appliance.imaging.grid import Floats, Grid
from appliance.imaging.sections import FAT_HU, TISSUE_HU, Mask
from appliance.imaging.volume import Volume

_SECTION_STEP_MM = 8
#: No part of the body is this dense over this share of a scan. Water is, if the intercept is left out.
BONE_HU, MAX_BONE_SHARE = 800, 0.15
#: Of all that is not air. In 17 real scans and two heads it was at least 0.41.
MIN_SOFT_TISSUE_SHARE = 0.15
#: Of the tissue. It was at least 0.16 in those scans, and 0.07 in the heads.
MIN_FAT_SHARE = 0.02
#: Of the tissue too. It was at least 0.19 in 15 real chests, and 0.13 at most with 100 or 200 HU taken off.
MUSCLE_HU, MIN_MUSCLE_SHARE = (15, 100), 0.12
#: Little but dense lung lies in this range, unless the fat has been shifted into it.
UNDER_FAT_HU = (-350, -170)
#: In the same scans the darkest air lay under -1020 HU, and the darkest tenth of tissue under -85 HU.
MAX_AIR_HU, MAX_DARK_TISSUE_HU = -940, -60
#: So many pixels share the lowest value only if it is air, or if all that was darker has been cut off.
MAX_FLOOR_SHARE = 0.15
#: A section is a head's if a ring of bone holds this much soft tissue, and this share of all its tissue.
SKULL_HU, MIN_BRAIN_CM2, MIN_BRAIN_SHARE = 400, 60, 0.5


@dataclass(frozen=True, eq=False)
class Survey:
    hu: NDArray[np.int16]
    grid: Grid

    @classmethod
    def of(cls, volume: Volume) -> Survey:
        z = max(round(_SECTION_STEP_MM / volume.grid.spacing_mm[0]), 1)
        hu, (y, x) = sections.coarsen(volume.hu[::z], volume.grid.spacing_mm[1:].tolist())
        depth, rows, columns = hu.shape
        return cls(hu.copy(), Grid((depth, rows, columns), volume.grid.affine * [z, y, x, 1]))

    def turned(self, turn: Floats) -> Survey:
        return Survey(self.hu, self.grid.turned(turn))

    @cached_property
    def lung(self) -> Mask:
        """What is as dark as lung and lies within the body. Bowel gas and a table's foam may be among it."""
        return sections.lung_like(self.hu)

    @property
    def lung_ml(self) -> float:
        return int(self.lung.sum()) * self.grid.voxel_ml

    @property
    def lung_share(self) -> float:
        """The share of the body that is lung, which depends on neither its size nor the stated spacing."""
        return int(self.lung.sum()) / max(int(np.sum(self.lung | (self.hu > TISSUE_HU))), 1)

    def is_lung(self, points_lps: Floats) -> Mask:
        return np.asarray(self.lung[self.grid.nearest_voxels(points_lps)])

    def shows_skull(self) -> bool:
        tissue = self.hu > TISSUE_HU
        brain = (tissue & (self.hu < SKULL_HU) & sections.ringed_by(self.hu >= SKULL_HU)).sum(axis=(1, 2))
        is_large = brain * np.prod(self.grid.spacing_mm[1:]) / 100 >= MIN_BRAIN_CM2
        return bool((is_large & (brain >= MIN_BRAIN_SHARE * tissue.sum(axis=(1, 2)))).any())

    def wrong_scale(self) -> str | None:
        """What shows that the values are not Hounsfield units, if anything does."""
        hu, tissue = self.hu, self.hu[self.hu > TISSUE_HU]
        if np.mean(hu > BONE_HU) > MAX_BONE_SHARE:
            return "the whole body reads as dense as bone"
        if sections.soft_tissue_share(hu) < MIN_SOFT_TISSUE_SHARE:
            return "almost nothing reads as soft tissue"
        if (floor_hu := hu.min()) > MAX_AIR_HU and np.mean(hu == floor_hu) > MAX_FLOOR_SHARE:
            return f"nothing reads under {floor_hu} HU"
        # Padding is the same in every section, and says nothing of the scale.
        imaged = hu[:, hu.min(axis=0) < hu.max(axis=0)]
        if imaged.size and np.mean(imaged < TISSUE_HU) > 0.05:
            air_hu = np.quantile(imaged, 0.002)
            if air_hu > MAX_AIR_HU and np.quantile(tissue, 0.1) > MAX_DARK_TISSUE_HU:
                return f"air reads as {air_hu:.0f} HU"
        if np.mean((FAT_HU[0] < tissue) & (tissue < FAT_HU[1])) < MIN_FAT_SHARE:
            return "nothing reads as fat"
        muscle, under_fat = (
            np.sum((low < imaged) & (imaged < high)) for low, high in (MUSCLE_HU, UNDER_FAT_HU)
        )
        if muscle < min(under_fat, MIN_MUSCLE_SHARE * np.sum(imaged > TISSUE_HU)):
            return "almost nothing reads as muscle"
        return None
