"""Lays slices out on one regular grid, by their positions alone."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from appliance.errors import UnreadableSeriesError
from appliance.imaging.grid import Floats, Grid
from appliance.imaging.slices import Plane, Slice

MAX_MATRIX = 2048
MAX_SLICES = 8192
MAX_VOXELS = 1 << 31
MAX_LENGTH_MM = 2500
PIXEL_RANGE_MM = (0.05, 10.0)
#: The thinnest CT slices lie 0.1 mm apart; images that are closer than this show the same place.
SAME_POSITION_MM = 0.04
#: Slices that stray further sideways from the stack's axis would put findings in the wrong place.
MAX_SIDEWAYS_MM = 2.0
#: Slices that lie further apart than this, in thicknesses, leave over a fifth of the tissue unseen.
MAX_PITCH = 1.25

_ORIGINALS = "send the scanner's original axial series"


@dataclass(frozen=True)
class Stack:
    grid: Grid
    #: For each z, the images that lie there, best first. Empty where a slice is missing.
    slots: tuple[tuple[Slice, ...], ...]
    slice_mm: float
    #: Whether every slice lies where the grid says, so that an empty slot is a missing slice.
    even: bool
    defects: tuple[str, ...]


def main_plane(slices: Sequence[Slice]) -> tuple[list[Slice], list[Slice]]:
    """Part the slices with the commonest matrix, spacing and orientation from the rest."""
    counts = Counter(image.plane for image in slices)
    ((commonest, _),) = counts.most_common(1)
    alike = {plane for plane in counts if plane.matches(commonest)}
    return [s for s in slices if s.plane in alike], [s for s in slices if s.plane not in alike]


def heights_mm(slices: Sequence[Slice], plane: Plane) -> Floats:
    """How far each slice lies along the plane's normal."""
    return np.asarray(np.reshape([image.position_lps for image in slices], (-1, 3)) @ plane.normal)


def by_position(slices: Sequence[Slice]) -> list[list[Slice]]:
    """The slices from foot to head, with those that show the same place together and the best first."""
    heights = heights_mm(slices, slices[0].plane)
    order = np.argsort(heights, kind="stable")
    places = np.split(order, np.flatnonzero(np.diff(heights[order]) > SAME_POSITION_MM) + 1)
    return [sorted((slices[i] for i in place), key=_preference) for place in places]


def lay_out(slices: Sequence[Slice]) -> Stack:
    plane, places = slices[0].plane, by_position(slices)
    if len(places) < 2:
        raise UnreadableSeriesError("the series holds only one slice; send the whole series")
    leaders = [place[0] for place in places]
    heights = heights_mm(leaders, plane)
    _check_plane(plane, heights[-1] - heights[0])
    indices, even = number_slices(heights)
    grid = _grid(leaders, plane, int(indices[-1]) + 1)
    _check_alignment(leaders, grid)
    slots: list[tuple[Slice, ...]] = [()] * grid.shape_zyx[0]
    for z, place in zip(indices, places, strict=True):
        slots[z] = slots[z] or tuple(place)
    step_mm = round(float((heights[-1] - heights[0]) / indices[-1]), 3)
    thickness_mm = max(max(image.thickness_mm or 0 for image in leaders), 0) or step_mm
    defects = _spacing_defects(heights, step_mm, thickness_mm, even=even)
    return Stack(grid, tuple(slots), max(step_mm, thickness_mm), even, defects)


def number_slices(heights: Floats) -> tuple[NDArray[np.intp], bool]:
    """The grid index nearest to each of the rising heights, and whether they truly lie on that grid."""
    gaps, offsets = np.diff(heights), heights - heights[0]
    # Missing slices only ever widen a gap, so the step is among the narrow ones. The mean undoes rounding.
    narrow = np.quantile(gaps, 0.25, method="lower")
    step = gaps[np.abs(gaps / narrow - 1) < 0.4].mean()
    indices = np.concatenate([[0], np.rint(gaps / step).cumsum()]).astype(np.intp)
    if np.diff(indices).all() and np.abs(offsets / offsets[-1] * indices[-1] - indices).max() < 0.5:
        return indices, True
    return np.rint(offsets / offsets[-1] * np.rint(offsets[-1] / step)).astype(np.intp), False


def _preference(image: Slice) -> tuple[bool, int, str]:
    return not image.pixels.whole, image.acquisition, str(image.pixels.path)


def _check_plane(plane: Plane, length_mm: float) -> None:
    (rows, columns), (finest, coarsest) = plane.shape_yx, PIXEL_RANGE_MM
    if max(rows, columns) > MAX_MATRIX:
        cause = f"the matrix of {rows} x {columns} is past the limit of {MAX_MATRIX} x {MAX_MATRIX}"
    elif not all(finest <= mm <= coarsest for mm in plane.spacing_yx_mm):
        cause = f"the pixel spacing is outside the limits of {finest:g} to {coarsest:g} mm"
    elif length_mm > MAX_LENGTH_MM:
        cause = f"the slice positions span {length_mm:.6g} mm, past the limit of {MAX_LENGTH_MM} mm"
    else:
        return
    raise UnreadableSeriesError(f"{cause}; {_ORIGINALS}")


def _grid(leaders: Sequence[Slice], plane: Plane, depth: int) -> Grid:
    rows, columns = plane.shape_yx
    if depth > MAX_SLICES or depth * rows * columns > MAX_VOXELS:
        raise UnreadableSeriesError(
            f"{depth} slices of {rows} x {columns} are past the limit of {MAX_SLICES} slices "
            f"or {MAX_VOXELS:,} voxels; send the chest alone"
        )
    first, last = np.array(leaders[0].position_lps), np.array(leaders[-1].position_lps)
    affine = np.eye(4)
    # The step comes from the positions, not the normal: under gantry tilt the two differ.
    affine[:3] = np.column_stack([(last - first) / (depth - 1), plane.axes_yx, first])
    return Grid((depth, rows, columns), affine)


def _check_alignment(leaders: Sequence[Slice], grid: Grid) -> None:
    corners_yx = grid.to_index([image.position_lps for image in leaders])[:, 1:]
    sideways_mm = np.linalg.norm(corners_yx * grid.spacing_mm[1:], axis=1).max()
    if sideways_mm > MAX_SIDEWAYS_MM or grid.spacing_mm[0] > MAX_LENGTH_MM:
        raise UnreadableSeriesError(f"the slices do not line up along one axis; {_ORIGINALS}")


def _spacing_defects(heights: Floats, step_mm: float, thickness_mm: float, *, even: bool) -> tuple[str, ...]:
    if not even:
        gaps = np.diff(heights)
        cause = (
            f"slices are unevenly spaced ({gaps.min():.3g} to {gaps.max():.3g} mm), so some may be missing"
        )
    elif step_mm > MAX_PITCH * thickness_mm:
        cause = f"slices of {thickness_mm:g} mm lie {step_mm:g} mm apart, so those between them are missing"
    else:
        return ()
    return (f"{cause}; send the whole series, in contiguous slices",)
