"""The parts of a chest that the anatomy network, phantoms and training data are labelled with."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray


class Structure(IntEnum):
    OTHER = 0
    #: A lung takes in what has displaced its air: consolidation, collapse and pleural fluid.
    RIGHT_LUNG = 1
    LEFT_LUNG = 2
    #: From the pulmonary valve to the bifurcation.
    TRUNK = 3
    #: The pulmonary arteries beyond the trunk, with any clot in them.
    ARTERY = 4
    #: The pulmonary veins and the left heart.
    VEIN = 5
    AORTA = 6
    #: The venae cavae and the right heart.
    RIGHT_HEART = 7


class Chamber(IntEnum):
    """The cavity of a heart chamber, which is part of a `Structure`. The two share one range of numbers."""

    RIGHT_ATRIUM = 8
    RIGHT_VENTRICLE = 9
    LEFT_ATRIUM = 10
    LEFT_VENTRICLE = 11

    @property
    def structure(self) -> Structure:
        return Structure.RIGHT_HEART if self <= Chamber.RIGHT_VENTRICLE else Structure.VEIN


Part = Structure | Chamber
#: In the order of their numbers, by the names that manifests and seeds files use.
PARTS: dict[str, Part] = {part.name.lower(): part for part in (*Structure, *Chamber)}
LUNGS = (Structure.RIGHT_LUNG, Structure.LEFT_LUNG)
ARTERIES = (Structure.TRUNK, Structure.ARTERY)

_STRUCTURE_OF_PART = np.array([*Structure, *(chamber.structure for chamber in Chamber)], np.uint8)


def split_parts(parts: NDArray[np.uint8]) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """Splits a map of parts into one of structures, and one of chambers that is 0 outside them."""
    return _STRUCTURE_OF_PART[parts], parts * (parts >= min(Chamber))
