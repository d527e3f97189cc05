"""Takes a training step: with AdamW, or with Muon for a network's inner convolutions."""

from typing import Any

import torch
from torch import Tensor

from export.network import Network, Unit

WEIGHT_DECAY = 0.05
MAX_GRADIENT_NORM = 2.0


class Optimiser:
    """Muon evens out the directions of each update, so that rare features are learnt as fast as common ones.

    It takes only matrices. It is given views of the kernels, which must be stored with channels last.
    """

    def __init__(self, network: Network, *, muon: bool) -> None:
        self._network = network
        _, *inner = (module.conv.weight for module in network.modules() if isinstance(module, Unit))
        self._matrices = {kernel: _as_matrix(kernel.detach()) for kernel in inner if muon}
        rest = [parameter for parameter in network.parameters() if parameter not in self._matrices]
        self._parts: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(rest, weight_decay=WEIGHT_DECAY, fused=True)
        ]
        if muon:
            matrices = self._matrices.values()
            self._parts += [
                torch.optim.Muon(matrices, weight_decay=WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw")
            ]

    def descend(self, loss: Tensor, learning_rate: float) -> None:
        self._network.zero_grad()
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(self._network.parameters(), MAX_GRADIENT_NORM)
        for kernel, matrix in self._matrices.items():
            assert kernel.grad is not None
            matrix.grad = _as_matrix(kernel.grad)
        for part in self._parts:
            part.param_groups[0]["lr"] = learning_rate
            part.step()

    def state_dict(self) -> dict[str, Any]:
        return {type(part).__name__: part.state_dict() for part in self._parts}

    def load_state_dict(self, states: dict[str, Any], /) -> None:
        for part in self._parts:
            part.load_state_dict(states[type(part).__name__])


def _as_matrix(kernel: Tensor) -> Tensor:
    return kernel.movedim(1, -1).view(len(kernel), -1)
