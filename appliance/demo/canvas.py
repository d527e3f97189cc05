"""The array that a phantom is painted on, and the shapes that paint it.

All coordinates are millimetres in a standard adult: x to the left, y to the back and z to the head, from the
middle of the chest at the level of the right pulmonary artery. A `Build` turns them into one individual.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.interpolate import make_interp_spline

from appliance.analysis.anatomy.structures import Part, Structure
from appliance.imaging.grid import Floats, Grid

#: Rows of (x, y, z, radius) along a centre line.
Tube = Floats
#: Values over voxels, kept in single precision for speed.
Field = NDArray[np.floating]
Box = tuple[slice, ...]

_LOW_XYZ = np.array([-180.0, -125.0, -170.0])
_HIGH_XYZ = np.array([180.0, 125.0, 135.0])


@dataclass(frozen=True, eq=False)
class Build:
    """How one individual departs from the standard adult."""

    scale_xyz: Floats
    fat_mm: float
    heart_scale: float
    diaphragm_shift_mm: float
    #: Wave vectors and phases of a gentle warp, which moves vessels without parting those that join.
    waves: Floats
    phases: Floats

    @classmethod
    def random(cls, rng: np.random.Generator) -> Self:
        return cls(
            scale_xyz=rng.uniform(0.93, 1.04) * rng.uniform(0.95, 1.05, 3),
            fat_mm=rng.uniform(5, 17),
            heart_scale=rng.uniform(0.9, 1.1),
            diaphragm_shift_mm=rng.uniform(-8, 15),
            waves=rng.normal(0, 0.025, (3, 3)),
            phases=rng.uniform(0, 2 * np.pi, 3),
        )

    def course(self, *knots: tuple[float, float, float, float]) -> Tube:
        """The smooth tube through `knots`, as it runs in this individual."""
        tube = spline(knots)
        tube[:, :3] += 3 * np.sin(tube[:, :3] @ self.waves + self.phases)
        return tube


def spline(knots: ArrayLike) -> Tube:
    """A smooth tube through rows of (x, y, z, radius)."""
    rows = np.asarray(knots, float)
    last = len(rows) - 1
    curve = make_interp_spline(np.arange(len(rows)), rows, k=min(last, 2))
    return np.asarray(curve(np.linspace(0, last, 2 * last + 1)), float)


def widened(tube: Tube, by_mm: float) -> Tube:
    return np.add(tube, (0, 0, 0, by_mm))


class Canvas:
    """Attenuation and structure labels, where later paint covers earlier paint."""

    def __init__(self, build: Build, spacing_zyx_mm: tuple[float, float, float]) -> None:
        self._step_xyz = np.array(spacing_zyx_mm[::-1]) / build.scale_xyz
        self.x, self.y, self.z = (
            np.arange(*axis, dtype=np.float32)
            for axis in zip(_LOW_XYZ, _HIGH_XYZ, self._step_xyz, strict=True)
        )
        affine = np.eye(4)
        affine[:3, :3] = np.diag(spacing_zyx_mm)[::-1]
        affine[:3, 3] = _LOW_XYZ * build.scale_xyz
        self.grid = Grid((len(self.z), len(self.y), len(self.x)), affine)
        self.hu: Field = np.zeros(self.grid.shape_zyx, np.float32)
        self.structures = np.zeros(self.grid.shape_zyx, np.uint8)

    def voxels_at(self, points_xyz: Floats) -> tuple[NDArray[np.intp], ...]:
        """The index of the voxel nearest to each point."""
        index_zyx = np.rint((points_xyz - _LOW_XYZ) / self._step_xyz).astype(np.intp)[:, ::-1]
        return tuple(index_zyx.clip(0, np.array(self.grid.shape_zyx) - 1).T)

    def box(self, low_xyz: ArrayLike, high_xyz: ArrayLike) -> Box:
        """The voxels between two corners, as far as they are on the canvas."""
        limits = np.maximum(np.ceil((np.array([low_xyz, high_xyz]) - _LOW_XYZ) / self._step_xyz), 0)
        return tuple(map(slice, *limits[:, ::-1].astype(int).tolist(), strict=True))

    def fill(self, box: Box, distance_mm: Field, hu: float | Field) -> None:
        """Paint where a signed distance is negative, and in part the voxels that its surface cuts."""
        cover = (0.5 - distance_mm / float(self._step_xyz[0])).clip(0, 1)
        self.hu[box] += cover * (hu - self.hu[box])

    def paint(self, tube: Tube, hu: float, structure: Part = Structure.OTHER) -> None:
        for start, end in pairwise(tube):
            box, distance_mm = self._cone(start, end)
            self.fill(box, distance_mm, hu)
            self.structures[box][distance_mm < 0] = structure

    def inside(self, tubes: list[Tube]) -> NDArray[np.bool_]:
        mask = np.zeros(self.grid.shape_zyx, bool)
        for tube in tubes:
            for start, end in pairwise(tube):
                box, distance_mm = self._cone(start, end)
                mask[box] |= distance_mm < 0
        return mask

    def hatch(self, lines: Floats, radius_mm: float, hu: float) -> None:
        """Add lines (n, 2, 3) thinner than a voxel to the lungs, by the share of a voxel that they fill."""
        samples = 16
        starts, spans = lines[:, 0], lines[:, 1] - lines[:, 0]
        points = starts + np.linspace(0, 1, samples)[:, None, None] * spans
        sample_mm3 = np.pi * radius_mm**2 * np.linalg.norm(spans, axis=1) / samples
        share = np.tile(sample_mm3 / self._step_xyz.prod(), samples)
        voxels = self.voxels_at(points.reshape(-1, 3))
        in_lung = np.isin(self.structures[voxels], (Structure.RIGHT_LUNG, Structure.LEFT_LUNG))
        self.hu[voxels] += in_lung * share.clip(max=1) * (hu - self.hu[voxels])

    def _cone(self, start: Floats, end: Floats) -> tuple[Box, Field]:
        """The box around a round-ended cone, and the signed distance to its surface there."""
        reach = max(start[3], end[3]) + self._step_xyz[0]
        zs, ys, xs = self.box(np.minimum(start, end)[:3] - reach, np.maximum(start, end)[:3] + reach)
        # Plain floats keep the arrays in single precision.
        (x0, y0, z0, radius), (dx, dy, dz, taper) = start.tolist(), (end - start).tolist()
        x, y, z = self.x[xs] - x0, self.y[ys, None] - y0, self.z[zs, None, None] - z0
        along = ((x * dx + y * dy + z * dz) / (dx * dx + dy * dy + dz * dz + 1e-6)).clip(0, 1)
        from_axis = np.sqrt((x - along * dx) ** 2 + (y - along * dy) ** 2 + (z - along * dz) ** 2)
        return (zs, ys, xs), from_axis - (radius + along * taper)
