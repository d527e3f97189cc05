"""Turns a detector's candidates into findings: where each one lies, and how bad they are together."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from appliance.analysis.arteries.burden import is_saddle, obstruction_percent
from appliance.analysis.arteries.naming import NamedTree, Site, name_arteries
from appliance.analysis.arteries.places import Locator, Place
from appliance.analysis.emboli.candidates import (
    Candidate,
    Detection,
    Embolus,
    Search,
    artery_radius_mm,
    level_of,
)
from appliance.domain.result import Extent, Finding, Point, by_severity
from appliance.imaging.grid import Floats

#: Of the candidates under the operating point, this many of the best are kept.
MAX_UNREPORTED = 20


@dataclass(frozen=True, eq=False)
class Grading:
    #: Those that pass the operating point, the most severe first.
    emboli: tuple[Embolus, ...] = ()
    #: Those too, and the best that fall short of it, by their scores.
    candidates: tuple[Finding, ...] = ()
    extent: Extent | None = None


def grade(detection: Detection, search: Search, operating_point: float) -> Grading:
    """Candidates that lie where no artery can are left out."""
    possible = [c for c in detection.candidates if search.anatomy.in_territory(c.grid.to_lps(c.point_zyx))]
    possible.sort(key=lambda candidate: (-candidate.score, -len(candidate.voxels_zyx)))
    reported = sum(round(candidate.score, 3) >= operating_point for candidate in possible)
    kept = possible[: reported + MAX_UNREPORTED]
    tree = detection.tree if kept and search.sides_known else None
    arteries = name_arteries(tree, search.anatomy) if tree else None
    locator = Locator(arteries) if arteries else None
    places = [_place(candidate, locator, search) if locator else None for candidate in kept]
    described = [_describe(candidate, place, search) for candidate, place in zip(kept, places, strict=True)]
    findings = tuple(embolus.finding for embolus in described)
    return Grading(
        emboli=tuple(sorted(described[:reported], key=lambda embolus: by_severity(embolus.finding))),
        candidates=findings,
        extent=_extent(findings[:reported], places[:reported], arteries, search) if reported else None,
    )


def _place(candidate: Candidate, locator: Locator, search: Search) -> Place | None:
    """A tree may leak into the other lung, so beyond the main arteries the nearest lung has to agree."""
    place = locator.locate(candidate.grid.to_lps(candidate.voxels_zyx))
    if place and place.site.level != "central" and place.site.side != search.anatomy.side_of(place.focus_lps):
        return None
    return place


def _extent(
    findings: Sequence[Finding], places: Sequence[Place | None], arteries: NamedTree | None, search: Search
) -> Extent:
    clots = [place for place in places if place]
    if not arteries or not clots:
        return Extent.of(findings)
    # A large clot that is not in the tree would make any figure far too low.
    unplaced = {finding.level for finding, place in zip(findings, places, strict=True) if not place}
    known = unplaced.isdisjoint(("central", "lobar"))
    percent = obstruction_percent(arteries, clots, search.volume, search.lumen_hu) if known else None
    return Extent.of(findings, is_saddle(arteries, clots), percent)


def _describe(candidate: Candidate, place: Place | None, search: Search) -> Embolus:
    """A clot with no place in the tree gets its side from the nearest lung, and its level from calibre."""
    grid, voxels = candidate.grid, candidate.voxels_zyx
    low, high = voxels.min(axis=0), voxels.max(axis=0) + 1
    mask = np.zeros(high - low, bool)
    mask[tuple((voxels - low).T)] = True
    box = grid.crop(tuple(map(slice, low, high, strict=True)))
    point_lps = grid.to_lps(candidate.point_zyx)
    if place:
        site = place.site
    else:
        level = level_of(artery_radius_mm(mask, box, search.volume, search.lumen_hu))
        site = Site(search.anatomy.side_of(point_lps), level, None)
    finding = Finding(
        point_mm=_point(point_lps),
        score=round(candidate.score, 3),
        volume_ml=round(len(voxels) * grid.voxel_ml, 3),
        side=site.side if search.sides_known else None,
        level=site.level,
        artery=site.artery,
    )
    return Embolus(finding, box, mask, _point(place.focus_lps) if place else None)


def _point(point_lps: Floats) -> Point:
    left, posterior, superior = point_lps.round(1).tolist()
    return left, posterior, superior
