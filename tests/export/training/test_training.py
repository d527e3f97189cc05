"""Training through the command, cut to a few steps on small patches."""

import shutil
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from engines.errors import ModelError
from engines.kernels.resample import apply_windows
from engines.model import load_model
from export.cli import app
from export.designs import DESIGNS, DETECTOR, WINDOWS_HU
from export.onnx_export import export_model, import_network
from export.pack import save_scan
from export.training import checkpoint, loop, validation
from export.training.augment import Poses, cut, sampling_grid, to_voxels
from export.training.detector import DetectorTask
from export.training.plan import Plan, write_plan
from export.training.run import read_networks
from export.training.schedule import SCHEDULES, Schedule
from export.training.specialist import SpecialistTask
from export.training.task import TrainingTask

BRIEF = Schedule(steps=2, batches=((1, 32),), steps_per_scene=1000)
PATCHES = {"specialist": replace(BRIEF, batches=((2, 24),), muon=True)}


@pytest.fixture(scope="module", autouse=True)
def brief():
    with pytest.MonkeyPatch.context() as patch:
        for task in (TrainingTask, SpecialistTask):
            patch.setattr(task, "scenes_per_batch", 1)
        for device in SCHEDULES:
            patch.setitem(SCHEDULES, device, dict.fromkeys(SCHEDULES[device], BRIEF) | PATCHES)
        yield


@pytest.fixture(scope="module")
def pack(packed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pack")
    for name in ("seen", "unseen"):
        save_scan(replace(packed, name=name, phantom=False, credit=f"credit for {name}"), folder)
    return folder


def command(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments])


def export_detector(network, folder):
    design = replace(DETECTOR, tile_zyx=(32, 48, 48))
    export_model({design: network}, folder, name="x", operating_point=0.5, training_cases=(), credit=())
    return load_model(folder).spec("detector")


def test_an_export_that_differs_from_pytorch_is_refused(tmp_path):
    network = import_network(load_model("default"), DETECTOR)
    network.head.bias.data.fill_(1e5)  # More than FP16 holds.
    network.head.weight.data.fill_(-1e5)
    with pytest.raises(ModelError, match="off PyTorch"):
        export_detector(network, tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_network_that_integers_would_spoil_is_exported_without_their_ranges(tmp_path):
    network = import_network(load_model("default"), DETECTOR)
    assert export_detector(network, tmp_path).int8_ranges
    # The same function, but one channel now takes all the levels.
    wide, reader = network.down[0][0].conv, network.down[0][1].conv
    wide.weight.data[:8] *= 256
    wide.bias.data[:8] *= 256
    reader.weight.data[:, :8] /= 256
    assert not export_detector(network, tmp_path).int8_ranges


def test_one_command_fine_tunes_a_model_and_validates_it_on_what_its_fold_left_out(
    pack, tmp_path, monkeypatch
):
    monkeypatch.setattr(loop, "VALIDATION_BATCHES", 1)
    monkeypatch.setattr(validation, "ENOUGH_SCANS", 2)
    tuned, options = tmp_path / "mine", ["--from", "default", "--folds", 1, "--validate-on", "unseen"]
    result = command("train", pack, "--out", tuned, *options)
    assert result.exit_code == 0, result.output
    shipped, fold, final = (load_model(each) for each in ("default", tuned / "fold-1/model", tuned / "model"))
    assert (final.manifest.name, "credit for seen" in final.manifest.credit) == ("mine", True)
    moved = read_networks(tuned)[DETECTOR].head.weight - import_network(shipped, DETECTOR).head.weight
    assert 0 < moved.abs().max() < 0.01
    tile = torch.rand(1, 2, 24, 24, 24)
    for design, trained in read_networks(tuned).items():
        assert torch.allclose(trained(tile), import_network(final, design)(tile), rtol=0.02, atol=0.1)
    assert set(fold.manifest.training_cases) == {*shipped.manifest.training_cases, "seen"}
    assert set(final.manifest.training_cases) == {*fold.manifest.training_cases, "unseen"}

    scored = validation.read_validation(tuned)
    assert (scored.real.scans, scored.synthetic.scans) == (1, 1)
    assert scored.synthetic.found > 0
    assert final.manifest.operating_point == fold.manifest.operating_point == scored.operating_point
    assert scored.operating_point != shipped.manifest.operating_point
    *_, validation_loss = (tuned / "fold-1/detector.csv").read_text().split(",")
    assert float(validation_loss) > 0


@pytest.mark.parametrize("design", DESIGNS, ids=lambda design: design.name)
def test_folding_the_batch_norm_changes_no_answer(design):
    torch.manual_seed(0)
    network, tile = design.network(), torch.rand(2, 2, 24, 24, 24)
    network(tile)  # Moves the running statistics.
    folded = design.network().load(deepcopy(network).fold().state_dict())
    assert folded.folded
    assert torch.allclose(network.eval()(tile), folded(tile), atol=1e-4)


@pytest.mark.parametrize(
    ("options", "named"), [(["--leave-out", "unsen"], "unsen"), (["--seed", "1"], "other scans or settings")]
)
def test_a_mistyped_case_or_another_plan_is_refused(pack, tmp_path, options, named):
    write_plan(Plan(method="default", width=8, cases=("seen", "unseen"), start_from=None, seed=0), tmp_path)
    result = command("train", pack, "--out", tmp_path, *options)
    assert (result.exit_code, named in result.stderr) == (2, True)


def test_two_packs_that_share_a_name_are_refused(pack, tmp_path):
    shutil.copy(pack / "seen.scan", tmp_path)
    result = command("train", pack, tmp_path, "--out", tmp_path / "run")
    assert (result.exit_code, "two cases are named seen" in result.stderr) == (2, True)


def test_an_interrupted_fit_goes_on_from_its_checkpoint(pack, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "EVERY_S", 0)
    monkeypatch.setattr(loop, "REPORT_EVERY_STEPS", 1)

    def fitting(network):
        torch.manual_seed(0)
        settings = {"seed": 0, "device": torch.device("cpu"), "checkpoint": tmp_path / "checkpoint"}
        return loop.fit(network, DetectorTask(), [pack / "seen.scan"], replace(BRIEF, steps=6), **settings)

    interrupted = fitting(DETECTOR.network())
    assert [next(interrupted)[0] for _ in range(4)] == [1, 2, 3, 4]
    resumed = DETECTOR.network()
    assert [report.step for report in fitting(resumed)] == [4, 5, 6]
    assert resumed.stem.norm.num_batches_tracked == 6


def test_training_windows_are_the_appliance_s():
    hu = np.random.default_rng(0).uniform(-1200, 900, (4, 5, 6)).astype(np.float32)
    expected = np.empty((2, *hu.shape), np.float32)
    apply_windows(hu, WINDOWS_HU, out=expected)
    assert np.allclose(DetectorTask().inputs(torch.from_numpy(hu)[None])[0], expected, atol=1e-6)


def test_a_patch_in_the_plain_pose_is_a_crop():
    volume = torch.rand(30, 40, 50)
    grid = sampling_grid(
        np.random.default_rng(0), np.array([[14.5, 19.5, 30.5]]), (10,) * 3, Poses(0, 0, 0), volume
    )
    assert torch.allclose(cut(volume, grid)[0], volume[10:20, 15:25, 26:36], atol=1e-4)
    assert to_voxels(grid[0, 0, 0, 0].numpy(), volume.shape) == pytest.approx([10, 15, 26], abs=1e-3)
