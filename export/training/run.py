"""A run's folder: the plan, the checkpoints, and the finished weights."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import torch

from appliance.analysis.stages import Progress
from appliance.errors import InputError
from engines.model import load_model
from export.datasets import Case
from export.designs import DETECTOR, Design
from export.network import Network
from export.onnx_export import import_network, load_weights
from export.pack import load_scan
from export.training import paper
from export.training.anatomy import AnatomyTask
from export.training.checkpoint import save
from export.training.detector import DetectorTask
from export.training.loop import fit
from export.training.plan import Plan, is_run, read_plan, write_plan
from export.training.schedule import SCHEDULES
from export.training.slices import SliceTask
from export.training.specialist import SpecialistTask
from export.training.task import TrainingTask

#: Folded batch norm no longer steadies an exported network, and what it knows should be kept.
FINE_TUNING_RATE = 2e-4

#: Trains a network as it is iterated, giving the steps done and a loss.
Fit = Callable[..., Iterator[tuple[int, float]]]


def train_on_synthesis(
    folder: Path, plan: Plan, files: Sequence[Path], length: float, on_progress: Progress
) -> None:
    schedules = {}
    for design in plan.designs:
        usual = SCHEDULES[training_device().type][_task_name(design)]
        rate = FINE_TUNING_RATE if _first_network(plan, design).folded else usual.learning_rate
        steps = max(round(usual.steps * length), 1)
        schedules[_task_name(design)] = replace(usual, steps=steps, learning_rate=rate)
    plan = msgspec.structs.replace(plan, schedules=schedules)
    write_plan(plan.crediting(load_scan(file).credit for file in files), folder)
    for design in plan.designs:
        schedule = schedules[_task_name(design)]
        fitting = partial(fit, task=_task(design, folder), files=files, schedule=schedule)
        _train(folder, plan, design, fitting, schedule.steps, on_progress)


def train_as_in_paper(
    folder: Path, plan: Plan, cases: Sequence[Case], length: float, on_progress: Progress
) -> None:
    (design,), epochs = plan.designs, max(round(paper.EPOCHS * length), 1)
    if len(cases) < 2:
        raise InputError("the paper's recipe keeps scans aside for validation; give two or more")
    write_plan(msgspec.structs.replace(plan, epochs=epochs).crediting(case.credit for case in cases), folder)
    scans = paper.store_scans(cases, design, folder / "slices", on_progress)
    _train(
        folder,
        plan,
        design,
        partial(paper.fit, design=design, scans=scans, epochs=epochs),
        epochs,
        on_progress,
    )


def training_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def read_networks(folder: Path) -> dict[Design, Network]:
    return {design: _read_network(folder, design) for design in read_plan(folder).designs}


def _task_name(design: Design) -> str:
    return "slices" if design.slicing else design.name


def _task(design: Design, folder: Path) -> TrainingTask[Any]:
    if design.slicing:
        return SliceTask(design=design)
    if design.patches:
        return SpecialistTask(detector=_read_network(folder, DETECTOR))
    return AnatomyTask() if design.exclusive else DetectorTask()


def _train(folder: Path, plan: Plan, design: Design, fitting: Fit, steps: int, on_progress: Progress) -> None:
    """Unless the folder holds its weights already."""
    if _weights(folder, design).exists():
        return
    torch.manual_seed(plan.seed)
    network = _first_network(plan, design)
    checkpoint = folder / f"{design.name}.checkpoint"
    with (folder / f"{design.name}.csv").open("a", buffering=1) as log:
        for step, loss in fitting(network, seed=plan.seed, device=training_device(), checkpoint=checkpoint):
            log.write(f"{step},{loss:.5g}\n")
            on_progress(f"{design.name}, loss {loss:.3g}", step, steps)
    save(network.cpu().state_dict(), _weights(folder, design))
    checkpoint.unlink(missing_ok=True)


def _first_network(plan: Plan, design: Design) -> Network:
    if plan.start_from is None:
        return design.network()
    if is_run(plan.start_from):
        return _read_network(Path(plan.start_from), design)
    model = load_model(plan.start_from)
    # A model of format 1 has no specialist, which then starts afresh.
    return (
        design.network()
        if design.patches and design.name not in model.networks
        else import_network(model, design)
    )


def _read_network(folder: Path, design: Design) -> Network:
    if not _weights(folder, design).exists():
        raise InputError(
            f"the run in {folder} has no {design.name} network yet; repeat its `clotwatch-model train`"
        )
    return load_weights(design, torch.load(_weights(folder, design)), folder)


def _weights(folder: Path, design: Design) -> Path:
    return folder / f"{design.name}.pt"
