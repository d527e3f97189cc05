"""The attenuation of a phantom's tissues at 120 kVp."""

from dataclasses import dataclass
from typing import Self

import numpy as np

GAS_HU = -1000
LUNG_HU = -850
FAT_HU = -100
WATER_HU = 10
CLOT_HU = 40
BLOOD_HU = 40
MUSCLE_HU = 48
CARTILAGE_HU = 90
MARROW_HU = 170
CORTEX_HU = 750


@dataclass(frozen=True)
class Bolus:
    """The attenuation of whatever takes up contrast, with the bolus timed for the pulmonary arteries."""

    cava_hu: float
    artery_hu: float
    vein_hu: float
    aorta_hu: float
    myocardium_hu: float
    liver_hu: float

    @classmethod
    def random(cls, rng: np.random.Generator, artery_hu: float) -> Self:
        gain = artery_hu - BLOOD_HU
        returned = rng.uniform(0.6, 0.9)
        return cls(
            cava_hu=BLOOD_HU + gain * rng.uniform(1.1, 2.0),
            artery_hu=artery_hu,
            vein_hu=BLOOD_HU + gain * returned,
            aorta_hu=BLOOD_HU + gain * returned * 0.85,
            myocardium_hu=MUSCLE_HU + gain * 0.1,
            liver_hu=MUSCLE_HU + 8 + gain * 0.04,
        )
