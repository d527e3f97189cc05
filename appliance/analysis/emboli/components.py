"""A probability map becomes separate clots, each with one point, as in section 2.4 of the multi-axial paper.

Clot takes a thousandth of a chest at most, so only the voxels over the threshold leave the device.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from appliance.analysis.cells import take_voxels
from appliance.analysis.masks import narrow, widen
from engines.arrays import Array

CLOSING_ZYX = (5, 3, 3)
#: Voxels that the closing could join lie in the same block or in neighbouring ones.
_BLOCK = 8
CORNERS = np.ones((3, 3, 3), bool)

Voxels = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Component:
    voxels_zyx: Voxels
    #: The innermost voxel; of several, the one nearest the centre of mass.
    point_zyx: Voxels
    #: The probabilities of the voxels that passed the threshold.
    probabilities: NDArray[np.float32]


def find_components(mask: Array, probability: Array) -> list[Component]:
    return join_voxels(*take_voxels(mask, probability))


def join_voxels(voxels: Voxels, values: NDArray[np.float32]) -> list[Component]:
    """Close the gaps between these voxels, and split them into connected components."""
    return [component for near in _clusters(voxels) for component in _split(voxels[near], values[near])]


def _clusters(voxels: Voxels) -> Iterator[Voxels]:
    if len(voxels):
        blocks = tuple((voxels // _BLOCK).T)
        occupied = np.zeros(voxels.max(axis=0) // _BLOCK + 1, bool)
        occupied[blocks] = True
        clusters = ndimage.label(occupied, CORNERS)[0][blocks]
        yield from (members for (members,) in ndimage.value_indices(clusters).values())


def _split(voxels: Voxels, values: NDArray[np.float32]) -> Iterator[Component]:
    origin = voxels.min(axis=0) - CLOSING_ZYX
    box = np.zeros(voxels.max(axis=0) + CLOSING_ZYX - origin, bool)
    local = tuple((voxels - origin).T)
    box[local] = True
    reach = np.array(CLOSING_ZYX) // 2
    parts, _ = ndimage.label(narrow(widen(box, reach), reach), CORNERS)
    for part, region in enumerate(ndimage.find_objects(parts), 1):
        members = parts[local] == part
        if region and members.any():
            inside = np.pad(parts[region] == part, 1)
            corner = origin + [axis.start - 1 for axis in region]
            yield Component(np.argwhere(inside) + corner, innermost(inside) + corner, values[members])


def innermost(inside: NDArray[np.bool_]) -> Voxels:
    depth = np.asarray(ndimage.distance_transform_edt(inside))
    deepest = np.argwhere(depth == depth.max())
    return np.asarray(deepest[np.square(deepest - np.argwhere(inside).mean(axis=0)).sum(axis=1).argmin()])
