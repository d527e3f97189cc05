"""The RV/LV ratio and the trunk's diameter, or why they cannot be given. A wrong one is worse than none."""

from appliance.analysis.anatomy.segmentation import Anatomy
from appliance.analysis.anatomy.structures import Chamber, Part, Structure
from appliance.analysis.heart.calipers import trunk_caliper, ventricle_calipers
from appliance.analysis.heart.cavity import Cavity
from appliance.domain.result import Caliper, Heart
from appliance.imaging.volume import Volume

#: The left ventricle's blood must be this much brighter than its muscle for the wall to show.
MIN_CONTRAST_HU = 80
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
    doubts = []
    for measure in (_ventricles, _trunk):
        try:
            calipers += measure(volume, anatomy)
        except _DoubtError as doubt:
            doubts.append(str(doubt))
    return Heart.of(calipers, "; ".join(doubts) or None)


def _ventricles(volume: Volume, anatomy: Anatomy) -> list[Caliper]:
    if anatomy.chambers is None:
        raise _DoubtError("this model does not outline the ventricles")
    right, left = (
        _whole(volume, anatomy, part) for part in (Chamber.RIGHT_VENTRICLE, Chamber.LEFT_VENTRICLE)
    )
    if left.blood_hu - left.wall_hu < MIN_CONTRAST_HU:
        raise _DoubtError("the left ventricle has too little contrast")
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
