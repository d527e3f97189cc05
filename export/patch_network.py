"""The specialist's network, which says whether the centre of a small cube is clot."""

from collections.abc import Sequence

from torch import Tensor, nn

from export.network import Network, Unit

#: The side of the cube, in voxels. The convolutions are not padded, and reduce it to exactly one.
PATCH_SIDE = 24


class PatchClassifier(Network):
    """Maps (patches, channels, side, side, side) to one logit for each patch."""

    def __init__(self, inputs: int, widths: Sequence[int]) -> None:
        super().__init__()
        fine, middle, coarse = widths
        self.body = nn.Sequential(
            Unit(inputs, fine, size=4, stride=2, padding=0),
            Unit(fine, fine, padding=0),
            Unit(fine, middle, stride=2, padding=0),
            Unit(middle, middle),
            Unit(middle, coarse, padding=0),
            Unit(coarse, coarse, size=2, padding=0),
        )
        self.head = nn.Conv3d(coarse, 1, 1)

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.head(self.body(x))
        return logits


class PatchProbabilities(nn.Module):
    """What is exported. A runner takes one tile, so the patches are stacked along its z."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, x: Tensor) -> Tensor:
        patches = x.reshape(x.shape[1], -1, PATCH_SIDE, PATCH_SIDE, PATCH_SIDE).transpose(0, 1)
        logits: Tensor = self.network(patches)
        return logits.sigmoid().reshape(1, 1, -1, 1, 1)
