"""A run's folder: the plan, the checkpoints, and the finished weights."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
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
from export.designs import SCOUT, SPECIALIST, Design
from export.network import Network
from export.onnx_export import import_network, load_weights
from export.training import paper
from export.training.anatomy import AnatomyTask
from export.training.checkpoint import save
from export.training.detector import DetectorTask
from export.training.folds import CaseFacts, deal, fold_plans
from export.training.loop import Report, fit
from export.training.plan import Plan, is_run, read_plan, write_plan
from export.training.schedule import SCHEDULES, Schedule
from export.training.slices import SliceTask
from export.training.specialist import SpecialistTask
from export.training.task import TrainingTask
from export.training.workers import run_jobs

#: For an exported network, as a share of the size of each layer's weights. What it knows should be kept.
FINE_TUNING_RATE = 0.015

#: Trains a network as it is iterated.
Fit = Callable[..., Iterator[Report]]


def train_on_synthesis(
    folder: Path,
    plan: Plan,
    files: Mapping[str, Path],
    *,
    folds: int,
    validate_on: Collection[str],
    on_progress: Progress,
) -> None:
    """Train each of the plan's networks on all of `files`, and once more in each fold."""
    with ThreadPoolExecutor() as readers:
        cases = list(readers.map(CaseFacts.read, files.values()))
    schedules = {_task(design).name: _schedule(plan, design) for design in plan.designs}
    schedules |= read_plan(folder).schedules if is_run(str(folder)) else {}
    plan = msgspec.structs.replace(plan, schedules=schedules, folds=deal(cases, folds, validate_on))
    plans = {folder: plan.crediting(case.credit for case in cases), **fold_plans(folder, plan, cases)}
    jobs = []
    for run, its_plan in plans.items():
        write_plan(its_plan, run)
        shown, left_out = ([files[name] for name in names] for names in (its_plan.cases, its_plan.left_out))
        for design in plan.designs:
            task = _task(design)
            fitting = partial(fit, task=task, files=shown, left_out=left_out, schedule=schedules[task.name])
            jobs.append(partial(_train, run, its_plan, design, fitting))
    run_jobs(jobs, training_device(), on_progress)


def train_as_in_paper(folder: Path, plan: Plan, cases: Sequence[Case], on_progress: Progress) -> None:
    (design,), epochs = plan.designs, max(round(paper.EPOCHS * plan.length), 1)
    if len(cases) < 2:
        raise InputError("the paper's recipe keeps scans aside for validation; give two or more")
    write_plan(msgspec.structs.replace(plan, epochs=epochs).crediting(case.credit for case in cases), folder)
    scans = paper.store_scans(cases, design, folder / "slices", on_progress)

    def fitting(network: Network, **settings: Any) -> Iterator[Report]:
        for epoch, loss in paper.fit(network, design=design, scans=scans, epochs=epochs, **settings):
            yield Report(epoch, epoch / epochs, loss)

    _train(folder, plan, design, fitting, on_progress)


def training_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def read_networks(folder: Path) -> dict[Design, Network]:
    return {design: _read_network(folder, design) for design in read_plan(folder).designs}


def _task(design: Design) -> TrainingTask[Any]:
    if design.slicing:
        return SliceTask(design=design)
    if design.patches:
        return SpecialistTask()
    return AnatomyTask() if design.exclusive else DetectorTask(name=design.name, design=design)


def _schedule(plan: Plan, design: Design) -> Schedule:
    usual = SCHEDULES[training_device().type][_task(design).name]
    return replace(
        usual,
        steps=max(round(usual.steps * plan.length), 1),
        seconds=plan.minutes and 60 * plan.minutes * usual.time_share,
        learning_rate=FINE_TUNING_RATE if _first_network(plan, design).folded else usual.learning_rate,
    )


def _train(folder: Path, plan: Plan, design: Design, fitting: Fit, on_progress: Progress) -> None:
    """Unless the folder holds its weights already."""
    if _weights(folder, design).exists():
        return
    torch.manual_seed(plan.seed)
    network = _first_network(plan, design)
    checkpoint = folder / f"{design.name}.checkpoint"
    with (folder / f"{design.name}.csv").open("a", buffering=1) as log:
        for report in fitting(network, seed=plan.seed, device=training_device(), checkpoint=checkpoint):
            validation = "" if report.validation_loss is None else f"{report.validation_loss:.5g}"
            log.write(f"{report.step},{report.loss:.5g},{validation}\n")
            on_progress(
                f"{folder.name} {design.name}, loss {report.loss:.3g}", int(1000 * report.progress), 1000
            )
    save(network.cpu().state_dict(), _weights(folder, design))
    checkpoint.unlink(missing_ok=True)


def _first_network(plan: Plan, design: Design) -> Network:
    if plan.start_from is None:
        return design.network()
    if is_run(plan.start_from):
        return _read_network(Path(plan.start_from), design)
    model = load_model(plan.start_from)
    # A model of format 1 has no scout and no specialist, which then start afresh.
    return (
        design.network()
        if design in (SCOUT, SPECIALIST) and design.name not in model.networks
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
