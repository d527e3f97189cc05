"""Which lobe a point is likely to lie in.

The fissures are not segmented. They meet at the interlobar artery, so each is taken for a plane through the
hilum at its usual slope. That is enough to place a whole branch, since no artery crosses a fissure.
"""

import numpy as np
from scipy.special import expit

from appliance.domain.result import Artery, Side
from appliance.imaging.grid import Floats

#: Each lung's lobes, the lower one last, with the segments that Qanadli's index counts in each.
SEGMENTS: dict[Side, dict[Artery, int]] = {
    "right": {"right upper lobe": 3, "right middle lobe": 2, "right lower lobe": 5},
    "left": {"left upper lobe": 5, "left lower lobe": 5},
}
#: The oblique fissure's angle to the axial plane, behind the hilum and in front of it.
_OBLIQUE_DEGREES: dict[Side, tuple[float, float]] = {"right": (40, 55), "left": (48, 62)}
#: The horizontal fissure's height over the hilum.
_HORIZONTAL_UP_MM = 4
#: No artery to a lobe arises much further below the hilum than this.
_LOWEST_ORIGIN_MM: dict[Side, tuple[float, ...]] = {"right": (2, 16, np.inf), "left": (16, np.inf)}
#: A fissure lies about this far from its plane at the hilum, and further by this share of the way out.
_DOUBT_MM, _DOUBT_SHARE = 2, 0.06


def lobe_odds(points_lps: Floats, hilum_lps: Floats, side: Side) -> Floats:
    """For each point, the probability of each of that lung's lobes, in the order of SEGMENTS."""
    offsets_mm = points_lps - hilum_lps
    _, back_mm, up_mm = offsets_mm.T
    doubt_mm = _DOUBT_MM + _DOUBT_SHARE * np.linalg.norm(offsets_mm, axis=1)
    slope = np.radians(np.where(back_mm > 0, *_OBLIQUE_DEGREES[side]))
    lower = expit((back_mm * np.sin(slope) - up_mm * np.cos(slope)) / doubt_mm)
    if side == "left":
        return np.stack([1 - lower, lower], axis=1)
    upper = expit((up_mm - _HORIZONTAL_UP_MM) / doubt_mm)
    return np.stack([(1 - lower) * upper, (1 - lower) * (1 - upper), lower], axis=1)


def origin_odds(origins_lps: Floats, hilum_lps: Floats, side: Side) -> Floats:
    """For branches that arise at these points, a weight for each lobe: upper lobes' arteries arise first."""
    down_mm = hilum_lps[2] - origins_lps[:, 2:]
    return np.asarray(0.1 + expit((_LOWEST_ORIGIN_MM[side] - down_mm) / 4))
