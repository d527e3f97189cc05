"""Takes a training step: with AdamW, or with Muon for a network's inner convolutions."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from export.network import Network, Unit

WEIGHT_DECAY = 0.05
MAX_GRADIENT_NORM = 2.0
_MOMENTUM = 0.95
#: The usual size of AdamW's updates. Muon's are scaled to it, so that one learning rate serves both.
_ADAM_RMS = 0.2
#: The coefficients of Jordan et al., "Muon: an optimizer for hidden layers in neural networks" (2024).
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)


class Muon(torch.optim.Optimizer):
    """Evens out the directions of each update, so that rare features are learnt as fast as common ones.

    PyTorch's own takes only matrices, and computes in bf16, which most processors must emulate.
    """

    def __init__(self, kernels: Sequence[Tensor]) -> None:
        super().__init__(kernels, {"lr": 0.0})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for kernel in group["params"]:
            momentum = self.state[kernel].setdefault("momentum", torch.zeros_like(kernel))
            momentum.lerp_(kernel.grad, 1 - _MOMENTUM)
            update = _orthogonalise(kernel.grad.lerp(momentum, _MOMENTUM).flatten(1))
            kernel.mul_(1 - group["lr"] * WEIGHT_DECAY)
            kernel.sub_(update.view(kernel.shape), alpha=group["lr"] * _ADAM_RMS * update.shape[1] ** 0.5)


class Optimiser:
    def __init__(self, network: Network, *, muon: bool) -> None:
        self._network = network
        _, *inner = (module.conv.weight for module in network.modules() if isinstance(module, Unit))
        kernels = set(inner if muon else ())
        rest = [parameter for parameter in network.parameters() if parameter not in kernels]
        self._parts: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(rest, weight_decay=WEIGHT_DECAY, fused=True),
            *([Muon(inner)] if muon else []),
        ]

    def descend(self, loss: Tensor, learning_rate: float) -> None:
        self._network.zero_grad()
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(self._network.parameters(), MAX_GRADIENT_NORM)
        for part in self._parts:
            part.param_groups[0]["lr"] = learning_rate
            part.step()

    def state_dict(self) -> dict[str, Any]:
        return {type(part).__name__: part.state_dict() for part in self._parts}

    def load_state_dict(self, states: dict[str, Any], /) -> None:
        for part in self._parts:
            part.load_state_dict(states[type(part).__name__])


def _orthogonalise(matrix: Tensor) -> Tensor:
    """Brings the singular values of a wide matrix near 1, by Newton-Schulz iteration."""
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrix = (matrix / (matrix.norm() + 1e-7)).to(torch.bfloat16 if matrix.is_cuda else matrix.dtype)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(
            matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear
        )
    return matrix
