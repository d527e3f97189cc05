"""The U-Net of the multi-axial paper's section 2.2, at any width."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from export.network import Network, Unit


def _level(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(Unit(inputs, outputs, axes=2), Unit(outputs, outputs, axes=2))


class SliceUNet(Network):
    """Maps slabs (N, slices, Y, X) to the logits of their middle slices."""

    def __init__(self, slices: int, outputs: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.down = nn.ModuleList(_level(fine, coarse) for fine, coarse in pairwise((slices, *widths)))
        self.up = nn.ModuleList(_level(coarse + fine, fine) for coarse, fine in pairwise(widths[::-1]))
        self.head = nn.Conv2d(widths[0], outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for down in self.down:
            x = down(functional.max_pool2d(x, 2) if skips else x)
            skips.append(x)
        skips.pop()
        for up in self.up:
            x = up(torch.cat([functional.interpolate(x, scale_factor=2), skips.pop()], 1))
        logits: Tensor = self.head(x)
        return logits

    def load(self, weights: dict[str, Tensor]) -> Network:
        """It can start from one for another slab, as if that were shown copies of our middle slice."""
        first = "down.0.0.conv.weight"
        if first in weights and weights[first].shape[1] != (slices := self.get_parameter(first).shape[1]):
            beside = (0, 0, 0, 0, slices // 2, slices // 2)
            weights = weights | {first: functional.pad(weights[first].sum(1, keepdim=True), beside)}
        return super().load(weights)


class SliceProbabilities(nn.Module):
    """What is exported. It takes a stack of slabs as a 3D network takes a tile, so all runners serve both."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.network(x[0].transpose(0, 1))
        return logits[:, 0].sigmoid()[None, None]
