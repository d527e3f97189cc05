"""An endless supply of batches, cut from a pool of scenes that is renewed as training goes."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, cycle, islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from appliance.errors import InputError
from export.pack import PackedScan, load_scan
from export.synthesis.source import SourceScan
from export.training.augment import to_voxels
from export.training.task import Example, Patches, TrainingTask

#: A scan takes about 300 MB on the device. Of a larger set, this many are held and the rest take turns.
RESIDENT_SCANS = 16
SCENES_PER_TURN = 8
POOL_SCENES = 8
SCENES_PER_BATCH = 4
MINED_SCENES = 150


class Batches:
    def __init__(
        self,
        rng: np.random.Generator,
        task: TrainingTask,
        files: Sequence[Path],
        steps_per_scene: float,
        device: torch.device,
    ) -> None:
        self._rng, self._task, self._steps_per_scene = rng, task, steps_per_scene
        self._examples = _examples(rng, task, files, device)
        self._pool = deque(islice(self._examples, SCENES_PER_BATCH), POOL_SCENES)
        self._false_alarms: deque[Example] = deque(maxlen=MINED_SCENES)
        self._cuts: list[tuple[Example, Patches]] = []
        self._scenes_owed = 0.0

    def draw(self, patches: int, side: int) -> tuple[Tensor, Tensor]:
        """The network's inputs and their targets."""
        rng = self._rng
        due, self._scenes_owed = divmod(self._scenes_owed + 1 / self._steps_per_scene, 1)
        self._pool.extend(islice(self._examples, int(due)))
        scenes = min(SCENES_PER_BATCH, patches)
        self._cuts = []
        for index in rng.choice(len(self._pool), scenes, replace=False):
            example = self._pool[index]
            if self._false_alarms and rng.random() < self._task.mined:
                example = self._false_alarms[rng.integers(len(self._false_alarms))]
            self._cuts.append((example, self._task.patches(rng, example, patches // scenes, side)))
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
    rng: np.random.Generator, task: TrainingTask, files: Sequence[Path], device: torch.device
) -> Iterator[Example]:
    def usable(paths: Iterator[Path]) -> Iterator[tuple[float, PackedScan, SourceScan | None]]:
        for scan in map(load_scan, paths):
            if weight := task.weight(scan):
                yield weight, scan, SourceScan.of(scan.chest, device) if scan.chest else None

    order = [files[i] for i in rng.permutation(len(files))]
    resident = deque(islice(usable(iter(order)), RESIDENT_SCANS), RESIDENT_SCANS)
    if all(scan.phantom for _, scan, _ in resident):
        raise InputError(
            f"no scan can teach the {task.design.name}; give chest scans with opacified arteries"
        )
    waiting = usable(islice(cycle(order), RESIDENT_SCANS, None))
    for scene in count(1):
        if len(files) > RESIDENT_SCANS and scene % SCENES_PER_TURN == 0:
            resident.append(next(waiting))
        weights = np.array([weight for weight, *_ in resident])
        _, scan, source = resident[rng.choice(len(resident), p=weights / weights.sum())]
        yield task.example(rng, scan, source, device)
