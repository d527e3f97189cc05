import numpy as np
import pytest

from export.evaluation.overlap import match_by_overlap
from tests.export.evaluation.constructed import examination, finding, scan_with

CLOT = np.s_[5:10, 10:20, 10:20]


@pytest.mark.parametrize(("columns", "found"), [(np.s_[5:11], True), (np.s_[5:10], False)])
def test_a_finding_must_cover_a_tenth(columns, found):
    seen = examination(finding((7, 15, 8)), outline=[np.s_[5:10, 10:20, columns]])
    overlap = match_by_overlap(scan_with(CLOT), seen)
    assert ([embolus.found for embolus in overlap.emboli], overlap.false_positives) == ([found], not found)


@pytest.mark.parametrize(
    ("clot", "lumen", "named"),
    [
        (CLOT, CLOT, ("80% or more", "proximal")),
        (np.s_[5:10, 12:18, 12:18], np.s_[2:13, 8:22, 8:22], ("20 to 80%", "proximal")),
        (np.s_[5:10, 15:16, 15:16], np.s_[2:13, 8:22, 8:22], ("20% or less", "proximal")),
        (np.s_[5:10, 14:17, 14:17], np.s_[0:0], ("80% or more", "subsegmental")),
    ],
)
def test_emboli_are_classed_by_their_artery(clot, lumen, named):
    scan = scan_with(clot)
    scan.volume.hu[lumen] = 380
    scan.volume.hu[scan.clot] = 45
    (embolus,) = match_by_overlap(scan, examination()).emboli
    assert (embolus.occlusion, embolus.level) == named
