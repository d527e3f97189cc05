"""Lays slices out on one regular grid, by their positions alone."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from appliance.errors import UnreadableSeriesError
from appliance.imaging.grid import Floats, Grid
from appliance.imaging.kinds import is_derived
from appliance.imaging.slices import Plane, Slice
from appliance.imaging.spacing import space_slices

MAX_MATRIX = 2048
MAX_SLICES = 8192
MAX_VOXELS = 1 << 31
MAX_LENGTH_MM = 2500
#: No gantry is a metre wide. The networks' memory grows with the space that a scan spans, not its pixels.
MAX_WIDTH_MM = 1200
PIXEL_RANGE_MM = (0.05, 10.0)
#: The thinnest CT slices lie 0.1 mm apart; images that are closer than this show the same place.
SAME_POSITION_MM = 0.04
#: Slices that stray further sideways from the stack's axis would put findings in the wrong place.
MAX_SIDEWAYS_MM = 2.0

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
    _check_plane(plane.shape_yx, plane.spacing_yx_mm, heights[-1] - heights[0])
    thicknesses = np.array([max(image.thickness_mm or 0, 0) for image in leaders])
    spacing = space_slices(heights, thicknesses)
    grid = checked_grid(
        _affine(leaders, int(spacing.indices[-1])), (int(spacing.indices[-1]) + 1, *plane.shape_yx)
    )
    _check_alignment(leaders, grid)
    slots: list[tuple[Slice, ...]] = [()] * grid.shape_zyx[0]
    for z, place in zip(spacing.indices, places, strict=True):
        slots[z] = slots[z] or tuple(place)
    step_mm = round(float((heights[-1] - heights[0]) / spacing.indices[-1]), 3)
    return Stack(grid, tuple(slots), max(step_mm, float(thicknesses.max())), spacing.even, spacing.defects)


def checked_grid(affine: Floats, shape_zyx: tuple[int, int, int]) -> Grid:
    """The grid, unless a volume on it would be past a limit."""
    grid, (depth, rows, columns) = Grid(shape_zyx, affine), shape_zyx
    low, high = grid.bounds_lps()
    across_mm, length_mm = max((high - low)[:2]), (depth - 1) * abs(affine[2, 0])
    _check_plane((rows, columns), grid.spacing_mm[1:], length_mm)
    if depth > MAX_SLICES or depth * rows * columns > MAX_VOXELS:
        raise UnreadableSeriesError(
            f"{depth} slices of {rows} x {columns} are past the limit of {MAX_SLICES} slices "
            f"or {MAX_VOXELS:,} voxels; send the chest alone"
        )
    if across_mm > MAX_WIDTH_MM:
        raise UnreadableSeriesError(
            f"the pixel spacing and positions make the scan {across_mm:.6g} mm wide, "
            f"past the limit of {MAX_WIDTH_MM} mm; {_ORIGINALS}"
        )
    return grid


def _preference(image: Slice) -> tuple[bool, bool, float, str]:
    tags = image.pass_tags
    return not image.pixels.whole, is_derived(tags.image_type), tags.acquisition, str(image.pixels.path)


def _check_plane(shape_yx: tuple[int, int], spacing_yx_mm: Iterable[float], length_mm: float) -> None:
    (rows, columns), (finest, coarsest) = shape_yx, PIXEL_RANGE_MM
    if max(rows, columns) > MAX_MATRIX:
        cause = f"the matrix of {rows} x {columns} is past the limit of {MAX_MATRIX} x {MAX_MATRIX}"
    elif not all(finest <= mm <= coarsest for mm in spacing_yx_mm):
        cause = f"the pixel spacing is outside the limits of {finest:g} to {coarsest:g} mm"
    elif length_mm > MAX_LENGTH_MM:
        cause = f"the slice positions span {length_mm:.6g} mm, past the limit of {MAX_LENGTH_MM} mm"
    else:
        return
    raise UnreadableSeriesError(f"{cause}; {_ORIGINALS}")


def _affine(leaders: Sequence[Slice], steps: int) -> Floats:
    first, last = np.array(leaders[0].position_lps), np.array(leaders[-1].position_lps)
    affine = np.eye(4)
    # The step comes from the positions, not the normal: under gantry tilt the two differ.
    affine[:3] = np.column_stack([(last - first) / steps, leaders[0].plane.axes_yx, first])
    return affine


def _check_alignment(leaders: Sequence[Slice], grid: Grid) -> None:
    corners_yx = grid.to_index([image.position_lps for image in leaders])[:, 1:]
    sideways_mm = np.linalg.norm(corners_yx * grid.spacing_mm[1:], axis=1).max()
    if sideways_mm > MAX_SIDEWAYS_MM:
        raise UnreadableSeriesError(f"the slices do not line up along one axis; {_ORIGINALS}")
