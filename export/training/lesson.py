"""A lesson is what a network is shown, and how its answers are marked."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from export.designs import Design
from export.pack import PackedScan
from export.synthesis.host import Host
from export.synthesis.scene import Palette

#: A phantom is there so that the demo's chests are no strangers, and teaches little about patients.
PHANTOM_WEIGHT = 0.3

#: Kinds of points, each with its share.
Places = list[tuple[float, np.ndarray]]


def choose_places(rng: np.random.Generator, places: Places, count: int) -> np.ndarray:
    shares, kinds = zip(*((share, points) for share, points in places if len(points)), strict=True)
    chosen = rng.choice(len(kinds), count, p=np.divide(shares, sum(shares)))
    return np.array([rng.choice(kinds[kind]) for kind in chosen])


@dataclass(frozen=True, eq=False)
class Example:
    """A painted scan, and places in it to cut patches from."""

    hu: Tensor
    target: Tensor
    places: Places


class Patches(NamedTuple):
    hu: Tensor
    target: Tensor
    #: Where in the example each voxel came from.
    grid: Tensor


@dataclass(frozen=True)
class Lesson(ABC):
    design: Design
    palette: Palette
    #: The share of patches that are cut where the network has lately raised a false alarm.
    mined: float = 0.0

    @abstractmethod
    def weight(self, scan: PackedScan) -> float:
        """How often the scan is shown, against the others."""

    @abstractmethod
    def example(
        self, rng: np.random.Generator, scan: PackedScan, host: Host | None, device: torch.device
    ) -> Example: ...

    @abstractmethod
    def patches(self, rng: np.random.Generator, example: Example, count: int, side: int) -> Patches: ...

    @abstractmethod
    def loss(self, logits: Tensor, target: Tensor) -> Tensor: ...

    def false_alarms(self, logits: Tensor, target: Tensor) -> Tensor:
        """For each voxel, a number that is above 0 where the network cries wolf."""
        return torch.zeros_like(target)
