"""An endless supply of batches, cut from a pool of scenes that is renewed as training goes."""

from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from appliance.errors import InputError
from export.pack import load_scan
from export.training.mining import Miner
from export.training.task import Example, Patches, TrainingTask

#: A scan takes about 300 MB on the device. Of a larger set, this many are held and the rest take turns.
RESIDENT_SCANS = 20
#: While scans take turns, a new one is loaded after this many scenes, or sooner if the schedule needs it.
SCENES_PER_TURN = 8


class Batches:
    """Every scan is shown before the progress reaches 1, however many there are."""

    def __init__(
        self,
        rng: np.random.Generator,
        task: TrainingTask[Any],
        files: Sequence[Path],
        steps_per_scene: float,
        device: torch.device,
        progress: float = 0.0,
    ) -> None:
        self._rng, self._task, self._steps_per_scene = rng, task, steps_per_scene
        self._scans = _Scans(rng, task, files, device, first=int(progress * len(files)))
        self._pool = deque((self._scans.scene() for _ in range(task.scenes_per_batch)), task.pool_scenes)
        self._cuts: list[tuple[Example, Patches]] = []
        self._miner = Miner()
        self._scenes_due = 0.0

    def draw(self, patches: int, side: int, progress: float = 0.0) -> tuple[Tensor, Tensor]:
        """The network's inputs and their targets."""
        due, self._scenes_due = divmod(self._scenes_due + 1 / self._steps_per_scene, 1)
        fresh = [*(self._scans.scene() for _ in range(int(due))), *self._scans.catch_up(progress)]
        scenes = min(self._task.scenes_per_batch, patches)
        older = [self._pool[index] for index in self._rng.choice(len(self._pool), scenes, replace=False)]
        self._pool.extend(fresh)
        self._cuts = [
            (example, self._task.patches(self._rng, example, patches // scenes, side))
            for example in [*older, *fresh][-scenes:]
        ]
        hu, target = (torch.cat([cut[part] for _, cut in self._cuts]) for part in (0, 1))
        return self._task.inputs(hu), target

    def mine(self, logits: Tensor) -> None:
        """Note where the answer to the last batch was a false alarm."""
        for (example, patches), answer in zip(self._cuts, logits.chunk(len(self._cuts)), strict=True):
            if example.remember:
                self._miner.add(example, patches, self._task.false_alarms(answer, patches.target))


class _Scans:
    """The scans that are held on the device. Each gives a scene as soon as it is loaded."""

    def __init__(
        self,
        rng: np.random.Generator,
        task: TrainingTask[Any],
        files: Sequence[Path],
        device: torch.device,
        first: int,
    ) -> None:
        self._rng, self._task, self._files, self._device = rng, task, files, device
        self._resident: deque[tuple[float, Any]] = deque(maxlen=RESIDENT_SCANS)
        self._first = self._next = first
        self._usable = self._patients = self._scenes_since_load = 0

    def scene(self) -> Example:
        while self._is_load_due():
            if scenes := self._load():
                return scenes[0]
        self._scenes_since_load += 1
        weights = np.array([weight for weight, _ in self._resident])
        _, source = self._resident[self._rng.choice(len(weights), p=weights / weights.sum())]
        return self._task.example(self._rng, source)

    def catch_up(self, progress: float) -> list[Example]:
        """Scenes of the scans whose turn has come."""
        scenes = []
        while self._next < progress * len(self._files):
            scenes += self._load()
        return scenes

    def _is_load_due(self) -> bool:
        untried = self._next - self._first < len(self._files)
        if len(self._resident) < RESIDENT_SCANS:
            return untried
        return (untried or self._usable > RESIDENT_SCANS) and self._scenes_since_load >= SCENES_PER_TURN

    def _load(self) -> list[Example]:
        """A scene of the next scan, or none if the task has no use for it."""
        scan = load_scan(self._files[self._next % len(self._files)])
        self._next += 1
        weight = self._task.weight(scan)
        self._patients += bool(weight) and not scan.phantom
        if self._next - self._first == len(self._files) and not self._patients:
            raise InputError(
                f"no scan can teach the {self._task.design.name}; give chest scans with opacified arteries"
            )
        if not weight:
            return []
        self._usable += 1
        self._scenes_since_load = 0
        self._resident.append((weight, self._task.load(scan, self._device)))
        return [self._task.example(self._rng, self._resident[-1][1])]
