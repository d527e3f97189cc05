"""Fits one network, with checkpoints from which an interrupted run goes on."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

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
#: Compiling takes most of a minute, which a short run does not win back.
COMPILE_FROM_STEPS = 3000


def fit(
    network: Network,
    task: TrainingTask[Any],
    files: Sequence[Path],
    schedule: Schedule,
    *,
    seed: int,
    device: torch.device,
    checkpoint: Path,
) -> Iterator[tuple[int, float]]:
    """Trains as it is iterated, giving the steps done and the recent mean loss."""
    on_gpu = device.type == "cuda"
    torch.backends.cudnn.benchmark = on_gpu
    layout = torch.channels_last if task.design.slicing else torch.channels_last_3d
    network.to(device, memory_format=layout).train()  # type: ignore[call-overload]
    optimiser = Optimiser(network, muon=schedule.muon)
    progress = Checkpoint(checkpoint, network, optimiser)
    done = progress.resume().get("done", 0)

    def loss_of(inputs: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        with mixed_precision(device):
            logits = network(inputs)
        return task.loss(logits.float(), target), logits.detach()

    forward = torch.compile(loss_of) if on_gpu and schedule.steps >= COMPILE_FROM_STEPS else loss_of
    rng = np.random.default_rng([seed, done])
    torch.manual_seed(rng.integers(2**31))
    shuffled = [files[index] for index in np.random.default_rng(seed).permutation(len(files))]
    supply = Batches(rng, task, shuffled, schedule, done, device)
    losses = []
    for step in range(done + 1, schedule.steps + 1):
        loss, logits = forward(*supply.draw(*schedule.batch_at(step)))
        optimiser.descend(loss, schedule.learning_rate_at(step))
        supply.mine(logits)
        losses.append(loss.detach())
        if step % REPORT_EVERY_STEPS == 0 or step == schedule.steps:
            yield step, float(torch.stack(losses).mean())
            losses.clear()
        progress.keep(done=step)


def mixed_precision(device: torch.device) -> torch.autocast:
    """A processor without bf16 would emulate it, at a tenth of the speed."""
    native = device.type == "cuda" or bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(device.type, torch.bfloat16, enabled=native)
