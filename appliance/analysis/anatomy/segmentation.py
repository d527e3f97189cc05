"""Where the lungs and the great vessels are, from a coarse network over the whole scan."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from appliance.analysis.anatomy.structures import (
    ARTERIES,
    LUNGS,
    PARTS,
    Chamber,
    Part,
    Structure,
    split_parts,
)
from appliance.analysis.masks import box_around, indices_of, narrow, widen
from appliance.domain.result import Side
from appliance.imaging.grid import Floats, Grid
from engines.arrays import Array, array_module, ndimage_module, to_host
from engines.inference import segment
from engines.runner import Runner

#: Smaller islands of lung are stray guesses: bowel gas, the air in a mattress.
MIN_ISLAND_ML = 30
#: A group of labels that stands apart, and is smaller than this share of the largest, is no part of the
#: chest unless it lies above or below it. The foam in a table is as dense as lung.
MIN_GROUP_SHARE = 0.2
#: An embolus is looked for this many coarse voxels around the lungs and arteries, as clot may hide an artery.
REACH = 2
#: And this many around the trunk, since a main artery is easily taken for a vein or, full of clot, missed.
CENTRAL_REACH = 20
#: Lung is darker than this, but the chest wall around it is not.
SOLID_HU = -500
_STRIDE = 4


@dataclass(frozen=True, eq=False)
class Anatomy:
    grid: Grid
    #: A `Structure` for each voxel.
    labels: NDArray[np.uint8]
    #: A `Chamber` or 0 for each voxel. None from a model that knows no chambers.
    chambers: NDArray[np.uint8] | None = None

    def mask(self, *parts: Part) -> NDArray[np.bool_]:
        """A structure takes in its chambers."""
        mask = np.zeros(self.labels.shape, bool)
        for part in parts:
            if (labels := self.chambers if isinstance(part, Chamber) else self.labels) is not None:
                mask |= labels == int(part)
        return mask

    @cached_property
    def lung_lps(self) -> Floats:
        """The centres of all lung voxels."""
        return self.grid.to_lps(indices_of(self.mask(*LUNGS)))

    @cached_property
    def _shell_lps(self) -> Floats:
        """The lung voxels that can be the nearest to a point outside the lungs."""
        lung = self.mask(*LUNGS)
        return self.grid.to_lps(indices_of(lung & ~narrow(lung, 1)))

    @property
    def lung_ml(self) -> float:
        return len(self.lung_lps) * self.grid.voxel_ml

    @cached_property
    def territory(self) -> NDArray[np.bool_]:
        """Where a pulmonary artery can be."""
        central = widen(self.mask(Structure.TRUNK), CENTRAL_REACH)
        central &= ~self.mask(Structure.AORTA, Structure.RIGHT_HEART)
        return central | widen(self.mask(*LUNGS, *ARTERIES), REACH)

    def territory_grid(self, spacing_mm: float) -> Grid:
        """The upright grid around the lungs, and the trunk, which may stand before them."""
        box = box_around(self.mask(*LUNGS, Structure.TRUNK))
        corners = self.grid.to_lps([[axis.start for axis in box], [axis.stop - 1 for axis in box]])
        return Grid.upright(corners[0], corners[1], spacing_mm)

    def in_territory(self, point_lps: Floats) -> bool:
        return bool(self.territory[self.grid.nearest_voxels(point_lps)])

    def side_of(self, point_lps: Floats) -> Side:
        """The side of the nearest lung."""
        nearest = point_lps
        if self.labels[self.grid.nearest_voxels(nearest)] not in LUNGS:
            nearest = self._shell_lps[np.square(self._shell_lps - point_lps).sum(axis=1).argmin()]
        return "left" if self.labels[self.grid.nearest_voxels(nearest)] == Structure.LEFT_LUNG else "right"


def find_anatomy(runner: Runner, hu: Array, grid: Grid) -> Anatomy:
    coarse = Grid.upright(*_around_patient(hu, grid).bounds_lps(), runner.spec.spacing_mm)
    probability = segment(runner, hu, coarse.index_map(grid), coarse.shape_zyx).probability
    found = [PARTS[name] for name in runner.spec.outputs]
    xp = array_module(hu)
    # Where two parts meet, neither may reach the threshold alone.
    claimed = probability.sum(axis=0) >= runner.spec.threshold
    parts = xp.zeros(coarse.shape_zyx, np.uint8)
    parts[claimed] = xp.asarray(np.array(found, np.uint8))[probability[:, claimed].argmax(axis=0)]
    lung = (parts == int(Structure.RIGHT_LUNG)) | (parts == int(Structure.LEFT_LUNG))
    islands, _ = ndimage_module(hu).label(lung)
    stray = xp.bincount(islands.ravel()) * coarse.voxel_ml < MIN_ISLAND_ML
    labels, chambers = split_parts(without_outliers(to_host(parts * ~(lung & stray[islands]))))
    return Anatomy(coarse, labels, chambers if set(Chamber) <= set(found) else None)


def without_outliers(parts: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Clears what lies beside the chest. What lies above or below it may be parted by missing slices."""
    # Every other voxel is enough to find the groups, once they have been widened to close small gaps.
    groups, count = ndimage.label(ndimage.maximum_filter(parts[::2, ::2, ::2] > 0, 2))
    if count < 2:
        return parts
    sizes = np.bincount(groups.ravel())
    sizes[0] = 0
    large = (sizes >= MIN_GROUP_SHARE * sizes.max())[groups]
    _, rows, columns = box_around(large)
    box = slice(None), *(slice(max(2 * axis.start - 2, 0), 2 * axis.stop + 1) for axis in (rows, columns))
    kept = np.zeros_like(parts)
    kept[box] = parts[box]
    return kept


def _around_patient(hu: Array, grid: Grid) -> Grid:
    """All slices, less the air around the patient, which in a wide field of view would cost whole tiles."""
    solid = to_host(hu[::_STRIDE, ::_STRIDE, ::_STRIDE].max(axis=0) > SOLID_HU)
    if not solid.any():
        return grid
    in_plane = (
        slice(max((axis.start - 1) * _STRIDE, 0), min(axis.stop * _STRIDE + 1, size))
        for axis, size in zip(box_around(solid), hu.shape[1:], strict=True)
    )
    return grid.crop((slice(0, len(hu)), *in_plane))
