"""The training pack: each scan with its anatomy, ready to train on, in a file of a few megabytes."""

import lzma
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from appliance.imaging.volume import AIR_HU, MAX_HU
from engines.kernels.resample import resample
from export.labelling.morphology import Image, Labels, Mask
from export.labelling.tree import Tree

SUFFIX = ".scan"
CHEST_SPACING_MM = 1
BODY_SPACING_MM = 3
#: A chest keeps the scan's own voxels down to this size. Finer ones would only take room.
FINEST_ZYX_MM = (0.8, 0.7, 0.7)
#: Steps of 10 HU where clot and contrast lie, which adds 3 HU to a scan's noise; coarser in lung and bone.
_LEVELS_HU = np.r_[AIR_HU:-200:36, -200:600:10, 600:MAX_HU:64].astype(np.int16)


@dataclass(frozen=True)
class CodedHu:
    """Attenuation in under four bits a voxel: levels, less their neighbours', Huffman-coded."""

    shape_zyx: tuple[int, ...]
    data: bytes

    @classmethod
    def encode(cls, hu: Image) -> Self:
        steps = np.searchsorted((_LEVELS_HU[1:] + _LEVELS_HU[:-1]) / 2, hu).astype(np.uint8)
        for axis in (1, 2):
            steps = np.diff(steps, axis=axis, prepend=np.uint8(0))
        coder = zlib.compressobj(strategy=zlib.Z_HUFFMAN_ONLY)
        return cls(hu.shape, coder.compress(steps.tobytes()) + coder.flush())

    def decode(self) -> NDArray[np.int16]:
        steps = np.frombuffer(zlib.decompress(self.data), np.uint8).reshape(self.shape_zyx)
        return np.asarray(_LEVELS_HU[steps.cumsum(1, np.uint8).cumsum(2, np.uint8)])


@dataclass(frozen=True, eq=False)
class Chest:
    """The box around the lungs, upright, at CHEST_SPACING_MM."""

    #: The voxels as acquired, which the specialist sees at their full resolution.
    coded_hu: CodedHu
    #: Takes this box's indices to those of `coded_hu`.
    index_map: NDArray[np.float64]
    #: The body's voxel at which this box begins.
    origin_zyx: tuple[int, int, int]
    labels: Labels
    clot: Mask
    arteries: Tree
    veins: Tree
    artery_hu: float
    vein_hu: float
    slice_mm: float

    def hu(self) -> Image:
        return resample(self.coded_hu.decode(), self.index_map, self.labels.shape)


@dataclass(frozen=True, eq=False)
class PackedScan:
    """The whole scan, upright, at BODY_SPACING_MM. Only a chest with opacified arteries has a `chest`."""

    name: str
    credit: str
    phantom: bool
    coded_hu: CodedHu
    labels: Labels
    chest: Chest | None
    #: A `Chamber` or 0 for each voxel of `labels`. None in a pack that was made without them.
    chambers: Labels | None = None


def save_scan(scan: PackedScan, folder: Path) -> Path:
    path = folder / f"{scan.name}{SUFFIX}"
    partial = path.with_suffix(".partial")
    partial.write_bytes(lzma.compress(msgspec.msgpack.encode(scan, enc_hook=_from_array), preset=0))
    return partial.replace(path)


def load_scan(path: Path) -> PackedScan:
    return msgspec.msgpack.decode(lzma.decompress(path.read_bytes()), type=PackedScan, dec_hook=_to_array)


def _from_array(array: NDArray[Any]) -> tuple[str, tuple[int, ...], bytes]:
    return array.dtype.str, array.shape, array.tobytes()


def _to_array(_: type, stored: tuple[str, list[int], bytes]) -> NDArray[Any]:
    dtype, shape, data = stored
    return np.frombuffer(bytearray(data), dtype).reshape(shape)
