"""An endless supply of batches, cut from a pool of scenes that is renewed as training goes."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from appliance.errors import InputError
from export.pack import load_scan
from export.training.augment import to_voxels
from export.training.schedule import Schedule
from export.training.task import Example, Patches, TrainingTask

#: A scan takes about 300 MB on the device. Of a larger set, this many are held and the rest take turns.
RESIDENT_SCANS = 16
#: A scan that takes turns is replaced after this many scenes, or sooner if the schedule needs it.
SCENES_PER_TURN = 8
MINED_SCENES = 150


class Batches:
    """The batches of a schedule, from step `done` on. Every scan is shown, however many there are."""

    def __init__(
        self,
        rng: np.random.Generator,
        task: TrainingTask[Any],
        files: Sequence[Path],
        schedule: Schedule,
        done: int,
        device: torch.device,
    ) -> None:
        self._rng, self._task = rng, task
        self._scenes_per_step = max(1 / schedule.steps_per_scene, len(files) / schedule.steps)
        per_turn = min(max(int(self._scenes_per_step * schedule.steps / len(files)), 1), SCENES_PER_TURN)
        first = int(done * self._scenes_per_step / per_turn) % len(files)
        self._examples = _examples(rng, task, [*files[first:], *files[:first]], per_turn, device)
        self._pool = deque(islice(self._examples, task.scenes_per_batch), task.pool_scenes)
        self._false_alarms: deque[Example] = deque(maxlen=MINED_SCENES)
        self._cuts: list[tuple[Example, Patches]] = []
        self._scenes_due = 0.0

    def draw(self, patches: int, side: int) -> tuple[Tensor, Tensor]:
        """The network's inputs and their targets."""
        rng = self._rng
        due, self._scenes_due = divmod(self._scenes_due + self._scenes_per_step, 1)
        fresh = list(islice(self._examples, int(due)))
        scenes = min(self._task.scenes_per_batch, patches)
        older = [self._pool[index] for index in rng.choice(len(self._pool), scenes, replace=False)]
        if self._false_alarms:
            mined = rng.choice(len(self._false_alarms), rng.binomial(scenes, self._task.mined))
            older[: len(mined)] = [self._false_alarms[index] for index in mined]
        self._pool.extend(fresh)
        self._cuts = [
            (example, self._task.patches(rng, example, patches // scenes, side))
            for example in [*older, *fresh][-scenes:]
        ]
        hu, target = (torch.cat([cut[part] for _, cut in self._cuts]) for part in (0, 1))
        return self._task.inputs(hu), target

    def mine(self, logits: Tensor) -> None:
        """Keep the places where the answer to the last batch was a false alarm, to show them again."""
        if not self._task.mined:
            return
        for (example, patches), answer in zip(self._cuts, logits.chunk(len(self._cuts)), strict=True):
            alarm, voxel = self._task.false_alarms(answer, patches.target).flatten().max(0)
            if alarm > 0:
                point = to_voxels(patches.grid.flatten(0, -2)[voxel], example.hu)
                if example.holds(point):
                    self._false_alarms.append(replace(example, places=[(1, point[None])]))


def _examples(
    rng: np.random.Generator,
    task: TrainingTask[Any],
    files: Sequence[Path],
    scenes_per_turn: int,
    device: torch.device,
) -> Iterator[Example]:
    """Scenes from the resident scans. Each scan gives one as soon as it is loaded."""
    resident: deque[tuple[float, Any]] = deque(maxlen=RESIDENT_SCANS)

    def any_scene() -> Example:
        weights = np.array([weight for weight, _ in resident])
        return task.example(rng, resident[rng.choice(len(resident), p=weights / weights.sum())][1])

    take_turns, patients = len(files) > RESIDENT_SCANS, 0
    for loaded, scan in enumerate(map(load_scan, cycle(files) if take_turns else files), 1):
        if weight := task.weight(scan):
            patients += not scan.phantom
            resident.append((weight, task.load(scan, device)))
            yield task.example(rng, resident[-1][1])
            if take_turns and loaded > RESIDENT_SCANS:
                yield from (any_scene() for _ in range(scenes_per_turn - 1))
        if loaded == len(files) and not patients:
            raise InputError(
                f"no scan can teach the {task.design.name}; give chest scans with opacified arteries"
            )
    yield from (any_scene() for _ in count())
