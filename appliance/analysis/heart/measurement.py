"""The RV/LV ratio and the trunk's diameter, or why they cannot be given. A wrong one is worse than none."""

import numpy as np
from scipy import ndimage

from appliance.analysis.anatomy.segmentation import Anatomy
from appliance.analysis.anatomy.structures import Chamber, Part, Structure
from appliance.analysis.heart.calipers import trunk_caliper, ventricle_calipers
from appliance.analysis.heart.cavity import Cavity
from appliance.analysis.masks import box_around, widen
from appliance.domain.result import Caliper, Heart
from appliance.imaging.volume import Volume

#: Blood must be this much brighter than the heart's muscle for a wall to show. The right ventricle needs
#: less, since its free wall lies against fat.
MIN_CONTRAST_HU = {Chamber.LEFT_VENTRICLE: 80, Chamber.RIGHT_VENTRICLE: 60}
#: A cavity is cut off where more than this share of its surroundings was not scanned.
MAX_UNSEEN_SHARE = 0.04
#: A part whose largest piece is a smaller share of it than this was not recognised with confidence.
MIN_WHOLENESS = 0.85
#: Nor was one that is smaller than this.
MIN_ML: dict[Part, float] = {
    Structure.TRUNK: 5,
    Chamber.RIGHT_VENTRICLE: 25,
    Chamber.LEFT_VENTRICLE: 15,
    Chamber.LEFT_ATRIUM: 10,
}
#: No adult's diameters lie outside these.
PLAUSIBLE_MM = {"rv": (18, 85), "lv": (15, 85), "trunk": (13, 60)}


class _DoubtError(Exception):
    """Says why a measurement is left out."""


def measure_heart(volume: Volume, anatomy: Anatomy) -> Heart:
    calipers: list[Caliper] = []
    anatomy, doubts = _circulation(anatomy), []
    for measure in (_ventricles, _trunk):
        try:
            calipers += measure(volume, anatomy)
        except _DoubtError as doubt:
            doubts.append(str(doubt))
    return Heart.of(calipers, "; ".join(doubts) or None)


def _circulation(anatomy: Anatomy) -> Anatomy:
    """The largest body of blood alone, since a stomach full of oral contrast can pass for a ventricle."""
    blood = anatomy.labels >= Structure.TRUNK.value
    if not blood.any():
        return anatomy
    box = box_around(blood)
    bodies, _ = ndimage.label(widen(blood[box], 1))
    largest = bodies == np.bincount(bodies[blood[box]]).argmax()
    chambers = None if anatomy.chambers is None else anatomy.chambers[box] * largest
    return Anatomy(anatomy.grid.crop(box), anatomy.labels[box] * largest, chambers)


def _ventricles(volume: Volume, anatomy: Anatomy) -> list[Caliper]:
    if anatomy.chambers is None:
        raise _DoubtError("this model does not outline the ventricles")
    right, left = (
        _whole(volume, anatomy, part) for part in (Chamber.RIGHT_VENTRICLE, Chamber.LEFT_VENTRICLE)
    )
    for part, cavity in ((Chamber.LEFT_VENTRICLE, left), (Chamber.RIGHT_VENTRICLE, right)):
        if cavity.blood_hu - left.wall_hu < MIN_CONTRAST_HU[part]:
            raise _DoubtError(f"the {_name(part)} has too little contrast")
    rv, lv = ventricle_calipers(right, left, _found(volume, anatomy, Chamber.LEFT_ATRIUM))
    return [_plausible(rv, Chamber.RIGHT_VENTRICLE), _plausible(lv, Chamber.LEFT_VENTRICLE)]


def _trunk(volume: Volume, anatomy: Anatomy) -> list[Caliper]:
    return [_plausible(trunk_caliper(_whole(volume, anatomy, Structure.TRUNK)), Structure.TRUNK)]


def _found(volume: Volume, anatomy: Anatomy, part: Part) -> Cavity:
    cavity = Cavity.find(volume, anatomy, part)
    if cavity is None or cavity.ml < MIN_ML[part]:
        raise _DoubtError(f"the {_name(part)} was not found")
    return cavity


def _whole(volume: Volume, anatomy: Anatomy, part: Part) -> Cavity:
    cavity = _found(volume, anatomy, part)
    if cavity.unseen_share > MAX_UNSEEN_SHARE:
        raise _DoubtError(f"the {_name(part)} is cut off")
    if cavity.wholeness < MIN_WHOLENESS:
        raise _DoubtError(f"the {_name(part)}'s outline is in doubt")
    return cavity


def _plausible(caliper: Caliper, part: Part) -> Caliper:
    least_mm, most_mm = PLAUSIBLE_MM[caliper.site]
    if not least_mm <= caliper.length_mm <= most_mm:
        raise _DoubtError(f"the {_name(part)}'s outline is in doubt")
    return caliper


def _name(part: Part) -> str:
    return part.name.lower().replace("_", " ")
