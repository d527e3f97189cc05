"""Whether the body lies as the header says. A prone patient who is entered as supine has the sides swapped.

It goes by the shape of the lungs and by the bones. A network that expects an upright chest would find one.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from appliance.analysis.anatomy.segmentation import Anatomy
from appliance.analysis.anatomy.structures import Structure
from appliance.analysis.masks import indices_of
from appliance.analysis.quality.survey import Survey
from appliance.imaging.grid import Floats, Grid
from appliance.imaging.sections import FAT_HU, TISSUE_HU

# The ranges below are those of 15 real chests, on which the limits were chosen.

#: A smaller or shorter part of the lungs has no shape to go by.
MIN_LUNG_ML, MIN_LUNG_LENGTH_MM = 1000, 120
#: One lung is narrower than this, and has no heart in its middle.
MIN_CHEST_WIDTH_MM = 190
#: As standard deviations, two lungs spread 64 mm or more from side to side, and up to 52 from front to back.
MAX_DEPTH_SPREAD_MM = 58
#: The lungs narrow towards the head: height and distance from the midline correlate by -0.19 to -0.39.
MAX_WIDENING = 0.1
#: Ribs are bone at the back and cartilage in front. Around the upper lungs, 74% or more of it lies behind.
MIN_BONE_SHARE_BEHIND = 0.4
BONE_HU = 200
#: Here and below, places are in half widths of the lungs' box. The tissue before the spine leans 0.03 or more
#: to the left of it. The network's descending aorta lay past 0.08 in 14 chests, and in 1 of their mirrors.
MIRRORED_TISSUE, MIRRORED_AORTA = -0.02, 0.08
_LEAST_SAMPLES = 100
_LUNG_STRIDE = 7

#: Finds the anatomy in the scan's voxels, as if they lay on the given grid.
Segmenter = Callable[[Grid], Anatomy]


class Contradiction(NamedTuple):
    what: str
    #: The change of patient space that mends it.
    turn: Floats


_ON_ONE_SIDE = Contradiction("the patient lies on one side", np.diag([1.0, -1, 1, 1])[[1, 0, 2, 3]])
_UPSIDE_DOWN = Contradiction("head and feet are swapped", np.diag([-1.0, 1, -1, 1]))
_FACE_DOWN = Contradiction("front and back are swapped", np.diag([-1.0, -1, 1, 1]))
_MIRRORED = Contradiction("the heart and the aorta lie on the right", np.diag([-1.0, 1, 1, 1]))
#: Any position on the table is mended by so many of the first three.
_MAX_TURNS = 3


def turn_upright(
    anatomy: Anatomy, survey: Survey, grid: Grid, segment: Segmenter
) -> tuple[Anatomy, Contradiction | None]:
    """The anatomy, and how the picture contradicts the header if it does.

    In that case the anatomy is found anew and returned with the patient turned upright, since the first may
    have taken the spine for the pulmonary trunk.
    """
    what, turn, seen = None, np.eye(4), survey
    for _ in range(_MAX_TURNS):
        if not (found := _find_contradiction(anatomy, seen)):
            break
        what, turn = what or found.what, found.turn @ turn
        anatomy, seen = segment(grid.turned(turn)), survey.turned(turn)
    return anatomy, Contradiction(what, turn) if what else None


def _find_contradiction(anatomy: Anatomy, survey: Survey) -> Contradiction | None:
    lung_lps = anatomy.lung_lps[::_LUNG_STRIDE]
    # The network may take bowel gas for lung and, in a scan that is turned, the air around the patient.
    aerated_lps = lung_lps[survey.is_lung(lung_lps)]
    if len(aerated_lps) * _LUNG_STRIDE * anatomy.grid.voxel_ml < MIN_LUNG_ML:
        return None
    low, high = np.quantile(lung_lps, (0.01, 0.99), axis=0)
    if (high - low)[2] < MIN_LUNG_LENGTH_MM or not (high > low).all():
        return None

    def in_box(points_lps: Floats) -> Floats:
        return np.asarray((2 * points_lps - low - high) / (high - low))

    across_mm, depth_mm, _ = aerated_lps.std(axis=0)
    if depth_mm > max(across_mm, MAX_DEPTH_SPREAD_MM):
        return _ON_ONE_SIDE
    left, _, up = in_box(lung_lps).T
    if np.corrcoef(up, abs(left))[0, 1] > MAX_WIDENING:
        return _UPSIDE_DOWN
    tissue = survey.hu > TISSUE_HU
    places, tissue_hu = in_box(survey.grid.to_lps(indices_of(tissue))), survey.hu[tissue]
    if _has_ribs_in_front(places[tissue_hu > BONE_HU]):
        return _FACE_DOWN
    if (high - low)[0] < MIN_CHEST_WIDTH_MM:
        return None
    aorta = in_box(anatomy.grid.to_lps(indices_of(anatomy.mask(Structure.AORTA))))
    return _MIRRORED if _is_mirrored(places, tissue_hu, aorta) else None


def _has_ribs_in_front(bone: Floats) -> bool:
    """Only the upper half counts, since below it an enhanced heart may lie against the chest wall."""
    left, back, up = bone.T
    clear_of_spine_and_arms = (abs(left) > 0.25) & (abs(left) < 1)
    ribs = back[clear_of_spine_and_arms & (abs(back) > 0.7) & (up > 0) & (up < 1)]
    return bool(len(ribs) >= _LEAST_SAMPLES and np.mean(ribs > 0) < MIN_BONE_SHARE_BEHIND)


def _is_mirrored(tissue: Floats, tissue_hu: NDArray[np.int16], aorta: Floats) -> bool:
    """Three signs must agree, since an effusion, a collapse or a right aortic arch can give any one."""
    left, back, up = tissue.T
    midway = abs(up) < 0.5
    spine = left[midway & (tissue_hu > BONE_HU) & (back > 0.65) & (abs(left) < 0.35)]
    if not len(spine):
        return False
    midline = np.median(spine)
    heart = left[midway & (up < 0) & (back > -0.7) & (back < 0) & (abs(left) < 0.8)]
    before_spine = left[
        midway & (tissue_hu > FAT_HU[1]) & (back > 0) & (back < 0.6) & (abs(left - midline) < 0.35)
    ]
    descending = aorta[(aorta[:, 1] > 0.1) & (abs(aorta[:, 2]) < 0.5), 0]
    if min(len(heart), len(before_spine)) < _LEAST_SAMPLES or heart.mean() > 0:
        return False
    is_on_the_left = len(descending) > 0 and np.median(descending) - midline > MIRRORED_AORTA
    return bool(before_spine.mean() - midline < MIRRORED_TISSUE and not is_on_the_left)
