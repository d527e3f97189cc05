"""The chambers and the aorta: solids give their extent, and the scan's contrast gives their walls."""

from collections.abc import Mapping

import numpy as np
from scipy import ndimage

from appliance.analysis.anatomy.structures import Chamber, Part, Structure
from export.labelling.morphology import Image, Labels, Mask, dilate, erode

#: How deep each voxel lies in each solid, in mm.
Depths = Mapping[Part, Image]

#: An outline may be this far from the wall that it follows.
SLACK_MM = 2.5
#: This far outside the left ventricle's cavity lies its wall.
MYOCARDIUM_MM = (3.5, 7.0)
#: Myocardium takes up less contrast than this share of the cavity's attenuation.
MYOCARDIUM_SHARE = 0.85
#: A chamber that is dimmer than this cannot be told from its wall, so its outline is trusted.
ENHANCED_HU = 170
MUSCLE_HU = 70
FAT_BELOW_HU = -20
#: Whatever is this near the descending aorta's tube, but outside it, is spine or vein.
BESIDE_AORTA_MM = 25
#: The aorta's label leaks through narrower necks than twice this.
AORTA_NECK_MM = 4


def find_myocardium(hu: Image, depths: Depths, near_vessels: Mask) -> Mask:
    """Finds the left ventricle's wall, which in a late phase is bright enough to pass for blood."""
    if (ventricle := depths.get(Chamber.LEFT_VENTRICLE)) is None or ventricle.max() <= 0:
        return np.zeros(hu.shape, bool)
    wall = (ventricle < -MYOCARDIUM_MM[0]) & (ventricle > -MYOCARDIUM_MM[1]) & ~near_vessels
    for depth_mm in depths.values():
        wall &= depth_mm < -SLACK_MM
    cavity_hu = float(np.median(hu[ventricle > 0]))
    return wall & (hu < max(MYOCARDIUM_SHARE * cavity_hu, MUSCLE_HU))


def trim_aorta(aorta: Mask, depths: Depths) -> Mask:
    """Cuts off what has leaked from the aorta into the spine, which it touches and is as bright as."""
    if not aorta.any():
        return aorta
    box = ndimage.find_objects(aorta.view(np.uint8))[0]
    kept = aorta[box].copy()
    if (tube := depths.get(Structure.AORTA)) is not None:
        kept = np.where(tube[box] > -BESIDE_AORTA_MM, kept & (tube[box] > -1) | (tube[box] > 0), kept)
    solid = ndimage.uniform_filter(kept.astype(np.float32), 3) > 0.4
    parts, _ = ndimage.label(erode(solid, AORTA_NECK_MM))
    sizes = np.bincount(parts.ravel())
    large = (sizes > sizes[1:].max(initial=0) / 5)[parts] & (parts > 0)
    trimmed = np.zeros_like(aorta)
    trimmed[box] = dilate(large, AORTA_NECK_MM + 1) & solid
    return trimmed


def label_chambers(hu: Image, labels: Labels, depths: Depths) -> Labels:
    """Draws the chambers over a map of structures, and so makes it one of parts."""
    parts, deepest = labels.copy(), np.full(labels.shape, -SLACK_MM, np.float32)
    for chamber in Chamber:
        if (depth_mm := depths.get(chamber)) is None or depth_mm.max() <= SLACK_MM:
            continue
        near = np.nonzero(depth_mm > deepest)
        depth, value, grown = depth_mm[near], hu[near], labels[near]
        cavity_hu = float(np.median(value[depth > SLACK_MM]))
        if cavity_hu > ENHANCED_HU:
            beside_wall = (value > (cavity_hu + MUSCLE_HU) / 2) & ((depth > 0) | (grown == chamber.structure))
        else:
            beside_wall = (value > FAT_BELOW_HU) & (depth > 0)
        inside = tuple(axis[(depth > SLACK_MM) | beside_wall] for axis in near)
        parts[inside], deepest[inside] = chamber, depth_mm[inside]
    return parts
