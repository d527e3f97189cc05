"""A task is what a network is shown, and how its answers are marked."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from export.designs import Design
from export.pack import PackedScan
from export.synthesis.scene import SynthesisSettings

#: A phantom is there so that the demo's chests are no strangers, and teaches little about patients.
PHANTOM_WEIGHT = 0.3

#: Kinds of points, each with its share.
Places = list[tuple[float, np.ndarray]]


def choose_places(rng: np.random.Generator, places: Places, count: int) -> np.ndarray:
    shares, kinds = zip(*((share, points) for share, points in places if len(points)), strict=True)
    chosen = rng.choice(len(kinds), count, p=np.divide(shares, sum(shares)))
    sizes = np.array([len(points) for points in kinds])
    points = np.empty((count, 3))
    for kind, index in enumerate(rng.integers(sizes[:, None], size=(len(kinds), count))):
        points[chosen == kind] = kinds[kind][index[chosen == kind]]
    return points


@dataclass(frozen=True, eq=False)
class Example:
    """A synthetic scene, and places in it to cut patches from."""

    hu: Tensor
    target: Tensor
    places: Places
    #: Is told the points of the scene at which the network raised false alarms.
    remember: Callable[[np.ndarray], None] | None = field(default=None, kw_only=True)


class Patches(NamedTuple):
    hu: Tensor
    target: Tensor
    #: Where in the example each voxel of the target came from.
    grid: Tensor


@dataclass(frozen=True)
class TrainingTask[Source](ABC):
    """`Source` is what the task keeps of a scan on the training device."""

    #: How many of the latest scenes are kept to cut patches from, and how many of those one batch draws on.
    pool_scenes: ClassVar[int] = 8
    scenes_per_batch: ClassVar[int] = 4

    #: That of its schedule.
    name: str
    design: Design
    synthesis: SynthesisSettings

    @abstractmethod
    def weight(self, scan: PackedScan) -> float:
        """How often the scan is shown, against the others."""

    @abstractmethod
    def load(self, scan: PackedScan, device: torch.device) -> Source:
        """Do once whatever all of a scan's scenes share."""

    @abstractmethod
    def example(self, rng: np.random.Generator, source: Source, /) -> Example:
        """Synthesise one scene."""

    @abstractmethod
    def patches(self, rng: np.random.Generator, example: Example, count: int, side: int) -> Patches: ...

    def inputs(self, hu: Tensor) -> Tensor:
        """The network's input, as the appliance makes it."""
        channels = [((hu - low) / (high - low)).clamp(0, 1) for low, high in self.design.windows_hu]
        return torch.stack(channels, dim=-1).movedim(-1, 1)

    @abstractmethod
    def loss(self, logits: Tensor, target: Tensor) -> Tensor: ...

    def false_alarms(self, logits: Tensor, target: Tensor) -> Tensor:
        """For each voxel, a number that is above 0 where the network raises a false alarm."""
        return torch.zeros_like(target, dtype=logits.dtype)


def dice_loss(probability: Tensor, truth: Tensor, slack: float) -> Tensor:
    """The mean over the first axis. `slack`, in voxels, makes an empty answer to an empty truth perfect."""
    shared, total = (volume.flatten(1).sum(1) for volume in (probability * truth, probability + truth))
    return 1 - ((2 * shared + slack) / (total + slack)).mean()
