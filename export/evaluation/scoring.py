"""Scores one assessment against its scan's reference."""

import msgspec
import numpy as np
from numpy.typing import NDArray

from appliance.domain.result import Verdict
from appliance.pipeline import Assessment
from export.datasets import LabelledScan
from export.evaluation.matching import Match, match
from export.evaluation.overlap import Overlap, match_by_overlap

DECIDED = (Verdict.SUSPECTED, Verdict.NOT_DETECTED)


class ScanScore(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    model: str
    #: Whether the model trained on this case, which makes its score no measure of anything.
    trained_on: bool
    verdict: Verdict
    reason: str | None
    limitations: tuple[str, ...]
    artery_hu: int | None
    #: Whether the detector's output counted here. A scan that was turned away must not thin out the false
    #: positives of the others.
    searched: bool
    clot_ml: float
    #: None for a scan without emboli.
    dice: float | None
    #: By tolerance in mm.
    matches: dict[int, Match]
    overlap: Overlap


def score_scan(
    name: str, scan: LabelledScan, assessment: Assessment, *, model: str = "", trained_on: bool = False
) -> ScanScore:
    grid, clot_voxels = scan.volume.grid, int(np.count_nonzero(scan.clot))
    return ScanScore(
        name=name,
        model=model,
        trained_on=trained_on,
        verdict=assessment.verdict,
        reason=assessment.reason,
        limitations=assessment.limitations,
        artery_hu=assessment.quality.artery_hu,
        searched=assessment.verdict in DECIDED or bool(assessment.candidates),
        clot_ml=clot_voxels * grid.voxel_ml,
        dice=_dice(scan.clot, assessment.clot_mask(grid)) if clot_voxels else None,
        matches=match(scan.clot, grid, assessment.findings, assessment.candidates),
        overlap=match_by_overlap(scan, assessment),
    )


def _dice(first: NDArray[np.bool_], second: NDArray[np.bool_]) -> float:
    return float(2 * np.count_nonzero(second[first]) / (np.count_nonzero(first) + np.count_nonzero(second)))
