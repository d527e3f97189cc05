"""The networks of each method: their shape, and how the appliance feeds them."""

from dataclasses import dataclass, replace

from torch import nn

from appliance.analysis.anatomy.structures import PARTS, Structure
from engines.model import NetworkSpec, Slicing
from export.network import Network, Probabilities, SubvoxelUNet, UNet
from export.pack import BODY_SPACING_MM, CHEST_SPACING_MM
from export.patch_network import PATCH_SIDE, PatchClassifier, PatchProbabilities
from export.slice_network import SliceProbabilities, SliceUNet

#: Vessels and soft tissue, as in the multi-axial paper; and lung.
WINDOWS_HU = ((-200.0, 500.0), (-1000.0, 0.0))
#: Section 2.4 of the multi-axial paper.
THRESHOLD = 0.5
SLICINGS = {
    "unet-2d": Slicing(slab=1, axes=(0,)),
    "unet-2.5d": Slicing(slab=5, axes=(0,)),
    "unet-3axis": Slicing(slab=5, axes=(0, 1, 2)),
}


@dataclass(frozen=True)
class Design:
    name: str
    widths: tuple[int, ...]
    spacing_mm: float
    tile_zyx: tuple[int, int, int]
    outputs: tuple[str, ...]
    #: Whether a voxel has one class at most.
    exclusive: bool = False
    windows_hu: tuple[tuple[float, float], ...] = WINDOWS_HU
    overlap: int = 16
    slicing: Slicing | None = None
    #: Whether it takes long enough on a CPU to be worth computing in integers.
    int8: bool = False
    #: Whether it judges whole patches, which are stacked along the tile's z.
    patches: bool = False
    #: Whether its finest level has cells of eight voxels.
    subvoxel: bool = False

    @property
    def stride(self) -> int:
        """The side of the coarsest level's cells, of which a tile's sides must be a multiple."""
        return 1 << (len(self.widths) - 1 + self.subvoxel)

    def network(self) -> Network:
        if self.patches:
            return PatchClassifier(len(self.windows_hu), self.widths)
        build = SliceUNet if self.slicing else SubvoxelUNet if self.subvoxel else UNet
        # Exclusive classes need a background, and the paper's U-Nets learn the arteries as a side task.
        unexported = self.exclusive or self.slicing is not None
        network = build(self.spec("").channels, len(self.outputs) + unexported, self.widths)
        if not self.exclusive:
            # Clot and artery are rare; starting there spares the steps that would only learn that.
            nn.init.constant_(network.get_parameter("head.bias"), -4.0)
        return network

    def for_inference(self, network: Network) -> nn.Module:
        if self.patches:
            return PatchProbabilities(network.fold()).eval()
        if self.slicing:
            return SliceProbabilities(network.fold()).eval()
        return Probabilities(network.fold(), exclusive=self.exclusive).eval()

    def spec(self, sha256: str) -> NetworkSpec:
        return NetworkSpec(
            file=f"{self.name}.onnx",
            sha256=sha256,
            layout="patches" if self.patches else "NCZYX",
            spacing_mm=self.spacing_mm,
            windows_hu=self.windows_hu,
            tile_zyx=self.tile_zyx,
            overlap=self.overlap,
            outputs=self.outputs,
            threshold=THRESHOLD,
            slicing=self.slicing,
        )


ANATOMY = Design(
    name="anatomy",
    widths=(16, 32, 48, 64),
    spacing_mm=BODY_SPACING_MM,
    tile_zyx=(136, 136, 152),
    outputs=tuple(PARTS)[1:],
    exclusive=True,
    int8=True,
)
DETECTOR = Design(
    name="detector",
    widths=(16, 32, 64, 96),
    spacing_mm=CHEST_SPACING_MM,
    tile_zyx=(96, 104, 136),
    overlap=8,
    int8=True,
    outputs=("embolus", "artery"),
)
SCOUT = replace(DETECTOR, name="scout", widths=(32, 64, 96), subvoxel=True)
SPECIALIST = Design(
    name="specialist",
    widths=(32, 64, 96),
    spacing_mm=0.75,
    tile_zyx=(16 * PATCH_SIDE, PATCH_SIDE, PATCH_SIDE),
    overlap=0,
    patches=True,
    outputs=("embolus",),
)
DESIGNS = (ANATOMY, SCOUT, DETECTOR, SPECIALIST)
#: What a run of release 0.1.0 holds: no heart chambers, no scout and no specialist.
FORMAT_1_DESIGNS = (replace(ANATOMY, outputs=ANATOMY.outputs[: len(Structure) - 1]), DETECTOR)


def slice_design(slicing: Slicing, width: int) -> Design:
    """`width` is the number of filters at the first level. The paper has 32."""
    return Design(
        name="detector",
        widths=tuple(width << level for level in range(5)),
        spacing_mm=0.7,
        tile_zyx=(16, slicing.matrix, slicing.matrix),
        outputs=("embolus",),
        windows_hu=WINDOWS_HU[:1],
        overlap=0,
        slicing=slicing,
    )


def designs_of(method: str, width: int) -> tuple[Design, ...]:
    """The paper's methods have a detector alone, and borrow the default model's anatomy."""
    return (slice_design(SLICINGS[method], width),) if method in SLICINGS else DESIGNS
