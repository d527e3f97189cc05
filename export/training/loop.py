"""Fits one network, with checkpoints from which an interrupted run goes on."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
import torch
from torch import Tensor

from export.network import UNet
from export.training.batches import batches
from export.training.lessons import Lesson
from export.training.schedule import Schedule

CHECKPOINT_EVERY_S = 120
REPORT_EVERY_STEPS = 20
WARM_UP_SHARE = 0.03
#: Compiling takes most of a minute, which a short run does not win back.
COMPILE_FROM_STEPS = 3000


def fit(
    network: UNet,
    lesson: Lesson,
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
    network.to(device, memory_format=torch.channels_last_3d).train()  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    done = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location=device)
        network.load_state_dict(saved["network"])
        optimiser.load_state_dict(saved["optimiser"])
        done = saved["done"]

    def loss_of(inputs: Tensor, target: Tensor) -> Tensor:
        with torch.autocast(device.type, torch.bfloat16):
            logits = network(inputs)
        return lesson.loss(logits.float(), target)

    forward = torch.compile(loss_of) if on_gpu and schedule.steps >= COMPILE_FROM_STEPS else loss_of
    rng = np.random.default_rng([seed, done])
    torch.manual_seed(rng.integers(2**31))
    supply = batches(rng, lesson, files, schedule, device)
    losses, saved_at = [], monotonic()
    for step in range(done + 1, schedule.steps + 1):
        optimiser.param_groups[0]["lr"] = schedule.learning_rate * _rate_share(step / (schedule.steps + 1))
        loss = forward(*next(supply))
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        optimiser.step()
        losses.append(loss.detach())
        if step % REPORT_EVERY_STEPS == 0 or step == schedule.steps:
            yield step, float(torch.stack(losses).mean())
            losses.clear()
        if monotonic() - saved_at > CHECKPOINT_EVERY_S:
            save(
                {"network": network.state_dict(), "optimiser": optimiser.state_dict(), "done": step},
                checkpoint,
            )
            saved_at = monotonic()


def _rate_share(progress: float) -> float:
    return min(progress / WARM_UP_SHARE, (1 + float(np.cos(np.pi * progress))) / 2)


def save(state: dict[str, Any], path: Path) -> None:
    """Whole or not at all."""
    partial = path.with_suffix(".partial")
    torch.save(state, partial)
    partial.replace(path)
