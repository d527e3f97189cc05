"""A result, with what it takes to draw it."""

import zlib
from dataclasses import dataclass
from math import prod
from typing import NamedTuple, Self

import msgspec
import numpy as np

from appliance.analysis.arteries.tree import ArteryTree
from appliance.analysis.emboli.candidates import Embolus
from appliance.domain.result import Finding, Point, Result
from appliance.imaging.grid import Grid
from appliance.imaging.volume import Volume
from engines.arrays import Array

#: A traced voxel that is darker than this is mostly lung, and would only blur the picture of the tree.
DARKEST_ARTERY_HU = -150

_StoredGrid = tuple[tuple[int, int, int], list[list[float]]]


class Lumen(NamedTuple):
    """The voxels of the artery tree, on an upright grid."""

    grid: Grid
    mask: Array

    @classmethod
    def of(cls, tree: ArteryTree, volume: Volume) -> Self:
        hu = volume.hu[volume.grid.nearest_voxels(tree.grid.to_lps(tree.voxels_zyx))]
        mask = np.zeros(tree.grid.shape_zyx, bool)
        mask[tuple(tree.voxels_zyx.T)] = hu >= DARKEST_ARTERY_HU
        return cls(tree.grid, mask)


class _StoredEmbolus(msgspec.Struct, array_like=True):
    finding: Finding
    grid: _StoredGrid
    bits: bytes
    proximal_mm: Point | None = None


class _Stored(msgspec.Struct, array_like=True):
    """Ledgers keep these, so a new field goes last and has a default."""

    emboli: list[_StoredEmbolus]
    chest: _StoredGrid | None
    version: int = 1
    #: Its bits are deflated.
    arteries: tuple[_StoredGrid, bytes] | None = None


@dataclass(frozen=True, eq=False)
class Evidence:
    """In patient space, so that it fits the series however often that is read again."""

    emboli: tuple[Embolus, ...] = ()
    chest: Grid | None = None
    #: Kept only where there are emboli to show in it.
    arteries: Lumen | None = None

    def encode(self) -> bytes:
        """Some tens of kilobytes with the arteries, and a few hundred bytes without findings."""
        emboli = [
            _StoredEmbolus(e.finding, _store(e.grid), _pack(e.mask), e.proximal_mm) for e in self.emboli
        ]
        stored = _Stored(emboli, _store(self.chest) if self.chest else None)
        if self.arteries:
            stored.arteries = _store(self.arteries.grid), zlib.compress(_pack(self.arteries.mask), 1)
        return msgspec.msgpack.encode(stored)

    @classmethod
    def decode(cls, data: bytes) -> Self:
        stored, arteries = msgspec.msgpack.decode(data, type=_Stored), None
        emboli = tuple(Embolus(e.finding, *_unpack(e.grid, e.bits), e.proximal_mm) for e in stored.emboli)
        if stored.arteries:
            arteries = Lumen(*_unpack(stored.arteries[0], zlib.decompress(stored.arteries[1])))
        return cls(emboli, _restore(stored.chest) if stored.chest else None, arteries)


@dataclass(frozen=True, eq=False)
class Analysis:
    result: Result
    #: Both are None for a series that gave no volume.
    volume: Volume | None = None
    evidence: Evidence | None = None

    @property
    def emboli(self) -> tuple[Embolus, ...]:
        return self.evidence.emboli if self.evidence else ()


def _store(grid: Grid) -> _StoredGrid:
    return grid.shape_zyx, grid.affine.tolist()


def _restore(stored: _StoredGrid) -> Grid:
    return Grid(stored[0], np.array(stored[1]))


def _pack(mask: Array) -> bytes:
    return np.packbits(mask).tobytes()


def _unpack(stored: _StoredGrid, bits: bytes) -> tuple[Grid, Array]:
    grid = _restore(stored)
    mask = np.unpackbits(np.frombuffer(bits, np.uint8), count=prod(grid.shape_zyx))
    return grid, mask.reshape(grid.shape_zyx).view(bool)
