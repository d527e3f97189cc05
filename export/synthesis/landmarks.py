"""What synthesis knows of a chest besides its voxels."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import ndimage

from appliance.analysis.emboli.components import CORNERS
from appliance.imaging.grid import transform
from export.labelling.tree import Tree
from export.pack import CHEST_SPACING_MM, Chest


@dataclass(frozen=True, eq=False)
class Landmarks:
    arteries: Tree
    veins: Tree
    #: Points in the real emboli, more densely in the small ones than in the large.
    clot_zyx: np.ndarray
    artery_hu: float
    vein_hu: float
    slice_mm: float

    @classmethod
    def of(cls, chest: Chest) -> Self:
        clot_zyx = _in_each_clot(chest.clot)
        return cls(chest.arteries, chest.veins, clot_zyx, chest.artery_hu, chest.vein_hu, chest.slice_mm)

    def within(self, to_chest: np.ndarray, side: int, margin: int) -> Self:
        """Those of the cube whose indices `to_chest` takes to the chest's, with one voxel counting as 1 mm.

        The vessels within `margin` of its faces, or outside it, are marked as too faint to hold a clot.
        """
        voxel_mm = CHEST_SPACING_MM * abs(np.linalg.det(to_chest)) ** (1 / 3)
        to_cube = np.linalg.inv(to_chest)

        def moved(tree: Tree) -> Tree:
            index = transform(to_cube, tree.index_zyx)
            return replace(
                tree,
                index_zyx=index,
                radius_mm=tree.radius_mm / voxel_mm,
                distance_mm=tree.distance_mm / voxel_mm,
                hu=np.where(inside(index, side, margin), tree.hu, -np.inf),
            )

        clot_zyx = transform(to_cube, self.clot_zyx)
        return replace(
            self,
            arteries=moved(self.arteries),
            veins=moved(self.veins),
            clot_zyx=clot_zyx[inside(clot_zyx, side, margin)],
            slice_mm=self.slice_mm / voxel_mm,
        )


def inside(points_zyx: np.ndarray, side: int, margin: int) -> np.ndarray:
    """Which points lie in a cube, at least `margin` from its faces."""
    return np.asarray(((points_zyx >= margin) & (points_zyx <= side - 1 - margin)).all(axis=1))


def _in_each_clot(clot: np.ndarray) -> np.ndarray:
    parts = ndimage.value_indices(ndimage.label(clot, CORNERS)[0], ignore_value=0) if clot.any() else {}
    voxels = [np.stack(part, axis=1) for part in parts.values()]
    return np.concatenate([np.empty((0, 3)), *(part[:: 1 + int(len(part) ** 0.5 / 8)] for part in voxels)])
