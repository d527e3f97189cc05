"""The lungs: the large bodies of air inside the patient, less the trachea."""

import numpy as np
from scipy import ndimage
from skimage.segmentation import watershed

from appliance.analysis.anatomy.structures import Structure
from export.labelling.morphology import Image, Labels, Mask, depth_mm

LUNG_BELOW_HU = -450
#: Bowel gas comes in smaller bodies than this; a lung that the scan cuts off may too.
MIN_LUNG_ML = 250
MAX_AIRWAY_MM2 = 900
AIRWAY_WITHIN_MM = 30
#: Air this far to one side of the midline belongs to that side's lung.
LATERAL_MM = 55
CLOSING_MM = 6


def label_lungs(hu: Image, spacing_mm: float) -> Labels:
    """Right and left lung, with their vessels, on an upright isotropic grid."""
    air = ndimage.gaussian_filter(hu, 1 / spacing_mm) < LUNG_BELOW_HU
    inside = _inside_body(air)
    midline = ndimage.center_of_mass(~air)[2]
    lung = _large_or_cut_off(_without_airways(inside, midline, spacing_mm), spacing_mm)

    leftwards_mm = (np.arange(hu.shape[2]) - midline) * spacing_mm
    sides = [leftwards_mm < -LATERAL_MM, leftwards_mm > LATERAL_MM]
    markers = lung * np.select(sides, [Structure.RIGHT_LUNG, Structure.LEFT_LUNG])
    split = watershed(-depth_mm(lung), markers, mask=lung)

    labels = np.zeros(hu.shape, np.uint8)
    radius = CLOSING_MM / spacing_mm
    for side in (Structure.RIGHT_LUNG, Structure.LEFT_LUNG):
        if (split == side).any():
            labels[depth_mm(depth_mm(split != side) <= radius) > radius] = side
    return labels


def _inside_body(air: Mask) -> Mask:
    """Air that the body encloses in its slice, which the room's air and the table's are not."""
    parts, _ = ndimage.label(ndimage.binary_opening(~air))
    body = parts == np.bincount(parts[parts > 0]).argmax()
    return air & np.stack([ndimage.binary_fill_holes(section) for section in body])


def _without_airways(air: Mask, midline: float, spacing_mm: float) -> Mask:
    in_plane = np.zeros((3, 3, 3), bool)
    in_plane[1] = ndimage.generate_binary_structure(2, 1)
    parts, _ = ndimage.label(air, in_plane)
    sizes = np.bincount(parts.ravel())
    centres = np.bincount(parts[air], np.nonzero(air)[2], len(sizes)) / sizes
    airway = (sizes * spacing_mm**2 < MAX_AIRWAY_MM2) & (
        abs(centres - midline) * spacing_mm < AIRWAY_WITHIN_MM
    )
    return np.asarray(air & ~airway[parts])


def _large_or_cut_off(air: Mask, spacing_mm: float) -> Mask:
    parts, _ = ndimage.label(air)
    keep = np.bincount(parts.ravel()) * spacing_mm**3 / 1000 >= MIN_LUNG_ML
    keep[parts[-1]] = True
    return np.asarray(air & keep[parts])
