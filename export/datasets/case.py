"""A scan with its emboli outlined, and the check that the outlines belong to it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from appliance.errors import ClotwatchError, InputError
from appliance.imaging.volume import Volume

#: Clot is 30 to 90 HU, and generous outlines take in contrast and lung at their edges: two FUMPE masks
#: have about 90% of their voxels in this range. A flipped mask mostly lies on lung, bone or open vessels.
CLOT_RANGE_HU = (-50, 250)
MIN_CLOT_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class LabelledScan:
    volume: Volume
    #: The emboli, on the volume's grid.
    clot: NDArray[np.bool_]


@dataclass(frozen=True)
class Case:
    """A labelled scan that is still on disk. Models list what they trained on by `name`."""

    name: str
    #: The data's credit line, or empty.
    credit: str
    read: Callable[[], LabelledScan] = field(repr=False, compare=False)
    #: The files and folders that it is read from.
    paths: tuple[Path, ...] = field(default=(), repr=False, compare=False)

    def files(self) -> list[Path]:
        return [file for path in self.paths for file in (path, *path.rglob("*")) if file.is_file()]

    def load(self) -> LabelledScan:
        """Read the scan and its mask. Errors name the case, and keep the type that the DICOM reader gave."""
        try:
            scan = self.read()
            _check_clot(scan)
        except ClotwatchError as error:
            raise type(error)(f"{self.name}: {error}") from error
        return scan


def _check_clot(scan: LabelledScan) -> None:
    hu = scan.volume.hu[scan.clot]
    low, high = CLOT_RANGE_HU
    if hu.size and (share := np.mean((hu >= low) & (hu <= high))) < MIN_CLOT_SHARE:
        raise InputError(
            f"what lies under the mask does not look like clot (median {np.median(hu):.0f} HU, {share:.0%} "
            f"from {low} to {high} HU); check that the mask is this scan's and is not flipped"
        )
