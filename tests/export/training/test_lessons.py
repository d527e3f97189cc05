"""What the detector is shown, and how it is marked."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional

from export.designs import DETECTOR
from export.network import Enlarge
from export.pack import save_scan
from export.training.augment import to_voxels
from export.training.batches import Batches
from export.training.detector import DetectorLesson
from export.training.optimiser import Optimiser
from export.training.schedule import Schedule


def cost_of_missing(side):
    target = torch.zeros(1, 32, 32, 32, dtype=torch.uint8)
    target[:, 8 : 8 + side, 8 : 8 + side, 8 : 8 + side] = 1 | 8
    return float(DetectorLesson().loss(torch.full((1, 2, 32, 32, 32), -12.0), target))


def test_a_small_clot_is_not_lost_beside_one_64_times_its_size():
    assert 1 < cost_of_missing(16) / cost_of_missing(4) < 8


def test_a_false_alarm_is_shown_again_where_it_was_raised(packed, tmp_path):
    files = [save_scan(replace(packed, phantom=False), tmp_path)]
    cuts = []

    class Watched(DetectorLesson):
        def patches(self, rng, example, count, side):
            cuts.append((example, super().patches(rng, example, count, side)))
            return cuts[-1][1]

    lesson = Watched(palette=replace(DetectorLesson.palette, clots=(0, 0)), mined=1)
    supply = Batches(np.random.default_rng(0), lesson, files, 1000, torch.device("cpu"))
    supply.draw(1, 16)
    logits = torch.full((1, 2, 16, 16, 16), -5.0)
    logits[0, 0, 7, 8, 9] = 5
    supply.mine(logits)
    supply.draw(1, 16)
    (first, patches), (second, _) = cuts
    assert second.hu is first.hu
    assert second.places[0][1][0] == pytest.approx(to_voxels(patches.grid[0, 7, 8, 9], first.hu))


def test_enlarging_in_training_is_a_transposed_convolution():
    layer, x = Enlarge(5, 3), torch.rand(2, 5, 3, 4, 6)
    assert torch.allclose(layer(x), functional.conv_transpose3d(x, layer.weight, layer.bias, 2), atol=1e-6)


def test_a_step_moves_every_parameter_and_lowers_the_loss():
    torch.manual_seed(0)
    network = DETECTOR.network().to(memory_format=torch.channels_last_3d)
    before, x = [p.clone() for p in network.parameters()], torch.rand(2, 2, 16, 16, 16)
    loss = network(x).square().mean()
    Optimiser(network).descend(loss, 1e-4)
    assert network(x).square().mean() < loss
    assert not any(map(torch.equal, before, network.parameters()))


def test_batches_take_equal_shares_of_the_steps():
    schedule = Schedule(steps=6, batches=((8, 32), (4, 48), (2, 64)), steps_per_scene=1)
    assert [schedule.batch_at(step)[1] for step in range(1, 7)] == [32, 32, 48, 48, 64, 64]
