"""A model is a folder: FP16 ONNX files and the manifest that says how to feed and read them."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from engines.errors import ModelError

#: Format 2 added the scout and the specialist. Folders of format 1 load as they are.
FORMAT_VERSION = 2
MANIFEST_NAME = "manifest.json"
SHIPPED_MODELS = Path(__file__).parent / "models"

Probability = Annotated[float, msgspec.Meta(gt=0, le=1)]
Voxels = Annotated[int, msgspec.Meta(ge=8, le=512)]
Range = tuple[Annotated[float, msgspec.Meta(le=0)], Annotated[float, msgspec.Meta(gt=0)]]


class Slicing(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """For a network that sees slices: its channels are a slab of neighbours, and z counts the slabs."""

    slab: Annotated[int, msgspec.Meta(ge=1, le=15)]
    #: Those along which the scan is passed through. The passes are merged by their maximum.
    axes: Annotated[tuple[Literal[0, 1, 2], ...], msgspec.Meta(min_length=1)]
    #: The pixels across the field of view.
    matrix: Voxels = 512

    @property
    def cubic(self) -> bool:
        """Whether the scan is resampled to cubic voxels, on at most `matrix` slices."""
        return self.axes != (0,)


class NetworkSpec(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """One network. It maps (1, channels, *tile) in [0, 1] to (1, outputs, *tile) probabilities, all FP16."""

    file: Annotated[str, msgspec.Meta(pattern=r"^[\w.-]+$")]
    sha256: str
    #: With `patches`, the tile is a stack of cubes along z, and each cube gives one voxel of output.
    layout: Literal["NCZYX", "patches"] = "NCZYX"
    spacing_mm: Annotated[float, msgspec.Meta(ge=0.25)]
    windows_hu: tuple[tuple[float, float], ...]
    tile_zyx: tuple[Voxels, Voxels, Voxels]
    overlap: Annotated[int, msgspec.Meta(ge=0)]
    outputs: tuple[str, ...]
    threshold: Probability
    slicing: Slicing | None = None
    #: What each inner convolution is given. With these, a CPU may compute in 8-bit integers.
    int8_ranges: tuple[Range, ...] = ()

    @property
    def channels(self) -> int:
        return self.slicing.slab if self.slicing else len(self.windows_hu)

    @property
    def patches(self) -> int:
        """How many cubes a tile holds in the `patches` layout."""
        return self.tile_zyx[0] // self.tile_zyx[1]


class Manifest(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """Everything but the weights. `operating_point` is the least score that is reported."""

    format_version: int = FORMAT_VERSION
    name: str
    #: What finds the emboli: the network named detector, or the method that needs none.
    method: Literal["network", "em"] = "network"
    networks: dict[str, NetworkSpec]
    #: Networks that a shipped model lends, each with that model's name. It lends its detector as `arteries`.
    borrowed: dict[str, str] = {}
    operating_point: Probability
    training_cases: tuple[str, ...]
    credit: tuple[str, ...]


@dataclass(frozen=True)
class Model:
    folder: Path
    manifest: Manifest

    @property
    def networks(self) -> tuple[str, ...]:
        return (*self.lenders, *self.manifest.networks)

    @property
    def lenders(self) -> dict[str, str]:
        """By network. The EM method always needs the arteries, which a manifest of format 1 does not name."""
        needed = {"arteries": "default"} if self.manifest.method == "em" else {}
        return needed | self.manifest.borrowed

    @property
    def version(self) -> str:
        """Changes with anything that changes the findings."""
        decisive = self.manifest.method, self.manifest.operating_point, list(map(self.spec, self.networks))
        return hashlib.sha256(msgspec.json.encode(decisive)).hexdigest()[:12]

    def with_threshold(self, threshold: float | None) -> Model:
        """The same model with a site's own operating point, if it has one. No file changes."""
        if threshold is None:
            return self
        if not 0 < threshold <= 1:
            raise ModelError(f"A threshold of {threshold:g} cannot be used; give one above 0 and up to 1.")
        return Model(self.folder, msgspec.structs.replace(self.manifest, operating_point=threshold))

    def spec(self, network: str) -> NetworkSpec:
        return self._locate(network)[1]

    def path(self, network: str) -> Path:
        folder, spec = self._locate(network)
        return folder / spec.file

    def _locate(self, network: str) -> tuple[Path, NetworkSpec]:
        lender = self.lenders.get(network)
        owner = load_model(lender) if lender else self
        name = "detector" if network == "arteries" else network
        if name not in owner.manifest.networks:
            raise ModelError(f"The model in {owner.folder} has no {name} network; export it again.")
        return owner.folder, owner.manifest.networks[name]

    def read_onnx(self, network: str) -> bytes:
        """The network's ONNX file, checked against the manifest."""
        spec, path = self.spec(network), self.path(network)
        try:
            onnx = path.read_bytes()
        except OSError as error:
            raise ModelError(f"{path} cannot be read ({error.strerror}); copy the model again.") from error
        if hashlib.sha256(onnx).hexdigest() != spec.sha256:
            raise ModelError(f"{path} does not match its checksum; copy the model again.")
        return onnx


class _Versioned(msgspec.Struct):
    format_version: int


def load_model(name_or_folder: str | Path) -> Model:
    """Open a shipped model by its name, or any other by its folder."""
    shipped = {path.parent.name: path.parent for path in SHIPPED_MODELS.glob(f"*/{MANIFEST_NAME}")}
    folder = shipped.get(str(name_or_folder), Path(name_or_folder))
    path = folder / MANIFEST_NAME
    try:
        text = path.read_bytes()
        version = msgspec.json.decode(text, type=_Versioned).format_version
        if not 1 <= version <= FORMAT_VERSION:
            raise ModelError(f"The model in {folder} has format {version}; upgrade Clotwatch to use it.")
        return Model(folder, msgspec.json.decode(text, type=Manifest))
    except OSError as error:
        raise ModelError(
            f"There is no model at {name_or_folder}; give a folder that holds a readable {MANIFEST_NAME}, "
            f"or one of: {', '.join(sorted(shipped))}."
        ) from error
    except msgspec.DecodeError as error:
        raise ModelError(f"{path} is not a valid manifest ({error}); export the model again.") from error


def save_manifest(manifest: Manifest, folder: Path) -> None:
    (folder / MANIFEST_NAME).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
