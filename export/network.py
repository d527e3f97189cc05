"""A small 3D U-Net, made only of operators that TensorRT and OpenVINO run fast."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from engines.upsampling import CHILDREN, CHILDREN_ZYX


class Unit(nn.Module):
    """Convolution, batch norm, ReLU. Folded, the norm lives on in the convolution's weights."""

    def __init__(
        self, inputs: int, outputs: int, stride: int = 1, axes: int = 3, *, size: int = 3, padding: int = 1
    ) -> None:
        super().__init__()
        convolution = nn.Conv3d if axes == 3 else nn.Conv2d
        self.conv = convolution(inputs, outputs, size, stride, padding, bias=False)
        self.norm: nn.Module = (nn.BatchNorm3d if axes == 3 else nn.BatchNorm2d)(outputs)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.norm(self.conv(x)))

    def fold(self) -> None:
        if isinstance(self.norm, nn.BatchNorm2d | nn.BatchNorm3d):
            self.conv, self.norm = fuse_conv_bn_eval(self.conv.eval(), self.norm.eval()), nn.Identity()


class Network(nn.Module):
    @property
    def folded(self) -> bool:
        return all(
            isinstance(module.norm, nn.Identity) for module in self.modules() if isinstance(module, Unit)
        )

    def fold(self) -> Network:
        for module in list(self.modules()):
            if isinstance(module, Unit):
                module.fold()
        return self

    def load(self, weights: dict[str, Tensor]) -> Network:
        """Take weights as trained, or folded as an ONNX file holds them."""
        if not any(".norm." in name for name in weights):
            self.fold()
        self.load_state_dict(weights)
        return self


class UNet(Network):
    """Maps windowed attenuation to logits. Skips are added, and depth sits where voxels are few."""

    def __init__(self, inputs: int, outputs: int, widths: Sequence[int]) -> None:
        super().__init__()
        steps = list(pairwise(widths))
        self.stem: nn.Module = Unit(inputs, widths[0])
        self.down = nn.ModuleList(
            nn.Sequential(Unit(fine, coarse, stride=2), *(Unit(coarse, coarse) for _ in range(min(level, 2))))
            for level, (fine, coarse) in enumerate(steps, 1)
        )
        self.up = nn.ModuleList(nn.ConvTranspose3d(coarse, fine, 2, 2) for fine, coarse in reversed(steps))
        self.mix = nn.ModuleList(Unit(fine, fine) for fine, _ in reversed(steps))
        self.head = nn.Conv3d(widths[0], outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = [self.stem(x)]
        for down in self.down:
            skips.append(down(skips[-1]))
        x = skips.pop()
        for up, mix in zip(self.up, self.mix, strict=True):
            x = mix(up(x) + skips.pop())
        logits: Tensor = self.head(x)
        return logits


class SubvoxelUNet(UNet):
    """A U-Net that works on cells of 2 x 2 x 2 voxels, and answers for each voxel of a cell at its end.

    A CPU spends most of a plain U-Net's time on its finest level, which this one does without.
    """

    def __init__(self, inputs: int, outputs: int, widths: Sequence[int]) -> None:
        super().__init__(inputs, outputs * CHILDREN, widths)
        fine = widths[0]
        self.stem = nn.Sequential(Unit(inputs, fine, stride=2, size=4), Unit(fine, fine))
        with torch.no_grad():
            # The voxels of a cell start with one answer, so that no chequered pattern has to be unlearnt.
            for parameter in self.head.parameters():
                parameter.copy_(parameter[:outputs].repeat_interleave(CHILDREN, dim=0))

    def forward(self, x: Tensor) -> Tensor:
        by_cell = torch.unflatten(super().forward(x), 1, (-1, *CHILDREN_ZYX))
        return by_cell.permute(0, 1, 5, 2, 6, 3, 7, 4).flatten(6).flatten(4, 5).flatten(2, 3)


class Probabilities(nn.Module):
    """What is exported: the named outputs of a network, as probabilities."""

    def __init__(self, network: Network, *, exclusive: bool) -> None:
        super().__init__()
        self.network = network
        self.exclusive = exclusive

    def forward(self, x: Tensor) -> Tensor:
        """Exclusive classes lose the first, which is the background."""
        logits: Tensor = self.network(x)
        return logits.softmax(1)[:, 1:] if self.exclusive else logits.sigmoid()
