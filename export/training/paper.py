"""Section 2.3 of the multi-axial paper: whole slices of real scans, and nothing else."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from math import inf
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.data import ConcatDataset, DataLoader, Dataset

from appliance.analysis.papers.slices import slicing_grid
from engines.kernels.resample import apply_windows, resample
from engines.kernels.slabs import slab_indices
from export.datasets import Case
from export.designs import Design
from export.network import Network
from export.training.checkpoint import Checkpoint
from export.training.loop import mixed_precision

EPOCHS = 200
LEARNING_RATE = 5e-4
#: The paper validates on 5 of its 60 scans.
VALIDATION_SHARE = 5 / 60
#: The paper does not say.
BATCH = 8


class Slabs(Dataset[tuple[Tensor, Tensor]]):
    """Those of one stored scan, along each of the method's axes, with the masks of their middle slices."""

    def __init__(self, path: Path, design: Design) -> None:
        assert design.slicing is not None
        self._windows_hu, self._slab = design.windows_hu, design.slicing.slab
        self._stored = np.load(path, mmap_mode="r")
        self._slices = [(axis, at) for axis in design.slicing.axes for at in range(self._stored.shape[axis])]

    def __len__(self) -> int:
        return len(self._slices)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        axis, at = self._slices[index]
        stack = np.moveaxis(self._stored, axis, 0)
        hu, clot = np.divmod(stack[slab_indices(at, 1, self._slab, len(stack))[:, 0]], 2)
        windowed = np.empty((1, *hu.shape), np.float32)
        apply_windows(hu, self._windows_hu, out=windowed)
        return torch.from_numpy(windowed[0]), torch.from_numpy(clot[self._slab // 2]).float()


def store_scans(
    cases: Sequence[Case], design: Design, folder: Path, on_progress: Callable[[str, int, int], None]
) -> list[Path]:
    """Each scan on the method's grid, as twice its attenuation plus its mask. Those stored are kept."""
    assert design.slicing is not None
    folder.mkdir(exist_ok=True)
    paths = [folder / f"{case.name}.npy" for case in cases]
    for done, (case, path) in enumerate(zip(cases, paths, strict=True)):
        on_progress(case.name, done, len(cases))
        if not path.exists():
            scan = case.load()
            grid = slicing_grid(scan.volume.grid, design.slicing)
            onto = (grid.index_map(scan.volume.grid), grid.shape_zyx)
            stored = 2 * resample(scan.volume.hu, *onto).round().astype(np.int16)
            stored += resample(scan.clot.view(np.int8), *onto) >= 0.5
            np.save(folder / "partial.npy", stored)
            (folder / "partial.npy").replace(path)
    return paths


def fit(
    network: Network,
    design: Design,
    scans: Sequence[Path],
    epochs: int,
    *,
    seed: int,
    device: torch.device,
    checkpoint: Path,
) -> Iterator[tuple[int, float]]:
    """Gives each epoch's validation loss, and leaves the network with the weights of the lowest."""
    slabs = [Slabs(scans[index], design) for index in np.random.default_rng(seed).permutation(len(scans))]
    aside = max(round(len(scans) * VALIDATION_SHARE), 1)
    validation, training = (
        DataLoader[tuple[Tensor, Tensor]](
            ConcatDataset(part), BATCH, shuffle, num_workers=4 if device.type == "cuda" else 0
        )
        for part, shuffle in ((slabs[:aside], False), (slabs[aside:], True))
    )
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.Adam(network.parameters(), LEARNING_RATE)
    progress = Checkpoint(checkpoint, network, optimiser)
    state: dict[str, Any] = {
        "done": 0,
        "least": inf,
        "best": deepcopy(network.state_dict()),
    } | progress.resume()

    def loss_of(slab: Tensor, clot: Tensor) -> Tensor:
        with mixed_precision(device):
            logits = network(slab.to(device))[:, 0]
        return functional.binary_cross_entropy_with_logits(logits.float(), clot.to(device))

    for epoch in range(state["done"] + 1, epochs + 1):
        torch.manual_seed(seed * EPOCHS + epoch)
        network.train()
        for batch in training:
            optimiser.zero_grad()
            torch.autograd.backward(loss_of(*batch))
            optimiser.step()
        network.eval()
        with torch.no_grad():
            loss = float(torch.stack([loss_of(*batch) for batch in validation]).mean())
        if loss < state["least"]:
            state |= {"least": loss, "best": deepcopy(network.state_dict())}
        progress.keep(**state | {"done": epoch})
        yield epoch, loss
    network.load_state_dict(state["best"])
