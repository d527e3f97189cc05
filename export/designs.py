"""The two networks of a model: their shape, and how the appliance feeds them."""

from dataclasses import dataclass

from torch import nn

from appliance.detection.structures import Structure
from export.network import Probabilities, UNet
from export.pack import BODY_SPACING_MM, CHEST_SPACING_MM

#: Vessels and soft tissue, as in the multi-axial paper; and lung.
WINDOWS_HU = ((-200.0, 500.0), (-1000.0, 0.0))


@dataclass(frozen=True)
class Design:
    name: str
    widths: tuple[int, ...]
    spacing_mm: float
    tile_zyx: tuple[int, int, int]
    outputs: tuple[str, ...]
    #: Whether a voxel has one class at most.
    exclusive: bool

    def network(self) -> UNet:
        """It has one more channel than `outputs`: the background, or the arteries as a side task."""
        network = UNet(len(WINDOWS_HU), len(self.outputs) + 1, self.widths)
        if not self.exclusive:
            # Clot and artery are rare; starting there spares the steps that would only learn that.
            nn.init.constant_(network.get_parameter("head.bias"), -4.0)
        return network

    def for_inference(self, network: UNet) -> Probabilities:
        return Probabilities(network.fold(), exclusive=self.exclusive).eval()


ANATOMY = Design(
    name="anatomy",
    widths=(16, 32, 48, 64),
    spacing_mm=BODY_SPACING_MM,
    tile_zyx=(112, 128, 128),
    outputs=tuple(structure.name.lower() for structure in Structure if structure),
    exclusive=True,
)
DETECTOR = Design(
    name="detector",
    widths=(16, 32, 64, 96),
    spacing_mm=CHEST_SPACING_MM,
    tile_zyx=(96, 112, 160),
    outputs=("embolus",),
    exclusive=False,
)
DESIGNS = (ANATOMY, DETECTOR)
