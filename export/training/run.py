"""A run's folder: what is trained on, the checkpoints, and the finished weights."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec
import torch

from appliance.errors import InputError
from engines.model import load_model
from export.designs import DESIGNS, Design
from export.network import UNet
from export.onnx_export import import_network
from export.pack import load_scan
from export.training.lessons import AnatomyLesson, DetectorLesson
from export.training.loop import fit, save
from export.training.schedule import SCHEDULES, Schedule

PLAN_NAME = "plan.json"
#: Folded batch norm no longer steadies the network, and what it knows should be kept.
FINE_TUNING_RATE = 2e-4


class Plan(msgspec.Struct, frozen=True, kw_only=True):
    """All that decides a run's result. A run is resumed only under the plan that began it."""

    cases: tuple[str, ...]
    #: Those of the model that is fine-tuned, which are no more unseen than the run's own.
    inherited_cases: tuple[str, ...]
    credit: tuple[str, ...]
    start_from: str | None
    seed: int
    schedules: dict[str, Schedule]


def make_plan(
    files: Sequence[Path], device: torch.device, *, start_from: str | None, seed: int, length: float
) -> Plan:
    start = load_model(start_from).manifest if start_from else None
    credit = {load_scan(file).credit for file in files} | set(start.credit if start else ())
    schedules = {
        name: replace(
            schedule,
            steps=max(round(schedule.steps * length), 1),
            learning_rate=FINE_TUNING_RATE if start else schedule.learning_rate,
        )
        for name, schedule in SCHEDULES[device.type].items()
    }
    return Plan(
        cases=tuple(file.stem for file in files),
        inherited_cases=start.training_cases if start else (),
        credit=tuple(sorted(credit - {""})),
        start_from=start_from,
        seed=seed,
        schedules=schedules,
    )


def train_run(
    folder: Path,
    plan: Plan,
    files: Sequence[Path],
    device: torch.device,
    on_progress: Callable[[str, int, int], None],
) -> None:
    """Train whichever networks the folder does not yet hold."""
    if (folder / PLAN_NAME).exists() and read_plan(folder) != plan:
        raise InputError(
            f"{folder} holds a run with other scans or settings; repeat those, or give another --out"
        )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / PLAN_NAME).write_bytes(msgspec.json.format(msgspec.json.encode(plan)) + b"\n")
    for lesson in (AnatomyLesson(), DetectorLesson()):
        design, schedule = lesson.design, plan.schedules[lesson.design.name]
        if _weights(folder, design).exists():
            continue
        torch.manual_seed(plan.seed)
        network = import_network(load_model(plan.start_from), design) if plan.start_from else design.network()
        checkpoint = folder / f"{design.name}.checkpoint"
        with (folder / f"{design.name}.csv").open("a", buffering=1) as log:
            for step, loss in fit(
                network, lesson, files, schedule, seed=plan.seed, device=device, checkpoint=checkpoint
            ):
                log.write(f"{step},{loss:.4f}\n")
                on_progress(f"{design.name}, loss {loss:.3f}", step, schedule.steps)
        save(network.cpu().state_dict(), _weights(folder, design))
        checkpoint.unlink(missing_ok=True)


def read_plan(folder: Path) -> Plan:
    try:
        return msgspec.json.decode((folder / PLAN_NAME).read_bytes(), type=Plan)
    except (OSError, msgspec.DecodeError) as error:
        raise InputError(
            f"{folder} holds no training run; give the --out folder of `clotwatch-model train`"
        ) from error


def read_networks(folder: Path) -> dict[str, UNet]:
    if not all(_weights(folder, design).exists() for design in DESIGNS):
        raise InputError(
            f"the run in {folder} is not finished; repeat its `clotwatch-model train` to resume it"
        )
    return {design.name: design.network().load(torch.load(_weights(folder, design))) for design in DESIGNS}


def _weights(folder: Path, design: Design) -> Path:
    return folder / f"{design.name}.pt"
