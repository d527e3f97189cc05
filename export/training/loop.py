"""Fits one network, with checkpoints from which an interrupted run goes on."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from export.network import Network
from export.training.batches import Batches
from export.training.checkpoint import Checkpoint
from export.training.optimiser import Optimiser
from export.training.schedule import Schedule
from export.training.task import TrainingTask

REPORT_EVERY_STEPS = 20
#: The validation loss is taken this many times in a run, on the same batches of the first few left-out scans.
VALIDATIONS, VALIDATION_BATCHES, VALIDATION_SCANS = 10, 10, 6


class Report(NamedTuple):
    step: int
    #: From 0 to 1.
    progress: float
    #: The mean since the last report.
    loss: float
    validation_loss: float | None = None


def fit(
    network: Network,
    task: TrainingTask[Any],
    files: Sequence[Path],
    schedule: Schedule,
    *,
    left_out: Sequence[Path] = (),
    seed: int,
    device: torch.device,
    checkpoint: Path,
) -> Iterator[Report]:
    """Trains as it is iterated."""
    started, on_gpu = monotonic(), device.type == "cuda"
    torch.backends.cudnn.benchmark = on_gpu
    layout = torch.channels_last if task.design.slicing else torch.channels_last_3d
    network.to(device, memory_format=layout).train()  # type: ignore[call-overload]
    optimiser = Optimiser(network, muon=schedule.muon)
    saved = Checkpoint(checkpoint, network, optimiser)
    resumed = saved.resume()
    done, progress = resumed.get("done", 0), resumed.get("progress", 0.0)

    def loss_of(inputs: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        with mixed_precision(device):
            logits = network(inputs)
        return task.loss(logits.float(), target), logits.detach()

    def validation_loss() -> float:
        network.eval()
        with torch.no_grad():
            mean = torch.stack([loss_of(*batch)[0] for batch in validation]).mean()
        network.train()
        return float(mean)

    forward = torch.compile(loss_of, dynamic=False) if on_gpu and schedule.compiled else loss_of
    validation = _validation_batches(task, left_out, schedule, device)
    rng = np.random.default_rng([seed, done])
    torch.manual_seed(rng.integers(2**31))
    shuffled = [files[index] for index in np.random.default_rng(seed).permutation(len(files))]
    supply = Batches(rng, task, shuffled, schedule.steps_per_scene, device, progress)
    losses, validated = [], int(progress * VALIDATIONS)
    for step, (before, after) in enumerate(_pace(schedule, done, progress, started), done + 1):
        loss, logits = forward(*supply.draw(*schedule.batch_at(before), after))
        optimiser.descend(loss, schedule.learning_rate_at((before + after) / 2))
        supply.mine(logits)
        losses.append(loss.detach())
        if step % REPORT_EVERY_STEPS == 0 or after == 1:
            is_due = validation and int(after * VALIDATIONS) > validated
            validated = int(after * VALIDATIONS)
            yield Report(
                step, after, float(torch.stack(losses).mean()), validation_loss() if is_due else None
            )
            losses.clear()
        if after < 1:
            saved.keep(done=step, progress=after)


def _pace(schedule: Schedule, done: int, progress: float, started: float) -> Iterator[tuple[float, float]]:
    """The progress before and after each step that is left."""
    if schedule.seconds is None:
        yield from (
            (step / schedule.steps, (step + 1) / schedule.steps) for step in range(done, schedule.steps)
        )
        return
    ends = started + (1 - progress) * schedule.seconds
    # The first step compiles and tunes. The learning rate's course is laid over the time that then remains.
    yield progress, progress
    last = monotonic()
    while progress < 1:
        now, before = monotonic(), progress
        progress = 1.0 if now >= ends else progress + (1 - progress) * (now - last) / (ends - last)
        last = now
        yield before, progress


def _validation_batches(
    task: TrainingTask[Any], files: Sequence[Path], schedule: Schedule, device: torch.device
) -> list[tuple[Tensor, Tensor]]:
    if not files:
        return []
    torch.manual_seed(0)
    supply = Batches(np.random.default_rng(0), task, files[:VALIDATION_SCANS], 1, device)
    return [supply.draw(*schedule.batch_at(1)) for _ in range(VALIDATION_BATCHES)]


def mixed_precision(device: torch.device) -> torch.autocast:
    """A processor without bf16 would emulate it, at a tenth of the speed."""
    native = device.type == "cuda" or bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(device.type, torch.bfloat16, enabled=native)
