"""The counting rule: which emboli the findings hit, and which findings hit none.

The reference is dilated by a tolerance. Each 26-connected component is then one embolus, found when a
finding's point lies inside it. A finding inside none is a false positive; a second hit counts as neither.
"""

from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from appliance.analysis.emboli.components import CORNERS
from appliance.analysis.masks import box_around
from appliance.domain.result import Finding
from appliance.imaging.grid import Floats, Grid

#: Those of Cano-Espinosa et al., Applied Sciences (2020), whose headline figures are at 2 mm.
TOLERANCES_MM = (0, 2, 5)
MAIN_TOLERANCE_MM = 2

#: Headers round their spacing, which must not decide whether a voxel at exactly the tolerance is inside.
_SLACK_MM = 1e-3

Box = tuple[slice, ...]


class Embolus(msgspec.Struct, frozen=True, kw_only=True):
    #: Of the reference as it was drawn, without the dilation.
    volume_ml: float
    #: Whether a finding that passes the operating point lies inside.
    found: bool
    #: The highest score of any candidate inside, or None.
    score: float | None


class Match(msgspec.Struct, frozen=True, kw_only=True):
    """One scan at one tolerance."""

    emboli: tuple[Embolus, ...]
    false_positives: tuple[Finding, ...]
    #: The scores of all candidates outside the emboli, also those below the operating point.
    false_scores: tuple[float, ...]


def match(
    clot: NDArray[np.bool_], grid: Grid, findings: Sequence[Finding], candidates: Sequence[Finding]
) -> dict[int, Match]:
    """The outcome at each of `TOLERANCES_MM`. `candidates` holds the `findings` too."""
    reach = np.ceil(max(TOLERANCES_MM) / grid.spacing_mm).astype(int)
    box = _padded(box_around(clot) if clot.any() else (slice(0, 1),) * 3, reach)
    distance_mm = _distance_mm(clot[box], grid.spacing_mm, reach)
    voxels = {f: _voxel(f, grid, box) for f in (*findings, *candidates)}
    matches = {}
    for tolerance in TOLERANCES_MM:
        labels, _ = ndimage.label(distance_mm <= tolerance + _SLACK_MM, CORNERS)
        volumes_ml = np.bincount(labels[clot[box]])[1:] * grid.voxel_ml
        hit = {finding: _label_at(labels, voxel) for finding, voxel in voxels.items()}
        matches[tolerance] = _tally(volumes_ml.tolist(), hit, findings, candidates)
    return matches


def _tally(
    volumes_ml: list[float],
    hit: dict[Finding, int],
    findings: Sequence[Finding],
    candidates: Sequence[Finding],
) -> Match:
    """`hit` gives the embolus that each finding lies in, counted from 1, or else 0."""
    emboli = (
        Embolus(
            volume_ml=volume_ml,
            found=any(hit[finding] == label for finding in findings),
            score=max((c.score for c in candidates if hit[c] == label), default=None),
        )
        for label, volume_ml in enumerate(volumes_ml, start=1)
    )
    return Match(
        emboli=tuple(emboli),
        false_positives=tuple(finding for finding in findings if not hit[finding]),
        false_scores=tuple(sorted((c.score for c in candidates if not hit[c]), reverse=True)),
    )


def _distance_mm(clot: NDArray[np.bool_], spacing_mm: Floats, reach: NDArray[np.int_]) -> NDArray[np.float32]:
    """The distance to the nearest clot, worked out only within `reach` voxels of each; infinite elsewhere."""
    distance_mm = np.full(clot.shape, np.inf, np.float32)
    for tight in filter(None, ndimage.find_objects(ndimage.label(clot, CORNERS)[0])):
        box = _padded(tight, reach)
        nearby_mm = ndimage.distance_transform_edt(~clot[box], sampling=spacing_mm)
        distance_mm[box] = np.minimum(distance_mm[box], nearby_mm)
    return distance_mm


def _padded(box: Box, by: NDArray[np.int_]) -> Box:
    return tuple(slice(max(axis.start - n, 0), axis.stop + n) for axis, n in zip(box, by, strict=True))


def _voxel(finding: Finding, grid: Grid, box: Box) -> NDArray[np.int_]:
    return np.asarray(np.rint(grid.to_index(finding.point_mm)) - [axis.start for axis in box], int)


def _label_at(labels: NDArray[np.integer], voxel: NDArray[np.int_]) -> int:
    return int(labels[tuple(voxel)]) if np.all((voxel >= 0) & (voxel < labels.shape)) else 0
