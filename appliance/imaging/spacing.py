"""Finds the regular step that a stack's slices lie on, and whether tissue between them went unseen."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from appliance.imaging.grid import Floats

#: Slices that lie further apart than this, in thicknesses, leave over a fifth of the tissue unseen.
MAX_PITCH = 1.25
#: Gaps that differ by less than this share are the same step, rounded differently.
_SAME_STEP = 0.4


@dataclass(frozen=True, eq=False)
class Spacing:
    #: The grid index nearest to each slice.
    indices: NDArray[np.intp]
    #: Whether every slice lies where the grid says, so that an empty index is a missing slice.
    even: bool
    defects: tuple[str, ...] = ()


def space_slices(heights_mm: Floats, thicknesses_mm: Floats) -> Spacing:
    """The heights rise. A thickness is 0 where none is stated."""
    indices, even = number_slices(heights_mm)
    gaps_mm, offsets_mm = np.diff(heights_mm), heights_mm - heights_mm[0]
    if not (even and len(indices) == indices[-1] + 1) and _is_contiguous(gaps_mm, thicknesses_mm):
        # The grid takes the finest step, so that no thin slice is dropped; the thick ones will be repeated.
        # A single narrow gap, where two parts meet, is no step.
        step_mm = np.maximum(gaps_mm[1:], gaps_mm[:-1]).min()
        return Spacing(_nearest_indices(offsets_mm, step_mm), even=False)
    step_mm = round(float(offsets_mm[-1] / indices[-1]), 3)
    thickness_mm = float(thicknesses_mm.max()) or step_mm
    if not even:
        extremes = f"{gaps_mm.min():.3g} to {gaps_mm.max():.3g} mm"
        cause = f"slices are unevenly spaced ({extremes}), so some may be missing"
    elif step_mm > MAX_PITCH * thickness_mm:
        cause = f"slices of {thickness_mm:g} mm lie {step_mm:g} mm apart, so those between them are missing"
    else:
        return Spacing(indices, even)
    return Spacing(indices, even, (f"{cause}; send the whole series, in contiguous slices",))


def number_slices(heights: Floats) -> tuple[NDArray[np.intp], bool]:
    """The grid index nearest to each of the rising heights, and whether they truly lie on that grid."""
    gaps, offsets = np.diff(heights), heights - heights[0]
    # Missing slices only ever widen a gap, so the step is among the narrow ones. The mean undoes rounding.
    narrow = np.quantile(gaps, 0.25, method="lower")
    step = gaps[np.abs(gaps / narrow - 1) < _SAME_STEP].mean()
    indices = np.concatenate([[0], np.rint(gaps / step).cumsum()]).astype(np.intp)
    if np.diff(indices).all() and np.abs(offsets / offsets[-1] * indices[-1] - indices).max() < 0.5:
        return indices, True
    return _nearest_indices(offsets, step), False


def _nearest_indices(offsets_mm: Floats, step_mm: float) -> NDArray[np.intp]:
    return np.asarray(np.rint(offsets_mm / offsets_mm[-1] * np.rint(offsets_mm[-1] / step_mm)), np.intp)


def _is_contiguous(gaps_mm: Floats, thicknesses_mm: Floats) -> bool:
    """Whether each slice meets the next, in runs of one step each.

    A lone wide gap is a missing slice even where its neighbours overlap it, since the transfer lost it.
    """
    if len(gaps_mm) < 2:
        return False
    meet = gaps_mm <= MAX_PITCH * (thicknesses_mm[1:] + thicknesses_mm[:-1]) / 2
    around = np.pad(gaps_mm, 1)
    lone = gaps_mm > (1 + _SAME_STEP) * np.maximum(around[:-2], around[2:])
    return bool(meet.all() and not (lone & (thicknesses_mm[1:] == thicknesses_mm[:-1])).any())
