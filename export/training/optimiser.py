"""Takes a training step: with AdamW, or with Muon for a network's inner convolutions."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from export.network import Network, Unit

WEIGHT_DECAY = 0.05
MAX_GRADIENT_NORM = 2.0
_MOMENTUM = 0.95
#: A folded network's biases and outer layers are large, but bear no larger steps than weights of this size.
_LARGEST_SCALE = 0.2
#: The usual size of AdamW's updates. Muon's are scaled to it, so that one learning rate serves both.
_ADAM_RMS = 0.2
#: The coefficients of Jordan et al., "Muon: an optimizer for hidden layers in neural networks" (2024).
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)


class Muon(torch.optim.Optimizer):
    """Evens out the directions of each update, so that rare features are learnt as fast as common ones.

    PyTorch's own takes only matrices, and computes in bf16, which most processors must emulate.
    """

    def __init__(self, groups: list[dict[str, Any]]) -> None:
        super().__init__(groups, {"lr": 0.0})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            rate = group["lr"]
            for kernel in group["params"]:
                momentum = self.state[kernel].setdefault("momentum", torch.zeros_like(kernel))
                momentum.lerp_(kernel.grad, 1 - _MOMENTUM)
                update = _orthogonalise(kernel.grad.lerp(momentum, _MOMENTUM).flatten(1))
                kernel.mul_(1 - rate * WEIGHT_DECAY)
                kernel.sub_(update.view(kernel.shape), alpha=rate * _ADAM_RMS * update.shape[1] ** 0.5)


class Optimiser:
    """For a folded network, the learning rate is a share of the size of each layer's weights.

    Folded batch norm leaves some layers a hundred times smaller than others. No one step suits them all.
    """

    def __init__(self, network: Network, *, muon: bool) -> None:
        self._network = network
        _, *inner = (module.conv.weight for module in network.modules() if isinstance(module, Unit))
        kernels = set(inner if muon else ())
        rest = [parameter for parameter in network.parameters() if parameter not in kernels]
        self._parts: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(self._groups(rest), weight_decay=WEIGHT_DECAY, fused=True),
            *([Muon(self._groups(inner))] if muon else []),
        ]

    def descend(self, loss: Tensor, learning_rate: float) -> None:
        self._network.zero_grad()
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(self._network.parameters(), MAX_GRADIENT_NORM)
        for part in self._parts:
            for group in part.param_groups:
                group["lr"] = learning_rate * group["scale"]
            part.step()

    def _groups(self, parameters: Sequence[Tensor]) -> list[dict[str, Any]]:
        if not self._network.folded:
            return [{"params": parameters, "scale": 1.0}]
        sizes = (float(parameter.detach().square().mean().sqrt()) for parameter in parameters)
        return [
            {"params": [parameter], "scale": min(size, _LARGEST_SCALE)}
            for parameter, size in zip(parameters, sizes, strict=True)
        ]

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
