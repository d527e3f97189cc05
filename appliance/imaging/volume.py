"""A CT scan as numbers."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from appliance.imaging.grid import Grid
from appliance.imaging.slices import Slice

AIR_HU = -1024
MAX_HU = 3071
#: Thicker slices blur the segmental arteries.
MAX_SLICE_MM = 3.0
#: Fewer are a localizer or bolus tracking, or a transfer that has only begun.
FEW_SLICES = 20
#: The length of a short adult's chest. One turn of the widest scanners covers 160 mm.
CHEST_MM = 180


@dataclass(frozen=True, eq=False)
class Volume:
    """Attenuation from AIR_HU to MAX_HU on `grid`; z runs across the slices, as they were acquired."""

    hu: NDArray[np.int16]
    grid: Grid
    #: The larger of the nominal thickness and the distance between slices.
    slice_mm: float
    #: Parts of the series that were not seen, each with what to do. Any of them bars `not_detected`.
    defects: tuple[str, ...] = ()
    #: Remarks that do not bar a verdict, such as which of two passes was used.
    notes: tuple[str, ...] = ()
    #: The DICOM image at each z, if it came from DICOM; None where one is missing.
    images: tuple[Slice | None, ...] = ()
    of_a_child: bool = False
    #: Why the pictures may be no plain slices, each with what to do. They bar any verdict on emboli.
    doubts: tuple[str, ...] = ()
