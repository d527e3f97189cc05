"""What an interrupted run goes on from."""

from pathlib import Path
from time import monotonic
from typing import Any

import torch

from export.training.optimiser import Optimiser

EVERY_S = 120


class Checkpoint:
    def __init__(
        self, path: Path, network: torch.nn.Module, optimiser: torch.optim.Optimizer | Optimiser
    ) -> None:
        self._path, self._network, self._optimiser = path, network, optimiser
        self._saved_at = monotonic()

    def resume(self) -> dict[str, Any]:
        """Restore the network and the optimiser, and give back what was kept with them."""
        if not self._path.exists():
            return {}
        saved: dict[str, Any] = torch.load(self._path, map_location="cpu")
        self._network.load_state_dict(saved.pop("network"))
        self._optimiser.load_state_dict(saved.pop("optimiser"))
        return saved

    def keep(self, **progress: object) -> None:
        """Does nothing until EVERY_S have passed."""
        if monotonic() - self._saved_at > EVERY_S:
            states = {"network": self._network.state_dict(), "optimiser": self._optimiser.state_dict()}
            save(states | progress, self._path)
            self._saved_at = monotonic()


def save(state: dict[str, Any], path: Path) -> None:
    """Whole or not at all."""
    partial = path.with_suffix(".partial")
    torch.save(state, partial)
    partial.replace(path)
