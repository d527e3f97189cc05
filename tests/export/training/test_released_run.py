"""A run's folder as release 0.1.0 left it."""

import json

import torch

from export.commands.export import _operating_point
from export.network import UNet
from export.training.run import read_networks

SCHEDULE = {"steps": 1, "batches": [[4, 80]], "steps_per_scene": 4, "learning_rate": 0.003}
PLAN = {"method": "default", "width": 8, "cases": ["a"], "start_from": None, "seed": 0}


def test_it_can_be_exported_again_with_the_operating_point_that_it_had(tmp_path):
    schedules = {"anatomy": SCHEDULE, "detector": SCHEDULE}
    (tmp_path / "plan.json").write_text(json.dumps(PLAN | {"schedules": schedules}))
    torch.save(UNet(2, 8, (16, 32, 48, 64)).state_dict(), tmp_path / "anatomy.pt")
    torch.save(UNet(2, 2, (16, 32, 64, 96)).state_dict(), tmp_path / "detector.pt")
    anatomy, detector = read_networks(tmp_path)
    assert (anatomy.outputs[-1], detector.name) == ("right_heart", "detector")
    assert _operating_point(tmp_path) == 0.93
