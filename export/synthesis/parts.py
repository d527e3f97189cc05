"""Cuts cubes out of a chest at the scan's own resolution, turned and rescaled, to synthesise clots in."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from appliance.imaging.volume import AIR_HU
from export.pack import Chest
from export.synthesis.fields import upload
from export.synthesis.landmarks import Landmarks
from export.synthesis.source import SourceScan

#: The bit that marks real clot in a volume of labels.
_CLOT = 64


@dataclass(frozen=True, eq=False)
class NativeChest:
    """A chest on the training device, with its voxels as they were acquired."""

    landmarks: Landmarks
    above_air_hu: Tensor
    labels: Tensor
    #: Takes the indices of `labels`, which are the chest's, to those of `above_air_hu`.
    index_map: np.ndarray

    @classmethod
    def of(cls, chest: Chest, device: torch.device) -> Self:
        hu, labels = chest.coded_hu.decode() - AIR_HU, chest.labels + np.uint8(_CLOT) * chest.clot
        return cls(Landmarks.of(chest), upload(hu, device), upload(labels, device), chest.index_map)

    def part(self, to_chest: np.ndarray, side: int, margin: int) -> SourceScan:
        """The cube whose indices the 4 x 4 matrix takes to the chest's, with one voxel counting as 1 mm.

        Large voxels thus turn a lobar artery, and any real clot in it, into a segmental one. Nothing is
        synthesised within `margin` of the cube's faces.
        """
        hu = _sample(self.above_air_hu, self.index_map @ to_chest, side, "bilinear") + AIR_HU
        labels = _sample(self.labels, to_chest, side, "nearest").byte()
        landmarks = self.landmarks.within(to_chest, side, margin)
        return SourceScan.split(landmarks, hu, labels % _CLOT, labels >= _CLOT)


def _sample(volume: Tensor, index_map: np.ndarray, side: int, mode: str) -> Tensor:
    """The cube whose indices `index_map` takes to those of `volume`, with zeros beyond it."""
    to_unit = 2 * index_map[:3] / np.reshape(volume.shape, (3, 1))
    to_unit[:, 3] += 1 / np.array(volume.shape) - 1
    along_z, along_y, along_x, start = upload(to_unit[::-1].T, volume.device)
    steps = torch.arange(side, device=volume.device)[:, None]
    grid = (start + steps * along_z)[:, None, None] + ((steps * along_y)[:, None] + steps * along_x)
    return functional.grid_sample(volume[None, None], grid[None], mode, align_corners=False)[0, 0]
