"""A model is a folder: FP16 ONNX files and the manifest that says how to feed and read them."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from engines.errors import ModelError

FORMAT_VERSION = 1
MANIFEST_NAME = "manifest.json"
SHIPPED_MODELS = Path(__file__).parent / "models"

Probability = Annotated[float, msgspec.Meta(gt=0, le=1)]
Voxels = Annotated[int, msgspec.Meta(ge=8, le=512)]


class NetworkSpec(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """One network. It maps (1, windows, *tile) in [0, 1] to (1, outputs, *tile) probabilities, all FP16."""

    file: Annotated[str, msgspec.Meta(pattern=r"^[\w.-]+$")]
    sha256: str
    layout: Literal["NCZYX"] = "NCZYX"
    spacing_mm: Annotated[float, msgspec.Meta(ge=0.25)]
    windows_hu: tuple[tuple[float, float], ...]
    tile_zyx: tuple[Voxels, Voxels, Voxels]
    overlap: Annotated[int, msgspec.Meta(ge=0)]
    outputs: tuple[str, ...]
    threshold: Probability


class Manifest(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """Everything but the weights. `operating_point` is the least score that is reported."""

    format_version: int = FORMAT_VERSION
    name: str
    networks: dict[str, NetworkSpec]
    operating_point: Probability
    training_cases: tuple[str, ...]
    credit: tuple[str, ...]


@dataclass(frozen=True)
class Model:
    folder: Path
    manifest: Manifest

    def spec(self, network: str) -> NetworkSpec:
        if network not in self.manifest.networks:
            raise ModelError(f"The model in {self.folder} has no {network} network; export it again.")
        return self.manifest.networks[network]

    def read_onnx(self, network: str) -> bytes:
        """The network's ONNX file, checked against the manifest."""
        spec = self.spec(network)
        path = self.folder / spec.file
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
        if version != FORMAT_VERSION:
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
