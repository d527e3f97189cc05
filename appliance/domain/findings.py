"""Recognises an embolus from one revision of a result to the next."""

from collections.abc import Sequence
from math import dist, pi

from msgspec.structs import replace

from appliance.domain.result import Finding

#: How far a finding's point may move between analyses, on top of the embolus' own diameter.
DRIFT_MM = 10


def keep_ids(findings: Sequence[Finding], earlier: Sequence[Finding]) -> tuple[Finding, ...]:
    """Gives each finding the id of the nearest earlier one, if that is near enough and not yet taken."""
    pairs = sorted(
        (distance_mm, index, known.id)
        for index, finding in enumerate(findings)
        for known in earlier
        if (distance_mm := dist(finding.point_mm, known.point_mm)) <= _reach_mm(finding, known)
    )
    ids: dict[int, str] = {}
    for _, index, known_id in pairs:
        if index not in ids and known_id not in ids.values():
            ids[index] = known_id
    return tuple(replace(finding, id=ids.get(index, finding.id)) for index, finding in enumerate(findings))


def _reach_mm(*findings: Finding) -> float:
    volume_mm3 = 1000 * max(finding.volume_ml for finding in findings)
    return DRIFT_MM + float((6 * volume_mm3 / pi) ** (1 / 3))
