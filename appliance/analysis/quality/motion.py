"""Breathing during the scan, which leaves steps and ripples across the whole front of the chest."""

import numpy as np
from scipy import ndimage

from appliance.analysis.anatomy.segmentation import SOLID_HU, Anatomy
from appliance.imaging.grid import Grid
from appliance.imaging.volume import Volume
from engines.arrays import Array
from engines.kernels.resample import resample

#: Sagittal planes across the lungs. A lead, a nipple or a fold of skin lies in few of them.
PLANES = 15
#: A surface is compared with itself this far above and below: about half of what the table moves in a turn.
LAG_MM = 8
#: Thinner things in front of the patient are clothes and cables.
_LEAST_WALL_MM = 7
#: Of the lungs' length. Above lie the collarbones and the chin.
_LENGTH_SHARE = 0.8


def measure_motion_mm(volume: Volume, anatomy: Anatomy) -> float:
    """The largest step that both faces of the chest's front wall take; 0 if the wall is out of view."""
    (left, _, low), (right, back, high) = np.quantile(anatomy.lung_lps, (0.02, 0.98), axis=0)
    front = anatomy.grid.bounds_lps()[0][1]
    upright = Grid.upright((left, front, low), (right, back, low + _LENGTH_SHARE * (high - low)), 1)
    slices, rows, columns = upright.shape_zyx
    if slices <= 2 * LAG_MM:
        return 0.0
    planes = Grid((slices, rows, PLANES), upright.affine @ np.diag([1, 1, columns / PLANES, 1]))
    solid = resample(volume.hu, planes.index_map(volume.grid), planes.shape_zyx) > SOLID_HU
    behind_skin = np.logical_or.accumulate(ndimage.minimum_filter1d(solid, _LEAST_WALL_MM, axis=1), axis=1)
    skin, pleura = (_bends_mm(face.argmax(axis=1)) for face in (behind_skin, behind_skin & ~solid))
    # The fold under the breasts bends the skin alone, and the diaphragm the pleura alone.
    return float((np.minimum(abs(skin), abs(pleura)) * (skin * pleura > 0)).max())


def _bends_mm(depth_mm: Array) -> Array:
    """For each level, the median over the planes."""
    bends_mm = depth_mm[: -2 * LAG_MM] - 2 * depth_mm[LAG_MM:-LAG_MM] + depth_mm[2 * LAG_MM :]
    return np.asarray(np.median(bends_mm, axis=1))
