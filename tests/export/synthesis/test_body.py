"""The scenes that the anatomy network learns from."""

import numpy as np
import pytest
import torch

from appliance.analysis.anatomy.structures import LUNGS, Chamber, Structure
from export.training.anatomy import AnatomyTask

TASK = AnatomyTask()


@pytest.fixture(scope="module")
def body(packed):
    return TASK.load(packed, torch.device("cpu"))


@pytest.fixture(scope="module")
def scenes(body):
    torch.manual_seed(0)
    return [TASK.example(np.random.default_rng(seed), body) for seed in range(12)]


def test_lung_that_loses_its_air_is_still_labelled_as_lung(body, scenes):
    lung = torch.isin(body.scan.parts, torch.tensor(LUNGS))
    aerated = lung & (body.scan.hu < -700)
    assert max((scene.hu[aerated] > -350).float().mean() for scene in scenes) > 0.15
    assert all(torch.equal(scene.target[lung].byte(), body.scan.parts[lung]) for scene in scenes)


def test_either_side_of_the_heart_may_be_the_brighter(body, scenes):
    trunk, ventricle = (body.scan.parts == part for part in (Structure.TRUNK, Chamber.LEFT_VENTRICLE))
    leads_hu = [scene.hu[trunk].median() - scene.hu[ventricle].median() for scene in scenes]
    assert min(leads_hu) < 0
    assert max(leads_hu) > 150
