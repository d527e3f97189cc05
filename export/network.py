"""A small 3D U-Net, made only of operators that TensorRT and OpenVINO run fast."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval


class Unit(nn.Module):
    """Convolution, batch norm, ReLU. Folded, the norm lives on in the convolution's weights."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv3d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.norm: nn.Module = nn.BatchNorm3d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.norm(self.conv(x)))

    def fold(self) -> None:
        if isinstance(self.norm, nn.BatchNorm3d):
            self.conv, self.norm = fuse_conv_bn_eval(self.conv.eval(), self.norm.eval()), nn.Identity()


class Enlarge(nn.ConvTranspose3d):
    """Each voxel becomes eight."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 2, 2)

    def forward(self, x: Tensor, output_size: list[int] | None = None) -> Tensor:
        """A CPU finds the gradient several times faster when this is written as a matrix product."""
        if not self.training or x.is_cuda:
            return super().forward(x, output_size)
        assert self.bias is not None
        weight = self.weight.permute(2, 3, 4, 1, 0).flatten(0, 3)
        blocks: Tensor = nn.functional.linear(x.movedim(1, -1), weight, self.bias.repeat(8))
        blocks = blocks.view(*blocks.shape[:-1], 2, 2, 2, -1).permute(0, 1, 4, 2, 5, 3, 6, 7)
        return blocks.reshape(len(x), *(2 * n for n in x.shape[2:]), -1).movedim(-1, 1)


class UNet(nn.Module):
    """Maps windowed attenuation to logits. Skips are added, and depth sits where voxels are few.

    The first convolution already halves the resolution and only the head restores it. Channels carry the
    detail in between, at half the cost of a level at full resolution.
    """

    def __init__(self, inputs: int, outputs: int, widths: Sequence[int]) -> None:
        super().__init__()
        steps = list(pairwise(widths))
        self.down = nn.ModuleList(
            nn.Sequential(Unit(fine, coarse, stride=2), *(Unit(coarse, coarse) for _ in range(min(level, 2))))
            for level, (fine, coarse) in enumerate(pairwise((inputs, *widths)), 1)
        )
        self.up = nn.ModuleList(Enlarge(coarse, fine) for fine, coarse in reversed(steps))
        self.mix = nn.ModuleList(Unit(fine, fine) for fine, _ in reversed(steps))
        self.head = Enlarge(widths[0], outputs)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for down in self.down:
            x = down(x)
            skips.append(x)
        skips.pop()
        for up, mix in zip(self.up, self.mix, strict=True):
            x = mix(up(x) + skips.pop())
        logits: Tensor = self.head(x)
        return logits

    def fold(self) -> "UNet":
        for module in list(self.modules()):
            if isinstance(module, Unit):
                module.fold()
        return self

    def load(self, weights: dict[str, Tensor]) -> "UNet":
        """Take weights as trained, or folded as an ONNX file holds them."""
        if "mix.0.norm.weight" not in weights:
            self.fold()
        self.load_state_dict(weights)
        return self


class Probabilities(nn.Module):
    """What is exported: the named outputs of a network, as probabilities."""

    def __init__(self, network: UNet, *, exclusive: bool) -> None:
        super().__init__()
        self.network = network
        self.exclusive = exclusive

    def forward(self, x: Tensor) -> Tensor:
        """Exclusive classes lose the first, which is the background. Otherwise only the first is kept."""
        logits: Tensor = self.network(x)
        return logits.softmax(1)[:, 1:] if self.exclusive else logits[:, :1].sigmoid()
