"""The counting rule of Zhou et al. (2005), and the classes of emboli in their tables.

A finding is true if it covers a tenth of an embolus, which is a 26-connected component of the reference.
"""

from typing import Literal

import msgspec
import numpy as np
from scipy import ndimage

from appliance.analysis.emboli.candidates import artery_radius_mm, level_of
from appliance.analysis.emboli.components import CORNERS
from appliance.pipeline import Assessment
from engines.arrays import Array
from export.datasets import LabelledScan

MIN_OVERLAP = 0.1
#: For a scan whose trunk was not measured.
TYPICAL_LUMEN_HU = 350

Occlusion = Literal["20% or less", "20 to 80%", "80% or more"]
Reach = Literal["proximal", "subsegmental"]


class Covered(msgspec.Struct, frozen=True, kw_only=True):
    #: Of the artery's diameter, measured from the images.
    occlusion: Occlusion
    level: Reach
    volume_ml: float
    found: bool


class Overlap(msgspec.Struct, frozen=True, kw_only=True):
    emboli: tuple[Covered, ...]
    false_positives: int


def match_by_overlap(scan: LabelledScan, assessment: Assessment) -> Overlap:
    labels, count = ndimage.label(scan.clot, CORNERS) if scan.clot.any() else (scan.clot.view(np.uint8), 0)
    sizes = np.bincount(labels[scan.clot], minlength=count + 1)[1:]
    covers = np.zeros((len(assessment.emboli), count), bool)
    for row, embolus in zip(covers, assessment.emboli, strict=True):
        region, mask = embolus.on(scan.volume.grid)
        row[:] = np.bincount(labels[region][mask], minlength=count + 1)[1:] >= MIN_OVERLAP * sizes
    lumen_hu = assessment.quality.artery_hu or TYPICAL_LUMEN_HU
    emboli = (
        _classify(scan, box, labels[box] == index + 1, lumen_hu, found=bool(covers[:, index].any()))
        for index, box in enumerate(filter(None, ndimage.find_objects(labels) if count else ()))
    )
    return Overlap(emboli=tuple(emboli), false_positives=int((~covers.any(axis=1)).sum()))


def _classify(
    scan: LabelledScan, box: tuple[slice, ...], mask: Array, lumen_hu: float, *, found: bool
) -> Covered:
    grid = scan.volume.grid.crop(box)
    artery_mm = artery_radius_mm(mask, grid, scan.volume, lumen_hu)
    share = np.max(np.asarray(ndimage.distance_transform_edt(np.pad(mask, 1), grid.spacing_mm))) / artery_mm
    return Covered(
        occlusion="20% or less" if share <= 0.2 else "20 to 80%" if share < 0.8 else "80% or more",
        level="subsegmental" if level_of(artery_mm) == "subsegmental" else "proximal",
        volume_ml=int(mask.sum()) * grid.voxel_ml,
        found=found,
    )
