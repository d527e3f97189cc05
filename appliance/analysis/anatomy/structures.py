"""The parts of a chest that phantoms and training data are labelled with."""

from enum import IntEnum


class Structure(IntEnum):
    OTHER = 0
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


LUNGS = (Structure.RIGHT_LUNG, Structure.LEFT_LUNG)
ARTERIES = (Structure.TRUNK, Structure.ARTERY)
