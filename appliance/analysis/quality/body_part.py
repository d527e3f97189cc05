"""Whether a scan shows a chest. Only certainty makes it another body part, since that is not delivered."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import ndimage

from appliance.analysis.anatomy.segmentation import Anatomy
from appliance.analysis.anatomy.structures import LUNGS, Structure
from appliance.analysis.quality.gate import Flaw, Severity
from appliance.analysis.quality.survey import Survey
from appliance.imaging.volume import Volume

#: A scan of the neck or abdomen shows less lung than this; an adult's lungs hold several times more.
MIN_LUNG_ML = 500
#: With less than this there is nothing to tell the lungs' place by.
LEAST_LUNG_ML = 30
#: About a quarter of an adult's pulmonary trunk, and of the blood in the heart and its veins.
MIN_TRUNK_ML, MIN_HEART_ML = 5, 100
#: Of the body. It tells the chest of an infant, or one whose pixel spacing is misstated, from an abdomen.
MIN_LUNG_SHARE = 0.1
#: No trunk fits into a narrower picture. It may be a wrist, or a chest whose spacing is given in centimetres.
MIN_FIELD_MM = 100
#: A shorter stack with little lung may be the first slices of an angiogram.
MIN_OTHER_PART_MM = 120
#: A longer one that shows the skull may reach the heart too.
MAX_HEAD_MM = 300

_HEART = (Structure.RIGHT_HEART, Structure.VEIN)
_WHOLE_CHEST = "send a series of the whole chest"


def body_part_flaws(anatomy: Anatomy, survey: Survey, volume: Volume) -> Iterator[Flaw]:
    """There is none for a chest with its lungs."""
    # The network may take the air around a head for lung, so the pixels must agree.
    if survey.is_lung(anatomy.lung_lps).sum() * anatomy.grid.voxel_ml >= MIN_LUNG_ML:
        return
    length_mm, *across_mm = volume.grid.spacing_mm * volume.hu.shape
    field_mm = max(across_mm)
    size = f"field of view of {field_mm:.0f} mm"
    is_head = length_mm <= MAX_HEAD_MM and survey.lung_ml < MIN_LUNG_ML and survey.shows_skull()
    if _shows_heart(anatomy) and not is_head:
        if min(anatomy.lung_ml, survey.lung_ml) < LEAST_LUNG_ML:
            cause = "the series shows a heart but no aerated lung"
            yield Flaw(Severity.BARS_SUSPECTED, cause, "read this scan unaided", incomplete=True)
        elif anatomy.lung_ml < MIN_LUNG_ML:
            cause = f"only {anatomy.lung_ml:.0f} mL of lung was found"
            remedy = f"{_WHOLE_CHEST}, or read this one unaided"
            yield Flaw(Severity.BARS_NOT_DETECTED, cause, remedy, incomplete=True)
    elif volume.defects:
        # Damage can hide the lungs of an angiogram.
        yield Flaw(Severity.BARS_SUSPECTED, "what could be read shows little or no lung", incomplete=True)
    elif is_head:
        yield Flaw(Severity.NOT_A_CHEST, "another body part: the series shows a head", incomplete=True)
    elif survey.lung_ml >= 2 * MIN_LUNG_ML or survey.lung_share >= MIN_LUNG_SHARE:
        cause = f"the series may show lungs, but no chest was recognised in its {size}"
        yield Flaw(Severity.BARS_SUSPECTED, cause, "read this scan unaided", incomplete=True)
    elif field_mm < MIN_FIELD_MM:
        cause = f"by its pixel spacing the series has a {size}, which cannot hold a chest"
        yield Flaw(Severity.BARS_SUSPECTED, cause, "send the scanner's original images")
    elif length_mm >= MIN_OTHER_PART_MM:
        cause = "another body part: the series shows no heart, and little or no lung"
        yield Flaw(Severity.NOT_A_CHEST, cause, incomplete=True)
    else:
        cause = f"the series is {length_mm:.0f} mm long and shows little or no lung"
        yield Flaw(Severity.BARS_SUSPECTED, cause, _WHOLE_CHEST, incomplete=True)


def with_dense_lungs(anatomy: Anatomy, survey: Survey) -> Anatomy:
    """Adds the lungs from the pixels where the network has found a heart but missed most of them.

    It does so when they hold little air, as in severe ARDS, and then takes much of them for artery.
    """
    if anatomy.lung_ml >= survey.lung_ml / 2 or not _shows_heart(anatomy):
        return anatomy
    free_zyx = np.argwhere(anatomy.mask(Structure.OTHER, Structure.ARTERY, *LUNGS))
    dark = np.zeros(anatomy.grid.shape_zyx, bool)
    dark[tuple(free_zyx.T)] = survey.is_lung(anatomy.grid.to_lps(free_zyx))
    # A lung touches the heart or its vessels, and the foam in a table does not.
    near_vessels = ndimage.maximum_filter(anatomy.mask(*_HEART, Structure.ARTERY), 5)
    lung_zyx = np.argwhere(ndimage.binary_propagation(dark & near_vessels, mask=dark))
    middle_x = np.median(np.nonzero(anatomy.mask(*_HEART, Structure.TRUNK))[2])
    labels = anatomy.labels.copy()
    labels[tuple(lung_zyx.T)] = np.where(lung_zyx[:, 2] > middle_x, Structure.LEFT_LUNG, Structure.RIGHT_LUNG)
    return replace(anatomy, labels=labels)


def _shows_heart(anatomy: Anatomy) -> bool:
    trunk_ml, heart_ml = (
        anatomy.mask(*parts).sum() * anatomy.grid.voxel_ml for parts in ((Structure.TRUNK,), _HEART)
    )
    return bool(trunk_ml >= MIN_TRUNK_ML or heart_ml >= MIN_HEART_ML)
