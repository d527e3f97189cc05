import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.analysis.quality import gate as quality
from appliance.analysis.quality.contrast import Contrast
from appliance.analysis.quality.coverage import Coverage
from appliance.imaging.grid import Grid
from appliance.imaging.volume import Volume


def scan_of(length_mm, hu=0, **fields):
    grid = Grid.upright((0, 0, 0), (7, 7, length_mm - 1), 1)
    return Volume(np.full(grid.shape_zyx, hu, np.int16), grid, **{"slice_mm": 1} | fields)


def assess(*, found=False, hu=350, noise=15, in_trunk=True, dark=0, bases=0, sides=0, lesser=0.45, **fields):
    flaws = [
        *quality.contrast_flaws(Contrast(hu, noise, in_trunk, dark)),
        *quality.coverage_flaws(Coverage(bases, 0, sides, lesser)),
        *quality.volume_flaws(scan_of(300, **fields)),
    ]
    return *quality.judge(flaws, found=found), [flaw.cause for flaw in flaws]


@pytest.mark.parametrize(
    ("scan", "without_finding", "with_finding", "named"),
    [
        ({"hu": 200}, "not_detected", "suspected", ""),
        ({"hu": 199}, "not_assessable", "suspected", "weak contrast (199 HU"),
        ({"hu": 150}, "not_assessable", "suspected", "weak contrast"),
        ({"hu": 149}, "not_assessable", "not_assessable", "too little or no contrast"),
        ({"in_trunk": False}, "not_assessable", "suspected", "trunk was not found"),
        ({"noise": 70}, "not_detected", "suspected", "heavy noise"),
        ({"noise": 200}, "not_assessable", "suspected", "heavy noise"),
        ({"dark": 0.6}, "not_assessable", "suspected", "60% of the pulmonary trunk is not opacified"),
        ({"of_a_child": True}, "not_assessable", "suspected", "child"),
        ({"bases": 0.1}, "not_detected", "suspected", ""),
        ({"bases": 0.31}, "not_detected", "suspected", "lung bases cut off"),
        ({"bases": 0.51}, "not_assessable", "suspected", "lung bases cut off at 51%"),
        ({"sides": 0.9}, "not_assessable", "suspected", "lung sides cut off"),
        ({"lesser": 0.05}, "not_assessable", "suspected", "one lung is missing"),
        ({"slice_mm": 1.5000001}, "not_detected", "suspected", ""),
        ({"slice_mm": 3.0000001}, "not_detected", "suspected", "small arteries not assessed"),
        ({"slice_mm": 3.2}, "not_assessable", "suspected", "3.2 mm thick"),
    ],
)
def test_each_flaw_has_its_verdict_and_is_named(scan, without_finding, with_finding, named):
    verdict, _, limitations = assess(**scan)
    assert (verdict, assess(found=True, **scan)[0]) == (without_finding, with_finding)
    assert [named in limitation for limitation in limitations] == ([True] if named else [])


@given(st.integers(0, 600), st.floats(0, 1), st.floats(0.5, 6), st.booleans())
def test_only_an_adequate_scan_is_not_detected_and_a_refusal_says_what_to_do(hu, bases, slice_mm, found):
    verdict, reason, _ = assess(found=found, hu=hu, bases=bases, slice_mm=slice_mm)
    adequate = hu >= 200 and bases <= 0.5 and round(slice_mm, 2) <= 3
    assert (verdict == "not_detected") == (adequate and not found)
    assert (verdict == "not_assessable") == ("; " in (reason or ""))


def test_with_no_artery_to_measure_nothing_is_suspected():
    assert quality.judge(list(quality.contrast_flaws(None)), found=True)[0] == "not_assessable"
