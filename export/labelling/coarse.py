"""Makes the anatomy network's labels, on its coarse grid, from those at 1 mm."""

import numpy as np
from scipy import ndimage

from appliance.analysis.anatomy.structures import LUNGS, PARTS, Chamber, Structure
from export.labelling.heart import MUSCLE_HU
from export.labelling.morphology import Image, Labels
from export.pack import BODY_SPACING_MM, CHEST_SPACING_MM

#: Of the 27 coarse voxels around it, a vessel under 6 mm wide fills less than this share.
TWIG_SHARE = 0.28
#: What has grown this far beyond a ventricle's outline is its outflow tract, or its wall.
BEYOND_OUTLINE_MM = 15
_STRIDE = BODY_SPACING_MM // CHEST_SPACING_MM


def coarsen(parts: Labels, coarse_hu: Image) -> Labels:
    """Every third voxel of `parts`, from its first to its last, is one of the coarse grid's."""
    return _settle_ventricles(_drop_twigs(_majority(parts)), coarse_hu)


def _majority(parts: Labels) -> Labels:
    padded = np.pad(parts, _STRIDE // 2, mode="edge")
    z, y, x = (side // _STRIDE for side in padded.shape)
    blocks = (
        padded.reshape(z, _STRIDE, y, _STRIDE, x, _STRIDE).transpose(1, 3, 5, 0, 2, 4).reshape(-1, z, y, x)
    )
    return np.asarray(np.argmax([(blocks == part).sum(0, np.uint8) for part in PARTS.values()], 0), np.uint8)


def _drop_twigs(parts: Labels) -> Labels:
    """Counts thin vessels as lung. A coarse network cannot tell their kind, and their labels are unsure."""
    vessel = np.isin(parts, (Structure.ARTERY, Structure.VEIN))
    vessels, right, left = (
        ndimage.uniform_filter(mask.astype(np.float32), 3) for mask in (vessel, *(parts == s for s in LUNGS))
    )
    twig = vessel & (vessels < TWIG_SHARE) & (right + left > 0.4)
    return np.where(twig, np.where(right > left, *LUNGS), parts).astype(np.uint8)


def _settle_ventricles(parts: Labels, hu: Image) -> Labels:
    """No vein lies against a ventricle: what was grown there is cavity if it is bright, and else wall."""
    outside = parts < min(Chamber)
    if outside.all():
        return parts
    distance_mm, nearest = ndimage.distance_transform_edt(outside, BODY_SPACING_MM, return_indices=True)
    beside = parts[tuple(nearest)] * (distance_mm <= BEYOND_OUTLINE_MM)
    in_heart = ~ndimage.maximum_filter(np.isin(parts, LUNGS), 3)
    settled = parts.copy()
    for ventricle in (Chamber.RIGHT_VENTRICLE, Chamber.LEFT_VENTRICLE):
        if (grown := (beside == ventricle) & (parts == ventricle.structure) & in_heart).any():
            cavity_hu = np.median(hu[parts == ventricle])
            bright = hu[grown] > MUSCLE_HU + 0.75 * (cavity_hu - MUSCLE_HU)
            settled[grown] = np.where(bright, ventricle, Structure.OTHER)
    return settled
