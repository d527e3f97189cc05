"""A result, with what it takes to draw it."""

from dataclasses import dataclass
from math import prod
from typing import Self

import msgspec
import numpy as np

from appliance.analysis.emboli.candidates import Embolus
from appliance.analysis.heart.caliper import Caliper
from appliance.domain.result import Finding, Result
from appliance.imaging.grid import Grid
from appliance.imaging.volume import Volume

_StoredGrid = tuple[tuple[int, int, int], list[list[float]]]


class _Stored(msgspec.Struct, array_like=True):
    """Add fields at the end and with defaults, so that what older releases stored still opens."""

    emboli: list[tuple[Finding, _StoredGrid, bytes]]
    chest: _StoredGrid | None
    calipers: tuple[Caliper, ...] = ()


@dataclass(frozen=True, eq=False)
class Evidence:
    """In patient space, so that it fits the series however often that is read again."""

    emboli: tuple[Embolus, ...] = ()
    chest: Grid | None = None
    #: One for each diameter in `Result.heart`.
    calipers: tuple[Caliper, ...] = ()

    def encode(self) -> bytes:
        """A few kilobytes. Ledgers keep these."""
        emboli = [(e.finding, _store(e.grid), np.packbits(e.mask).tobytes()) for e in self.emboli]
        return msgspec.msgpack.encode(_Stored(emboli, self.chest and _store(self.chest), self.calipers))

    @classmethod
    def decode(cls, data: bytes) -> Self:
        stored = msgspec.msgpack.decode(data, type=_Stored)
        emboli = []
        for finding, (shape, affine), bits in stored.emboli:
            mask = np.unpackbits(np.frombuffer(bits, np.uint8), count=prod(shape)).reshape(shape)
            emboli.append(Embolus(finding, Grid(shape, np.array(affine)), mask.view(bool)))
        chest = Grid(stored.chest[0], np.array(stored.chest[1])) if stored.chest else None
        return cls(tuple(emboli), chest, stored.calipers)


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
