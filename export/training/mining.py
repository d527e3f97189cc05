"""Hard-negative mining: the places at which a network raises false alarms are shown to it again."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from appliance.imaging.grid import transform
from export.pack import Chest
from export.synthesis.landmarks import inside
from export.synthesis.parts import NativeChest
from export.training.augment import to_voxels
from export.training.task import Example, Patches

#: Of one scan.
KEPT_PLACES = 1000
#: Fetching from a GPU waits for all its queued work, so it is done for this many scenes' patches at once.
FETCH_EVERY = 64


class FalseAlarms:
    """The latest in one chest, in its indices. `to_chest` takes a scene's indices to those."""

    def __init__(self, chest: Chest) -> None:
        self.points_zyx = np.empty((0, 3))
        # Beside a real embolus lie others that nobody outlined, so an alarm in such a scan may be true.
        self._is_clear = not chest.clot.any()

    def recorder(self, to_chest: np.ndarray) -> Callable[[np.ndarray], None] | None:
        def record(points_zyx: np.ndarray) -> None:
            self.points_zyx = np.concatenate([transform(to_chest, points_zyx), self.points_zyx])[:KEPT_PLACES]

        return record if self._is_clear else None

    def within(self, to_chest: np.ndarray, side: int) -> np.ndarray:
        """Those that lie in a cubic scene, in its indices."""
        points_zyx = transform(np.linalg.inv(to_chest), self.points_zyx)
        return np.asarray(points_zyx[inside(points_zyx, side, 0)])


@dataclass(frozen=True, eq=False)
class NativeSource:
    """What a task that cuts its scenes at the scan's own resolution keeps of a scan."""

    chest: NativeChest
    false_alarms: FalseAlarms

    @classmethod
    def of(cls, chest: Chest, device: torch.device) -> Self:
        return cls(NativeChest.of(chest, device), FalseAlarms(chest))


class Miner:
    """Finds each patch's worst false alarm, and tells the scene that the patch was cut from."""

    def __init__(self) -> None:
        self._pending: list[tuple[Callable[[np.ndarray], None], torch.Size, Tensor]] = []

    def add(self, example: Example, patches: Patches, alarms: Tensor) -> None:
        assert example.remember is not None
        strength, voxel = alarms.reshape(len(alarms), -1).max(1, keepdim=True)
        point = patches.grid.reshape(len(alarms), -1, 3).take_along_dim(voxel[..., None], 1)[:, 0]
        self._pending.append((example.remember, example.hu.shape, torch.cat([point, strength.float()], 1)))
        if len(self._pending) == FETCH_EVERY:
            for remember, shape_zyx, found in self._pending:
                rows = found.cpu().numpy()
                in_scene = (abs(rows[:, :3]) < 1).all(axis=1)
                remember(to_voxels(rows[in_scene & (rows[:, 3] > 0), :3], shape_zyx))
            self._pending.clear()
