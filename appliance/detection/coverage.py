"""How much of the lungs a scan cuts off."""

from dataclasses import dataclass

import numpy as np

from appliance.detection.anatomy import Anatomy
from appliance.imaging.grid import Floats, Grid


@dataclass(frozen=True)
class Coverage:
    """The lung that lies in each face of the scan, as a share of the widest lung section."""

    bases: float
    apices: float
    sides: float


def measure_coverage(anatomy: Anatomy, grid: Grid) -> Coverage:
    """Faces are those of the slices as acquired, so a tilted scan is measured like an upright one."""
    layer_mm = float(anatomy.grid.spacing_mm[0])
    # The nudge keeps a layer of voxel centres that lies exactly one layer deep out of the face.
    layers = (grid.to_index(anatomy.lung_lps) * grid.spacing_mm) / layer_mm + 1e-3
    size = np.subtract(grid.shape_zyx, 1) * grid.spacing_mm / layer_mm + 2e-3
    widest = int(np.bincount(layers[:, 0].clip(0).astype(int)).max())
    first, last = (int(np.sum(depth < 1)) / widest for depth in (layers[:, 0], size[0] - layers[:, 0]))
    bases, apices = (first, last) if grid.affine[2, 0] > 0 else (last, first)
    return Coverage(bases, apices, _at_field_edge(layers[:, 1:] - size[1:] / 2, size[1:] / 2) / widest)


def _at_field_edge(from_centre: Floats, half_size: Floats) -> int:
    """Lung at the image's border, or at the rim of a round field of view with none beyond it."""
    at_border = np.sum((half_size - abs(from_centre)).min(axis=1) < 1)
    beyond_rim = np.linalg.norm(from_centre, axis=1) - half_size.max()
    inside, outside = (np.sum(abs(beyond_rim - ring) < 0.5) for ring in (-1.5, 1.5))
    return int(at_border + max(inside - outside, 0))
