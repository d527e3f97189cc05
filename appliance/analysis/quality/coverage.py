"""How much of the lungs a scan cuts off."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from appliance.analysis.anatomy.segmentation import Anatomy
from appliance.analysis.anatomy.structures import Structure
from appliance.analysis.masks import indices_of
from appliance.imaging.grid import Floats
from appliance.imaging.sections import TISSUE_HU
from appliance.imaging.volume import Volume

#: A pixel that is darker than this in every slice is padding, or the air beside the patient.
EMPTY_HU = -970
_SLICE_STRIDE = 4


@dataclass(frozen=True)
class Coverage:
    #: The lung that lies in each face of the scan, over the widest lung section.
    bases: float
    apices: float
    sides: float
    #: The share of the lung on the poorer side of the trunk; None without a trunk.
    lesser_side: float | None


def measure_coverage(anatomy: Anatomy, volume: Volume) -> Coverage:
    """Faces are those of the slices as acquired, so a tilted scan is measured like an upright one."""
    grid, layer_mm = volume.grid, float(anatomy.grid.spacing_mm[0])
    lung_lps = _aerated(anatomy.lung_lps, volume)
    lung_zyx = grid.to_index(lung_lps)
    # The nudge keeps a layer of voxel centres that lies exactly one layer deep out of the face.
    from_first, from_last = (
        slices * grid.spacing_mm[0] / layer_mm + 1e-3
        for slices in (lung_zyx[:, 0], grid.shape_zyx[0] - 1 - lung_zyx[:, 0])
    )
    widest = int(np.bincount(from_first.clip(0).astype(int)).max())
    first, last = (int(np.sum(layers < 1)) / widest for layers in (from_first, from_last))
    bases, apices = (first, last) if grid.affine[2, 0] > 0 else (last, first)
    # Two layers, since the field's edge falls anywhere between voxels and the outermost is the least sure.
    sides = int(np.sum(_depth_in_field_mm(volume, lung_zyx) < 2 * layer_mm)) / 2 / widest
    return Coverage(bases, apices, sides, _lesser_side(anatomy, lung_lps))


def _aerated(lung_lps: Floats, volume: Volume) -> Floats:
    """The network's lungs take in fluid and collapse, and with them at times the top of the liver."""
    holds_air = volume.hu[volume.grid.nearest_voxels(lung_lps)] < TISSUE_HU
    return lung_lps[holds_air] if holds_air.any() else lung_lps


def _depth_in_field_mm(volume: Volume, voxels_zyx: Floats) -> Floats:
    """Whole lungs are wrapped in chest wall, so lung at the image's border or beside padding is cut."""
    darkest, brightest = (extreme(volume.hu[::_SLICE_STRIDE], axis=0) for extreme in (np.min, np.max))
    # Padding that no tag declares may have any value, but it is the corner's in every slice.
    padded = (darkest == brightest) & (brightest == brightest[0, 0])
    filled = np.pad((brightest > EMPTY_HU) & ~padded, 1)
    depth_mm = np.asarray(ndimage.distance_transform_edt(filled, volume.grid.spacing_mm[1:]))
    return np.asarray(ndimage.map_coordinates(depth_mm, voxels_zyx[:, 1:].T + 1, order=0))


def _lesser_side(anatomy: Anatomy, lung_lps: Floats) -> float | None:
    """A cut through the mediastinum touches no lung, but leaves none on one side."""
    trunk_zyx = indices_of(anatomy.mask(Structure.TRUNK))
    if not len(trunk_zyx):
        return None
    left = float(np.mean(lung_lps[:, 0] > anatomy.grid.to_lps(np.median(trunk_zyx, axis=0))[0]))
    return min(left, 1 - left)
