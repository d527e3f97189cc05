"""Cuts cubes out of a chest at the scan's own resolution, turned and rescaled, to synthesise clots in."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from appliance.imaging.volume import AIR_HU
from export.labelling.tree import Tree
from export.pack import CHEST_SPACING_MM, Chest
from export.synthesis.fields import upload
from export.synthesis.source import SourceScan

#: The bit that marks real clot in a volume of labels.
_CLOT = 64


@dataclass(frozen=True, eq=False)
class NativeChest:
    """A chest on the training device, with its voxels as they were acquired."""

    chest: Chest
    above_air_hu: Tensor
    labels: Tensor

    @classmethod
    def of(cls, chest: Chest, device: torch.device) -> Self:
        labels = chest.labels + _CLOT * chest.clot
        return cls(chest, upload(chest.coded_hu.decode() - AIR_HU, device), upload(labels, device))

    def part(self, to_chest: np.ndarray, side: int, margin: int) -> SourceScan:
        """The cube whose indices the 4 x 4 matrix takes to the chest's, with one voxel counting as 1 mm.

        Large voxels thus turn a lobar artery, and any real clot in it, into a segmental one. Nothing is
        synthesised within `margin` of the cube's faces.
        """
        chest = self.chest
        hu = _sample(self.above_air_hu, chest.index_map @ to_chest, side, "bilinear") + AIR_HU
        labels = _sample(self.labels, to_chest, side, "nearest").byte().cpu().numpy()
        voxel_mm = CHEST_SPACING_MM * abs(np.linalg.det(to_chest)) ** (1 / 3)
        to_part = np.linalg.inv(to_chest)

        def moved(tree: Tree) -> Tree:
            index = tree.index_zyx @ to_part[:3, :3].T + to_part[:3, 3]
            inside = ((index >= margin) & (index < side - margin)).all(axis=1)
            return replace(
                tree,
                index_zyx=index,
                radius_mm=tree.radius_mm / voxel_mm,
                distance_mm=tree.distance_mm / voxel_mm,
                hu=np.where(inside, tree.hu, -np.inf),
            )

        part = replace(
            chest,
            labels=labels % _CLOT,
            clot=labels >= _CLOT,
            arteries=moved(chest.arteries),
            veins=moved(chest.veins),
            slice_mm=chest.slice_mm / voxel_mm,
        )
        return SourceScan.split(part, hu)


def _sample(volume: Tensor, index_map: np.ndarray, side: int, mode: str) -> Tensor:
    """The cube whose indices `index_map` takes to those of `volume`, with zeros beyond it."""
    to_unit = 2 * index_map[:3] / np.reshape(volume.shape, (3, 1))
    to_unit[:, 3] += 1 / np.array(volume.shape) - 1
    along_z, along_y, along_x, start = upload(to_unit[::-1].T, volume.device)
    steps = torch.arange(side, device=volume.device)[:, None]
    grid = (start + steps * along_z)[:, None, None] + ((steps * along_y)[:, None] + steps * along_x)
    return functional.grid_sample(volume[None, None], grid[None], mode, align_corners=False)[0, 0]
