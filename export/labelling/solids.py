"""Solid shapes in patient space, for what attenuation alone cannot bound, such as a chamber at its valve."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage
from scipy.interpolate import CubicSpline, PchipInterpolator
from skimage.draw import polygon2mask

from appliance.imaging.grid import Floats, Grid
from export.labelling.morphology import Image, Mask

#: Depths are known to this far outside a solid, and are this beyond.
REACH_MM = 26
#: A solid is rounded off within this distance of its first and last outlines.
_CAP_MM = 6
_SPACING_MM = 1.5


@dataclass(frozen=True, eq=False)
class Solid:
    grid: Grid
    #: The distance to the surface, which is negative outside.
    depth_mm: Image

    @classmethod
    def from_mask(cls, mask: Mask, grid: Grid) -> Self:
        return cls(grid, _signed_depth(mask) * np.float32(grid.spacing_mm[0]))

    @classmethod
    def from_outlines(cls, outlines: Sequence[Sequence[float]]) -> Self:
        """Joins axial outlines. Each is its z, then the x and y of points on a smooth curve."""
        levels, curves = zip(
            *((z, _closed_curve(xy)) for z, *xy in sorted(map(tuple, outlines))), strict=True
        )
        points = np.concatenate(curves)
        low, high = np.r_[points.min(axis=0), levels[0]], np.r_[points.max(axis=0), levels[-1]]
        grid = Grid.upright(low - REACH_MM, high + REACH_MM, _SPACING_MM)
        corner, shape_yx = grid.to_lps([0, 0, 0]), grid.shape_zyx[1:]
        sections = [polygon2mask(shape_yx, (curve - corner[:2])[:, ::-1] / _SPACING_MM) for curve in curves]
        depths_mm = [_signed_depth(section) * _SPACING_MM for section in sections]
        z = corner[2] + _SPACING_MM * np.arange(grid.shape_zyx[0])
        within = z.clip(levels[0], levels[-1])
        depth_mm = PchipInterpolator(levels, depths_mm)(within)
        depth_mm -= (depth_mm.max(axis=(1, 2)) * ((z - within) / _CAP_MM) ** 2)[:, None, None]
        # Depths within each slice have become a mask, whose depths hold in all directions.
        return cls.from_mask(depth_mm > 0, grid)

    @classmethod
    def from_circles(cls, circles: Sequence[tuple[float, float, float, float]]) -> Self:
        """A tube along the body through axial circles, each as x, y, z and radius."""
        rows = np.array(sorted(circles, key=lambda circle: circle[2]), float)
        low, high = rows[:, :3].min(axis=0), rows[:, :3].max(axis=0)
        margin = (rows[:, 3].max() + REACH_MM) * np.array([1, 1, 0])
        grid = Grid.upright(low - margin, high + margin, _SPACING_MM)
        z, y, x = (
            start + _SPACING_MM * np.arange(size)
            for start, size in zip(grid.to_lps([0, 0, 0])[::-1], grid.shape_zyx, strict=True)
        )
        middle_x, middle_y, _, radius = PchipInterpolator(rows[:, 2], rows)(z).T[:, :, None, None]
        return cls(grid, (radius - np.hypot(x - middle_x, y[:, None] - middle_y)).astype(np.float32))

    def depth_on(self, grid: Grid) -> Image:
        depth_mm = np.full(grid.shape_zyx, -REACH_MM, np.float32)
        region = grid.region_around(self.grid)
        near = grid.crop(region)
        depth_mm[region] = ndimage.affine_transform(
            self.depth_mm, near.index_map(self.grid), output_shape=near.shape_zyx, order=1, cval=-REACH_MM
        )
        return depth_mm


def _signed_depth(mask: Mask) -> Image:
    """In voxels. The surface lies half-way between a voxel inside and its neighbour outside."""
    inside, outside = (np.asarray(ndimage.distance_transform_edt(side)) for side in (mask, ~mask))
    return np.where(mask, inside - 0.5, 0.5 - outside).astype(np.float32)


def _closed_curve(xy: Sequence[float]) -> Floats:
    knots = np.reshape([*xy, *xy[:2]], (-1, 2)).astype(float)
    # Steps of the root of the chord keep the curve from overshooting at a sharp corner.
    along = np.r_[0, np.cumsum(np.linalg.norm(np.diff(knots, axis=0), axis=1) ** 0.5 + 1e-3)]
    return np.asarray(CubicSpline(along, knots, bc_type="periodic")(np.linspace(0, along[-1], 60)))
