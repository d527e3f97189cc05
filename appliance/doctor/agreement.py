"""Whether two analyses of one scan found the same, allowing for their different arithmetic."""

from collections.abc import Iterator, Sequence
from math import dist, pi

from appliance.domain.result import LEVELS, Finding, by_severity

#: A GPU runs whole tiles in FP16, and a CPU cropped ones in bf16 or INT8, which moves outlines near a seam.
MAX_SCORE_DIFFERENCE = 0.03
MAX_VOLUME_SHARE = 0.25
MAX_VOLUME_ML = 0.03
_SAME_POINT_MM = 0.5


def disagreements(
    found: Sequence[Finding], expected: Sequence[Finding], operating_point: float
) -> Iterator[str]:
    """One that scores at the very operating point may be missing from the other side."""
    spare = list(found)
    missing = []
    for finding in expected:
        if twins := [other for other in spare if _are_alike(finding, other)]:
            spare.remove(min(twins, key=lambda other: dist(finding.point_mm, other.point_mm)))
        else:
            missing.append(finding)
    for side in dict.fromkeys(f.side for f in (*missing, *spare)):
        lost, gained = ([f for f in findings if f.side == side] for findings in (missing, spare))
        if _is_split(lost, gained) or _is_split(gained, lost):
            continue
        for word, findings in (("missing", lost), ("extra", gained)):
            for f in findings:
                if f.score > operating_point + MAX_SCORE_DIFFERENCE:
                    yield f"{word}: {f.side} {f.level}, {f.volume_ml} mL at {f.point_mm}, score {f.score}"


def _is_split(whole: Sequence[Finding], parts: Sequence[Finding]) -> bool:
    """A clot with a neck one voxel thin may be one finding in one arithmetic, and two in another."""
    return (
        0 < len(whole) < len(parts)
        and _is_near_in_level(min(whole, key=by_severity), min(parts, key=by_severity))
        and _is_same_volume(sum(f.volume_ml for f in whole), sum(f.volume_ml for f in parts))
    )


def _is_same_volume(one_ml: float, other_ml: float) -> bool:
    return abs(one_ml - other_ml) <= max(MAX_VOLUME_ML, MAX_VOLUME_SHARE * one_ml)


def _are_alike(one: Finding, other: Finding) -> bool:
    # The point is the innermost voxel, which can jump along a clot of even width.
    diameter_mm, apart_mm = (6000 * one.volume_ml / pi) ** (1 / 3), dist(one.point_mm, other.point_mm)
    return (
        one.side == other.side
        and _is_near_in_level(one, other)
        and apart_mm <= diameter_mm
        # The specialist looks at that point, so its answers compare only where the point has stayed.
        and (abs(one.score - other.score) <= MAX_SCORE_DIFFERENCE or apart_mm > _SAME_POINT_MM)
        and _is_same_volume(one.volume_ml, other.volume_ml)
    )


def _is_near_in_level(one: Finding, other: Finding) -> bool:
    """A few voxels decide whether a clot reaches the next artery, and with that its name and its level."""
    return abs(LEVELS.index(one.level) - LEVELS.index(other.level)) <= 1
