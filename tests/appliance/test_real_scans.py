"""The shipped model on real scans. It trained on most of them: this guards the pipeline, and is no score."""

import numpy as np
import pytest

from appliance.imaging.reader import read_volume
from appliance.imaging.series import find_series
from export.datasets import find_cases
from export.evaluation.scoring import score_scan
from tests.appliance.analysis.cuts import slices


@pytest.mark.parametrize(("name", "saddle"), [("fumpe-001", True), ("fumpe-029", False)])
def test_labelled_emboli_are_found(analyser, real_data, name, saddle):
    scan = next(case for case in find_cases(real_data) if case.name == name).load()
    seen = analyser.examine(scan.volume)
    score = score_scan(name, scan, seen)
    assert (seen.extent.level, seen.extent.sides, seen.extent.saddle) == ("central", "bilateral", saddle)
    assert score.verdict == "suspected"
    assert all(embolus.found for embolus in score.matches[2].emboli if embolus.volume_ml > 0.5)


@pytest.mark.parametrize(
    ("name", "verdict", "trunk_hu"),
    [
        ("fumpe-032", "not_detected", None),
        ("lidc-a", "not_detected", 458),
        ("cmbcrc-a", "not_detected", 465),
        ("qin-a", "not_detected", 365),
        ("lidc-c", "not_detected", 321),
        ("qin-d", "not_detected", 232),
        ("qin-c", "not_detected", 229),
        ("no-contrast", "not_assessable", None),
        ("bases-only", "not_assessable", None),
        ("abdomen", "skipped", None),
    ],
)
def test_quality_gate(gate, real_data, name, verdict, trunk_hu):
    result = gate.analyse(*find_series([real_data / "scans" / name])).result
    assert result.verdict == verdict
    assert not any("motion" in limitation for limitation in result.limitations)
    if trunk_hu:
        assert result.quality.artery_hu == pytest.approx(trunk_hu, rel=0.15)


@pytest.mark.parametrize(("name", "trunk_hu"), [("lidc-e", 157), ("spie-a", 193)])
def test_weak_contrast_is_named_and_never_not_detected(gate, real_data, name, trunk_hu):
    result = gate.analyse(*find_series([real_data / "scans" / name])).result
    assert result.verdict == "not_assessable"
    assert "weak contrast" in result.reason
    assert result.quality.artery_hu == pytest.approx(trunk_hu, rel=0.15)


def test_no_half_of_a_real_chest_is_not_detected(gate, real_data):
    volume = read_volume(*find_series([real_data / "scans" / "fumpe-032"]))
    ends = np.linspace(0, len(volume.hu), 5).astype(int)
    halves = [gate.examine(slices(volume, start, stop)) for start, stop in zip(ends, ends[2:], strict=False)]
    assert [half.verdict for half in halves] == ["not_assessable"] * 3


@pytest.mark.parametrize("name", ["fumpe-032", "qin-a"])
def test_scans_without_emboli_have_no_finding(analyser, real_data, name):
    assert analyser.analyse(*find_series([real_data / "scans" / name])).result.verdict == "not_detected"
