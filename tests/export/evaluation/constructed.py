"""Miniature scans, and examinations of them that no model made."""

from types import SimpleNamespace

import numpy as np

from appliance.analysis.emboli.candidates import Embolus
from appliance.domain.result import Finding, Quality, Verdict
from appliance.imaging.grid import Grid
from appliance.imaging.volume import Volume
from export.datasets import LabelledScan

#: Voxels of 2 x 1 x 1 mm, with x running against the patient's.
GRID = Grid((20, 40, 50), np.array([[0, 0, -1, 25], [0, 1, 0, -10], [2, 0, 0, -300], [0, 0, 0, 1]], float))
OPERATING_POINT = 0.5


def mask(*boxes):
    clot = np.zeros(GRID.shape_zyx, bool)
    for box in boxes:
        clot[box] = True
    return clot


def scan_with(*boxes):
    clot = mask(*boxes)
    return LabelledScan(Volume(np.where(clot, 45, -850).astype(np.int16), GRID, 2.0), clot)


def finding(index_zyx, score=0.9):
    point_mm = tuple(GRID.to_lps(index_zyx).tolist())
    return Finding(point_mm=point_mm, score=score, volume_ml=0.1, side="left", level="segmental")


def examination(*candidates, verdict=None, outline=()):
    findings = tuple(candidate for candidate in candidates if candidate.score >= OPERATING_POINT)
    return SimpleNamespace(
        verdict=verdict or (Verdict.SUSPECTED if findings else Verdict.NOT_DETECTED),
        reason=None,
        gpu_fault=None,
        limitations=(),
        quality=Quality(artery_hu=380),
        findings=findings,
        candidates=candidates,
        emboli=[Embolus(findings[0], GRID, mask(box)) for box in outline],
        clot_mask=lambda grid: mask(*outline),
    )
