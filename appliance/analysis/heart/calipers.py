"""Places calipers on axial slices, as a radiologist does."""

from typing import Literal

import numpy as np
from scipy import ndimage

from appliance.analysis.heart.cavity import REACH_MM, Cavity, Chords
from appliance.analysis.quality.contrast import BLOOD_HU
from appliance.domain.result import Caliper
from appliance.imaging.grid import Floats

#: Chords across a ventricle are tried this far apart.
CHORD_GAP_MM = 2.0
#: The widest chord is taken after a median over this many neighbours, so that no crevice decides it.
NEIGHBOURS = 5
#: The slices through this top share of the left ventricle, and those above, show the outflow tracts.
OUTFLOW_SHARE = 0.3
#: The slices through this bottom share of it only graze it.
FLOOR_SHARE = 0.02
#: This share of it, at its base, opens into the aorta and has no septum beside it.
BASE_SHARE = 0.3
#: Nearer the base than this share of it, a chord through the right heart may lie in the atrium.
VALVE_SHARE = 0.1
#: The trunk is measured on the slices that show at least this share of its largest section.
TRUNK_SECTION_SHARE = 0.8
#: A cavity ends where this share of its contrast is left. The left ventricle's is lined with trabeculae.
EDGE_SHARES = {"rv": 0.5, "lv": 0.35, "trunk": 0.5}
_TRUNK_HALF_MM = 35
_Site = Literal["rv", "lv", "trunk"]


def ventricle_calipers(right: Cavity, left: Cavity, left_atrium: Cavity) -> list[Caliper]:
    """Each ventricle's widest chord across the heart's long axis, on whichever slice has it."""
    # The atrium lies above the ventricle and away from its apex, whichever way round the header has it.
    to_atrium = left_atrium.points_lps.mean(axis=0) - left.points_lps.mean(axis=0)
    up = np.array([0, 0, np.copysign(1, to_atrium[2])])
    top_mm = np.quantile(left.points_lps @ up, 1 - OUTFLOW_SHARE)
    across = _across_septum(*(_below(cavity.points_lps, up, top_mm) for cavity in (right, left)))
    along = np.cross(up, across)
    frame = np.stack([up, along * np.copysign(1, -along @ to_atrium), across])
    left_mm = left.points_lps @ frame.T
    valves_mm, base_mm = np.quantile(left_mm[:, 1], (VALVE_SHARE, BASE_SHARE))
    # Below the left ventricle there is no septum to measure to.
    levels_mm = (np.quantile(left_mm[:, 0], FLOOR_SHARE), top_mm)
    return [
        _widest("rv", right, frame, left.wall_hu, levels_mm, valves_mm),
        _widest("lv", left, frame, left.wall_hu, levels_mm, base_mm),
    ]


def _below(points_lps: Floats, up: Floats, top_mm: float) -> Floats:
    """The points under a level, and at least the lowest third of them."""
    levels_mm = points_lps @ up
    return points_lps[levels_mm <= max(top_mm, np.quantile(levels_mm, 1 / 3))]


def _across_septum(right_lps: Floats, left_lps: Floats) -> Floats:
    """The axial direction in which the ventricles part best, which is Fisher's discriminant."""
    right_xy, left_xy = right_lps[:, :2], left_lps[:, :2]
    normal = np.linalg.solve(np.cov(right_xy.T) + np.cov(left_xy.T), left_xy.mean(0) - right_xy.mean(0))
    return np.append(normal / np.linalg.norm(normal), 0)


def _widest(
    site: _Site,
    ventricle: Cavity,
    frame: Floats,
    wall_hu: float,
    levels_mm: tuple[float, float],
    base_mm: float,
) -> Caliper:
    within = ventricle.points_lps @ frame.T
    low, high = within.min(axis=0), within.max(axis=0)
    levels = np.unique(within[:, 0].clip(*levels_mm))
    rows = np.arange(max(low[1], base_mm), high[1] + CHORD_GAP_MM, CHORD_GAP_MM)
    middles = np.stack(np.broadcast_arrays(levels[:, None], rows, (low[2] + high[2]) / 2), axis=-1) @ frame
    chords = ventricle.chords(
        middles, frame[2], (high[2] - low[2]) / 2 + 2 * REACH_MM, wall_hu, EDGE_SHARES[site]
    )
    steady_mm = ndimage.median_filter(chords.length_mm, (1, NEIGHBOURS), mode="constant")
    typical_mm = np.where(np.isclose(steady_mm, chords.length_mm), steady_mm, 0)
    return _caliper(site, chords, np.unravel_index(typical_mm.argmax(), typical_mm.shape))


def trunk_caliper(trunk: Cavity) -> Caliper:
    """The shortest chord through the middle of a section runs across the trunk, however that is aslant."""
    areas = trunk.mask.sum(axis=(1, 2))
    levels = np.flatnonzero(areas >= TRUNK_SECTION_SHARE * areas.max())
    middles = trunk.grid.to_lps([(z, *np.argwhere(trunk.mask[z]).mean(axis=0)) for z in levels])
    angles = np.radians(np.arange(0, 180, 5))
    directions = np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=-1)
    chords = trunk.chords(middles[:, None], directions, _TRUNK_HALF_MM, BLOOD_HU, EDGE_SHARES["trunk"])
    shortest = ndimage.uniform_filter1d(chords.length_mm, NEIGHBOURS, mode="wrap").argmin(axis=1)
    # The median slice: the sinuses and the bifurcation are wider, and a slice that grazes it is narrower.
    typical = chords.length_mm[np.arange(len(levels)), shortest].argsort()[(len(levels) - 1) // 2]
    return _caliper("trunk", chords, (typical, shortest[typical]))


def _caliper(site: _Site, chords: Chords, index: tuple[np.intp, ...]) -> Caliper:
    start, end = (tuple(lps[index].round(1).tolist()) for lps in (chords.start_lps, chords.end_lps))
    return Caliper(site, start, end)
