"""Which scans a network is shown, for how long, and what is shown to it again."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from appliance.errors import InputError
from export.designs import DETECTOR
from export.training import batches, loop, mining
from export.training.augment import Poses, sampling_grid
from export.training.detector import CLOT, NEAR_CLOT, DetectorTask
from export.training.mining import FalseAlarms, Miner
from export.training.schedule import Schedule
from export.training.task import Example, Patches

CPU = torch.device("cpu")


@dataclass(frozen=True)
class Counting(DetectorTask):
    """Its scans are numbers, and it notes those that it is asked to paint."""

    shown: set = field(default_factory=set)
    unusable: frozenset = frozenset()

    def weight(self, scan):
        return scan.number not in self.unusable

    def load(self, scan, device):
        return scan.number

    def example(self, rng, number):
        self.shown.add(number)
        return Example(torch.zeros(1), torch.zeros(1), [])

    def patches(self, rng, example, count, side):
        return Patches(*[torch.zeros(count, 1, 1, 1)] * 3)


def draw_all(task, scans, steps):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            batches, "load_scan", lambda file: SimpleNamespace(number=int(file.name), phantom=False)
        )
        supply = batches.Batches(np.random.default_rng(0), task, [Path(str(n)) for n in range(scans)], 5, CPU)
        for step in range(1, steps + 1):
            supply.draw(4, 1, step / steps)


@given(scans=st.integers(1, 400), steps=st.integers(1, 60))
def test_a_schedule_of_any_length_reaches_every_scan(scans, steps):
    task = Counting(unusable=frozenset(range(1, scans, 7)))
    draw_all(task, scans, steps)
    assert task.shown == set(range(scans)) - task.unusable


def test_scans_that_teach_nothing_are_refused():
    with pytest.raises(InputError, match="no scan can teach"):
        draw_all(Counting(unusable=frozenset(range(3))), 3, 1)


@pytest.mark.parametrize(("resumed_at", "steps"), [(0, 41), (0.5, 11)])
def test_a_time_limit_takes_the_learning_rate_to_its_end_in_time(monkeypatch, resumed_at, steps):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(loop, "monotonic", lambda: clock.now)
    schedule = Schedule(steps=3, batches=((1, 1),), steps_per_scene=1, seconds=60)
    progress = []
    for _, after in loop._pace(schedule, 0, resumed_at, started=0):
        clock.now += 1 if progress else 20  # The first step compiles.
        progress.append(after)
    assert len(progress) == steps + 1
    assert progress[1:] == pytest.approx(np.linspace(resumed_at, 1, steps))
    assert schedule.learning_rate_at(progress[-1]) == 0


def mine_one_alarm(false_alarms, to_chest):
    hu = torch.zeros(40, 40, 40)
    example = Example(hu, hu, [], remember=false_alarms.recorder(to_chest))
    grid = sampling_grid(np.random.default_rng(0), np.full((2, 3), 19.5), (8,) * 3, Poses(0, 0, 0), hu)
    alarms = torch.full((2, 8, 8, 8), -1.0)
    alarms[1, 2, 3, 4] = 5
    Miner().add(example, Patches(hu, hu, grid), alarms)


def test_a_false_alarm_is_remembered_where_it_lies_in_the_chest(packed, monkeypatch):
    monkeypatch.setattr(mining, "FETCH_EVERY", 1)
    false_alarms, to_chest = FalseAlarms(packed.chest), np.diag([2.0, 2, 2, 1])
    mine_one_alarm(false_alarms, to_chest)
    assert false_alarms.points_zyx == pytest.approx(np.array([[36, 38, 40]]), abs=1e-3)
    assert false_alarms.within(to_chest, 40) == pytest.approx(np.array([[18, 19, 20]]), abs=1e-3)
    assert not len(false_alarms.within(np.eye(4), 30))


def test_nothing_is_mined_in_a_scan_with_real_emboli(packed):
    assert FalseAlarms(replace(packed.chest, clot=packed.chest.labels > 0)).recorder(np.eye(4)) is None


def test_the_detector_pays_for_a_missed_speck_and_for_a_lone_false_alarm():
    target = torch.zeros(1, 32, 32, 32, dtype=torch.uint8)
    target[0, :8, :8, :8], target[0, 3:5, 3:5, 3:5] = NEAR_CLOT, CLOT | NEAR_CLOT
    right = torch.full((1, len(DETECTOR.outputs), 32, 32, 32), -12.0)
    missed, alarmed = right.clone(), right.clone()
    right[0, 0, 3:5, 3:5, 3:5] = alarmed[0, 0, 3:5, 3:5, 3:5] = alarmed[0, 0, 20, 20, 20] = 12
    good, *bad = (float(DetectorTask().loss(logits, target)) for logits in (right, missed, alarmed))
    assert good < 0.01
    assert min(bad) > 2
