"""Tells clot from the soft tissue beside a vessel, by the features that the paper names.

The paper gives no limits. docs/methods.md says on which scans these were set.
"""

from dataclasses import dataclass
from math import pi

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from appliance.analysis.masks import Mask
from appliance.analysis.papers.em.prescreening import CLOT_HU
from appliance.analysis.quality.contrast import BLOOD_HU

MAX_MEAN_HU = 120
#: Above this, the edge is that of bone or of a vena cava full of contrast.
MAX_EDGE = 1.05
MIN_ROUNDNESS = 0.35
MIN_COMPACTNESS = 0.3
MIN_VOLUME_ML = 0.02
MIN_SLICES = 2
HALF_SCORE_ML = 0.1
#: Contrast reaches most clots. One with less of it around than this share keeps only a part of its score.
FULL_CONTACT, SHARE_WITHOUT_CONTACT = 0.1, 0.4
#: How far from a suspect its surroundings are sampled, clear of its blurred edge.
SHELL_VOXELS = (1.5, 3)
_AIR_HU = -200


@dataclass(frozen=True)
class Features:
    mean_hu: float
    #: The step up to the brightest surroundings, as a share of the trunk's enhancement.
    edge: float
    #: The narrowest spread over the next: 1 for a rod or a ball, and near 0 for a sheet.
    roundness: float
    #: The surface of a ball of this volume, over its own.
    compactness: float
    volume_ml: float
    slices: int
    #: The share of its surroundings that is lumen or lung, rather than fat or soft tissue.
    walled: float
    #: The share that is lumen which was tracked from the trunk.
    contact: float

    def pass_rules(self) -> bool:
        return (
            self.mean_hu <= MAX_MEAN_HU
            and self.edge <= MAX_EDGE
            and self.roundness >= MIN_ROUNDNESS
            and self.compactness >= MIN_COMPACTNESS
            and self.volume_ml >= MIN_VOLUME_ML
            and self.slices >= MIN_SLICES
        )

    @property
    def score(self) -> float:
        """The paper's rules say only yes or no. This ranks what passes, and is no probability."""
        reached = float(np.interp(self.contact, (0, FULL_CONTACT), (SHARE_WITHOUT_CONTACT, 1)))
        return reached * self.walled * self.volume_ml / (self.volume_ml + HALF_SCORE_ML)


def measure(inside: Mask, hu: NDArray[np.float32], lumen: Mask, lumen_hu: float, voxel_ml: float) -> Features:
    distance = np.asarray(ndimage.distance_transform_edt(~inside))
    shell = (distance > SHELL_VOXELS[0]) & (distance <= SHELL_VOXELS[1])
    around = hu[shell]
    voxels, mean_hu = np.argwhere(inside), float(hu[inside].mean())
    spreads = np.linalg.eigvalsh(np.cov(voxels.T))
    return Features(
        mean_hu=mean_hu,
        edge=(float(np.quantile(around, 0.85)) - mean_hu) / (lumen_hu - BLOOD_HU),
        roundness=float(np.sqrt(spreads[0] / spreads[1])),
        compactness=(36 * pi * len(voxels) ** 2) ** (1 / 3) / int(np.count_nonzero(distance == 1)),
        volume_ml=len(voxels) * voxel_ml,
        slices=int(np.ptp(voxels[:, 0])) + 1,
        walled=float(np.mean((around < _AIR_HU) | (around > CLOT_HU[1]))),
        contact=float(lumen[shell].mean()),
    )
