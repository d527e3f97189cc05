"""The one place that converts between voxel indices (z, y, x) and DICOM patient space (LPS, mm)."""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Grid:
    """A lattice of voxel centres in the patient. `affine` maps (z, y, x, 1) to (L, P, S, 1)."""

    shape_zyx: tuple[int, int, int]
    affine: Floats

    @classmethod
    def upright(cls, low_lps: ArrayLike, high_lps: ArrayLike, spacing_mm: float) -> Self:
        """The isotropic grid over a box, with z towards the head, y to the back and x to the left."""
        low, high = np.asarray(low_lps, float), np.asarray(high_lps, float)
        x, y, z = (int(n) + 1 for n in np.floor((high - low) / spacing_mm + 1e-3))
        affine = np.eye(4)
        affine[:3, :3] = spacing_mm * np.eye(3)[::-1]
        affine[:3, 3] = low
        return cls((z, y, x), affine)

    @classmethod
    def cube(cls, centre_lps: Floats, side: int, spacing_mm: float) -> Self:
        """The upright grid of `side` voxels along each axis around a point."""
        half_mm = (side - 1) / 2 * spacing_mm
        return cls.upright(centre_lps - half_mm, centre_lps + half_mm, spacing_mm)

    @classmethod
    def spanning(cls, low_lps: Floats, high_lps: Floats, shape_zyx: tuple[int, int, int]) -> Self:
        """Upright too, with a given number of voxels from corner to corner."""
        affine = np.eye(4)
        affine[:3, :3] = np.eye(3)[::-1] * (high_lps - low_lps)[::-1] / np.subtract(shape_zyx, 1)
        affine[:3, 3] = low_lps
        return cls(shape_zyx, affine)

    @property
    def spacing_mm(self) -> Floats:
        """The length of one step along z, y and x."""
        return np.asarray(np.linalg.norm(self.affine[:3, :3], axis=0))

    @property
    def voxel_ml(self) -> float:
        return abs(float(np.linalg.det(self.affine[:3, :3]))) / 1000

    def to_lps(self, index_zyx: ArrayLike) -> Floats:
        return transform(self.affine, index_zyx)

    def to_index(self, point_lps: ArrayLike) -> Floats:
        return transform(np.linalg.inv(self.affine), point_lps)

    def nearest_voxels(self, point_lps: ArrayLike) -> tuple[NDArray[np.intp], ...]:
        """An index into an array on this grid. Points outside take the voxel at the edge."""
        index = np.rint(self.to_index(point_lps)).clip(0, np.subtract(self.shape_zyx, 1))
        return tuple(index.astype(np.intp).T)

    def crop(self, region: tuple[slice, ...]) -> Grid:
        """The grid of a box of voxels, which may reach outside this one."""
        z, y, x = (int(axis.stop - axis.start) for axis in region)
        affine = self.affine.copy()
        affine[:3, 3] = self.to_lps([axis.start for axis in region])
        return Grid((z, y, x), affine)

    def turned(self, turn: Floats) -> Grid:
        """The same voxels, moved in patient space by a 4 x 4 matrix."""
        return Grid(self.shape_zyx, turn @ self.affine)

    def index_map(self, other: Grid) -> Floats:
        """The 4 x 4 matrix that takes this grid's indices to `other`'s."""
        return np.asarray(np.linalg.solve(other.affine, self.affine), np.float64)

    def bounds_lps(self) -> tuple[Floats, Floats]:
        """The low and high corners of the upright box around all voxel centres."""
        corners = self._corners_lps()
        return corners.min(axis=0), corners.max(axis=0)

    def region_around(self, other: Grid) -> tuple[slice, ...]:
        """The box of this grid's voxels that comes nearest to holding `other`."""
        return tuple(slice(int(i.min()), int(i.max()) + 1) for i in self.nearest_voxels(other._corners_lps()))

    def _corners_lps(self) -> Floats:
        return self.to_lps(list(product(*((0, n - 1) for n in self.shape_zyx))))


def transform(matrix: NDArray[np.floating], points: ArrayLike) -> Floats:
    """Apply a 4 x 4 matrix to points whose last axis has three coordinates."""
    # Each coordinate ends up in one run of memory, which makes this and later steps several times quicker.
    given = np.asarray(points, float)
    moved = matrix[:3, :3] @ given.reshape(-1, 3).T
    moved += matrix[:3, 3:]
    return np.asarray(moved.T.reshape(given.shape))
