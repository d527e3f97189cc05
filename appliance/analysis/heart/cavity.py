"""A blood-filled cavity. The coarse anatomy says roughly where its wall is, and the scan says exactly."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import ndimage

from appliance.analysis.anatomy.segmentation import Anatomy
from appliance.analysis.anatomy.structures import Part
from appliance.analysis.masks import Mask, box_around, widen
from appliance.imaging.grid import Floats, Grid
from appliance.imaging.volume import AIR_HU, Volume

#: The scan may move a wall this far from where the anatomy has it.
REACH_MM = 4.0
#: It moves the wall less where blood and wall differ by less than this.
CLEAR_WALL_HU = 80
#: Lines are sampled at this step.
STEP_MM = 1.0
#: A wall is sampled this far outside its cavity.
WALL_MM = (2.5, 6.0)
_MARGIN = 3


@dataclass(frozen=True, eq=False)
class Chords:
    """Where each of many lines enters and leaves a cavity. One that misses it has no length."""

    start_lps: Floats
    end_lps: Floats

    @cached_property
    def length_mm(self) -> Floats:
        return np.asarray(np.linalg.norm(self.end_lps - self.start_lps, axis=-1))


@dataclass(frozen=True, eq=False)
class Cavity:
    volume: Volume
    #: A box of the anatomy's grid.
    grid: Grid
    mask: Mask
    #: The share of the part's voxels that lie in this, its largest piece.
    wholeness: float

    @classmethod
    def find(cls, volume: Volume, anatomy: Anatomy, part: Part) -> Self | None:
        if not (labelled := anatomy.mask(part)).any():
            return None
        box = box_around(labelled)
        pieces, _ = ndimage.label(np.pad(labelled[box], _MARGIN))
        sizes = np.bincount(pieces.ravel())[1:]
        grid = anatomy.grid.crop(tuple(slice(axis.start - _MARGIN, axis.stop + _MARGIN) for axis in box))
        return cls(volume, grid, pieces == sizes.argmax() + 1, sizes.max() / sizes.sum())

    @cached_property
    def points_lps(self) -> Floats:
        return self.grid.to_lps(np.argwhere(self.mask))

    @property
    def ml(self) -> float:
        return len(self.points_lps) * self.grid.voxel_ml

    @cached_property
    def blood_hu(self) -> float:
        """The median of its brighter half, so that clot and muscle inside it do not count."""
        return float(np.quantile(self._hu_within(self.mask), 0.75))

    @cached_property
    def wall_hu(self) -> float:
        return float(
            np.median(self._hu_within((self._depth_mm < -WALL_MM[0]) & (self._depth_mm > -WALL_MM[1])))
        )

    @property
    def unseen_share(self) -> float:
        """The share of its surroundings that lies beyond the scan or its field of view."""
        return float(np.mean(self._hu_within(widen(self.mask, 2) & ~self.mask) <= AIR_HU))

    def chords(
        self, middles_lps: Floats, directions: Floats, half_mm: float, wall_hu: float, edge_share: float
    ) -> Chords:
        """Follows lines outwards to the first wall. Muscle or clot deep in the cavity counts as cavity.

        Lines that are neighbours along the last axis but one of the arguments are averaged against noise.
        """
        along_mm = np.arange(-half_mm, half_mm + STEP_MM, STEP_MM)
        points = middles_lps[..., None, :] + along_mm[:, None] * directions[..., None, :]
        depth_mm = _sample(self._depth_mm, self.grid, points, outside=-2 * REACH_MM)
        hu = ndimage.gaussian_filter(self._hu_at(points), 0.8, axes=(-2, -1))
        contrast_hu = max(self.blood_hu - wall_hu, 1)
        likeness = ((hu - wall_hu) / (edge_share * contrast_hu) - 1).clip(-1, 1)
        outside = depth_mm + REACH_MM * min(contrast_hu / CLEAR_WALL_HU, 1) * likeness < 0
        deepest_mm = along_mm[depth_mm.argmax(axis=-1)][..., None]
        before_mm = np.where(outside & (along_mm <= deepest_mm), along_mm, -half_mm).max(axis=-1)
        after_mm = np.where(outside & (along_mm >= deepest_mm), along_mm, half_mm).min(axis=-1)
        start_mm = before_mm + STEP_MM / 2
        end_mm = np.maximum(after_mm - STEP_MM / 2, start_mm)
        return Chords(*(middles_lps + mm[..., None] * directions for mm in (start_mm, end_mm)))

    @cached_property
    def _depth_mm(self) -> Floats:
        """How far each voxel lies inside the wall. It is negative outside."""
        inner, outer = (ndimage.distance_transform_edt(side) - side / 2 for side in (self.mask, ~self.mask))
        return np.asarray(ndimage.gaussian_filter(inner - outer, 0.5) * self.grid.spacing_mm[0])

    def _hu_within(self, mask: Mask) -> Floats:
        return self._hu_at(self.grid.to_lps(np.argwhere(mask)))

    def _hu_at(self, points_lps: Floats) -> Floats:
        return _sample(self.volume.hu, self.volume.grid, points_lps, outside=AIR_HU)


def _sample(values: np.ndarray, grid: Grid, points_lps: Floats, outside: float) -> Floats:
    indices = np.moveaxis(grid.to_index(points_lps), -1, 0)
    return np.asarray(ndimage.map_coordinates(values, indices, np.float32, order=1, cval=outside))
