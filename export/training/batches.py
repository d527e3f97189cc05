"""An endless supply of batches, cut from a pool of scenes that is renewed as training goes."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import count, cycle, islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from appliance.errors import InputError
from export.pack import PackedScan, load_scan
from export.synthesis.host import Host
from export.training.augment import windows
from export.training.lessons import Example, Lesson
from export.training.schedule import Schedule

#: A scan takes about 300 MB on the device. Of a larger set, this many are held and the rest take turns.
RESIDENT_SCANS = 16
SCENES_PER_TURN = 8
POOL_SCENES = 8
SCENES_PER_BATCH = 4


def batches(
    rng: np.random.Generator, lesson: Lesson, files: Sequence[Path], schedule: Schedule, device: torch.device
) -> Iterator[tuple[Tensor, Tensor]]:
    """The network's inputs and their targets."""
    examples = _examples(rng, lesson, files, device)
    pool = deque((next(examples) for _ in range(SCENES_PER_BATCH)), POOL_SCENES)
    scenes = min(SCENES_PER_BATCH, schedule.batch)
    for step in count(1):
        if step % schedule.steps_per_scene == 0:
            pool.append(next(examples))
        chosen = rng.choice(len(pool), scenes, replace=False)
        cuts = [lesson.patches(rng, pool[i], schedule.batch // scenes, schedule.side) for i in chosen]
        hu, target = map(torch.cat, zip(*cuts, strict=True))
        yield windows(hu), target


def _examples(
    rng: np.random.Generator, lesson: Lesson, files: Sequence[Path], device: torch.device
) -> Iterator[Example]:
    def usable(paths: Iterator[Path]) -> Iterator[tuple[float, PackedScan, Host | None]]:
        for scan in map(load_scan, paths):
            if weight := lesson.weight(scan):
                yield weight, scan, Host.of(scan.chest, device) if scan.chest else None

    order = [files[i] for i in rng.permutation(len(files))]
    resident = deque(islice(usable(iter(order)), RESIDENT_SCANS), RESIDENT_SCANS)
    if all(scan.phantom for _, scan, _ in resident):
        raise InputError(
            f"no scan can teach the {lesson.design.name}; give chest scans with opacified arteries"
        )
    waiting = usable(islice(cycle(order), RESIDENT_SCANS, None))
    for scene in count(1):
        if len(files) > RESIDENT_SCANS and scene % SCENES_PER_TURN == 0:
            resident.append(next(waiting))
        weights = np.array([weight for weight, *_ in resident])
        _, scan, host = resident[rng.choice(len(resident), p=weights / weights.sum())]
        yield lesson.example(rng, scan, host, device)
