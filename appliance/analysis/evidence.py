"""A result, with what it takes to draw it."""

from dataclasses import dataclass
from math import prod
from typing import Self

import msgspec
import numpy as np

from appliance.analysis.emboli.candidates import Embolus
from appliance.domain.result import Finding, Result
from appliance.imaging.grid import Grid
from appliance.imaging.volume import Volume

_StoredGrid = tuple[tuple[int, int, int], list[list[float]]]
_Stored = tuple[list[tuple[Finding, _StoredGrid, bytes]], _StoredGrid | None]


@dataclass(frozen=True, eq=False)
class Evidence:
    """In patient space, so that it fits the series however often that is read again."""

    emboli: tuple[Embolus, ...] = ()
    chest: Grid | None = None

    def encode(self) -> bytes:
        """A few kilobytes. Ledgers keep these."""
        emboli = [(e.finding, _store(e.grid), np.packbits(e.mask).tobytes()) for e in self.emboli]
        return msgspec.msgpack.encode((emboli, self.chest and _store(self.chest)))

    @classmethod
    def decode(cls, data: bytes) -> Self:
        stored, chest = msgspec.msgpack.decode(data, type=_Stored)
        emboli = []
        for finding, (shape, affine), bits in stored:
            mask = np.unpackbits(np.frombuffer(bits, np.uint8), count=prod(shape)).reshape(shape)
            emboli.append(Embolus(finding, Grid(shape, np.array(affine)), mask.view(bool)))
        return cls(tuple(emboli), Grid(chest[0], np.array(chest[1])) if chest else None)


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
