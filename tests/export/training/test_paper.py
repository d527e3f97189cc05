"""The multi-axial paper's networks, under its own recipe and under synthesis."""

import numpy as np
import pytest
import torch

from appliance.imaging.grid import Grid
from appliance.imaging.volume import Volume
from engines.build import build_engines
from engines.model import Slicing, load_model
from export.commands.export import export
from export.datasets import Case, LabelledScan
from export.designs import SLICINGS, slice_design
from export.training import paper, run
from export.training.plan import Plan, read_plan
from export.training.slices import PART_SIDE, SliceTask
from export.training.task import Example

CPU = torch.device("cpu")
SMALL = Slicing(slab=5, axes=(0, 1, 2), matrix=32)


def case(name):
    clot = np.zeros((16, 32, 32), bool)
    clot[4:8, 10:14, 20:28] = True
    volume = Volume(np.where(clot, 45, 500).astype(np.int16), Grid.upright((0, 0, 0), (31, 31, 15), 1), 1)
    return Case(name, "credit", lambda: LabelledScan(volume, clot))


def test_slabs_along_every_axis_lie_under_their_masks(tmp_path):
    design = slice_design(SMALL, 2)
    (path,) = paper.store_scans([case("a")], design, tmp_path, lambda *_: None)
    slabs = paper.Slabs(path, design)
    pairs = [slabs[index] for index in range(len(slabs))]
    assert len(pairs) == 16 + 2 * 32
    assert all(torch.equal(slab[2] < (272.5 + 200) / 700, clot > 0) for slab, clot in pairs)
    assert sum(clot.sum() for _, clot in pairs) == 3 * 4 * 4 * 8


def test_the_epoch_with_the_least_validation_loss_is_kept(tmp_path, monkeypatch):
    design = slice_design(Slicing(slab=1, axes=(0,), matrix=32), 2)
    scans = paper.store_scans([case("a"), case("b")], design, tmp_path, lambda *_: None)
    monkeypatch.setattr(paper, "LEARNING_RATE", 2)  # So that the loss does not simply fall.
    torch.manual_seed(0)
    network = design.network()
    fitting = paper.fit(network, design, scans, 8, seed=0, device=CPU, checkpoint=tmp_path / "checkpoint")
    epochs = [(loss, network.head.bias[0].item()) for _, loss in fitting]
    assert min(epochs) != epochs[-1]
    assert network.head.bias[0].item() == min(epochs)[1]


def test_full_width_trains_exports_and_builds_in_tensorrt(tmp_path, monkeypatch):
    monkeypatch.setitem(SLICINGS, "unet-2.5d", Slicing(slab=5, axes=(0,), matrix=32))
    plan = Plan(method="unet-2.5d", width=32, cases=("a", "b"), start_from=None, seed=0, length=0.001)
    run.train_as_in_paper(tmp_path, plan, [case("a"), case("b")], lambda *_: None)
    networks = run.read_networks(tmp_path)
    assert sum(p.numel() for network in networks.values() for p in network.parameters()) == pytest.approx(
        7.85e6, rel=0.01
    )
    assert (read_plan(tmp_path).epochs, read_plan(tmp_path).credit) == (1, ("credit",))
    export(tmp_path, tmp_path / "model")
    assert load_model(tmp_path / "model").manifest.operating_point == 0.75
    pytest.importorskip("tensorrt_rtx")
    built = build_engines(load_model(tmp_path / "model"), "tensorrt-rtx", tmp_path / "engines")
    assert [engine.network for engine in built] == ["anatomy", "detector"]


def test_one_slice_starts_from_five_as_if_shown_copies():
    five = slice_design(SLICINGS["unet-2.5d"], 2).network().eval()
    one = slice_design(SLICINGS["unet-2d"], 2).network().load(five.state_dict()).eval()
    image = torch.rand(1, 1, 32, 32)
    assert torch.allclose(one(image), five(image.expand(1, 5, 32, 32)), atol=1e-5)


def test_five_slices_start_from_one_by_seeing_only_their_middle():
    one = slice_design(SLICINGS["unet-2d"], 2).network().eval()
    five = slice_design(SLICINGS["unet-2.5d"], 2).network().load(one.state_dict()).eval()
    slab = torch.rand(1, 5, 32, 32)
    assert torch.allclose(five(slab), one(slab[:, 2:3]), atol=1e-5)


def test_a_small_clot_is_not_lost_beside_one_16_times_its_size():
    def cost_of_missing(side):
        target = torch.zeros(1, 48, 48, dtype=torch.uint8)
        target[:, 8 : 8 + side, 8 : 8 + side] = 1 | 8
        return float(SliceTask().loss(torch.full((1, 2, 48, 48), -12.0), target))

    assert 1 < cost_of_missing(24) / cost_of_missing(6) < 8


def test_slabs_are_cut_along_each_axis_around_the_pixels_that_they_are_marked_on():
    hu = torch.arange(PART_SIDE**3, dtype=torch.float32).reshape((PART_SIDE,) * 3)
    example = Example(hu, hu % 251, [(1, np.array([[60.0, 70, 80]]))])
    cut = SliceTask(design=slice_design(SMALL, 2)).patches(np.random.default_rng(0), example, 24, 16)
    assert torch.equal(cut.hu[:, 2] % 251, cut.target.float())
    assert set((cut.hu[:, 3] - cut.hu[:, 2]).abs().flatten().tolist()) == {1, PART_SIDE, PART_SIDE**2}
