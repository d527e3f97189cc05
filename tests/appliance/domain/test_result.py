import msgspec
import pytest

from appliance.domain.result import Caliper, Extent, Finding, Heart, Result, Verdict, by_severity
from tests.appliance.service.kit import make_result

WRITTEN_BY_0_1_0 = b"""{"schema_version": 1, "id": "5f", "study_uid": "1.2", "series_uid": "1.2.3",
"accession": "A1", "slices": 201, "verdict": "suspected", "reason": null, "limitations": [], "findings": [
{"point_mm": [-41.2, -8.0, -702.5], "score": 0.97, "volume_ml": 5.4, "side": "right", "level": "central"}],
"quality": {"artery_hu": 400, "incomplete": false}, "replaces": null, "model": "default",
"model_version": "1", "backend": "cpu", "warnings": [], "timings_ms": {"read": 300},
"finished_at": "2026-03-01T08:00:00Z", "files": {}, "phantom": false, "notice": "Research use only."}"""


def clot(side, level, artery=None, volume_ml=1.0):
    return Finding(point_mm=(0, 0, 0), score=0.9, volume_ml=volume_ml, side=side, level=level, artery=artery)


def heart(**lengths_mm):
    return Heart.of(Caliper(site, (0, 0, 0), (0.6 * mm, 0.8 * mm, 0)) for site, mm in lengths_mm.items())


@pytest.mark.parametrize(
    ("findings", "line"),
    [
        ([("left", "segmental", "left lower lobe", 0.3)], "Segmental embolus, left lower lobe, 0.3 mL"),
        ([("left", "central", "left main")], "Left main artery embolus, 1.0 mL"),
        ([(None, "lobar")], "Lobar embolus, side unknown, 1.0 mL"),
        ([("left", "subsegmental", None, 0.04)], "Subsegmental embolus, left lung, under 0.1 mL"),
        ([("left", "segmental"), ("left", "lobar", "left lower lobe")], "Lobar emboli, left lung, 2.0 mL"),
        (
            [("left", "lobar", None, 5), ("right", "central", "right main")],
            "Central emboli (right main artery), both lungs, 6.0 mL",
        ),
        (
            [("left", "central", "left main"), ("right", "central", "right main")],
            "Central emboli (both main arteries), both lungs, 2.0 mL",
        ),
    ],
)
def test_summary_names_the_most_proximal_clot_and_the_lungs(findings, line):
    result = make_result(verdict=Verdict.SUSPECTED, findings=tuple(clot(*each) for each in findings))
    assert result.summary == f"{line}. RV/LV not measured."


def test_saddle_in_one_piece_is_in_both_lungs():
    findings = (clot("left", "central", "trunk", 9.8),)
    extent, measured = Extent.of(findings, saddle=True), heart(rv=52, lv=37)
    result = make_result(verdict=Verdict.SUSPECTED, findings=findings, extent=extent, heart=measured)
    assert result.summary == "Saddle embolus, both lungs, 9.8 mL. RV/LV 1.4."


def test_summary_follows_a_changed_verdict():
    changed = msgspec.structs.replace(make_result(), verdict=Verdict.NOT_ASSESSABLE, reason="it broke off")
    assert changed.summary == "Not assessable: it broke off."


def test_small_central_clot_sorts_before_a_large_lobar_one():
    findings = [clot("left", "central", "left main"), clot("left", "lobar", None, 9), clot("left", "lobar")]
    assert sorted([findings[2], *findings[:2]], key=by_severity) == findings


def test_ratio_needs_both_ventricles():
    assert (heart(rv=52, lv=37).rv_lv_ratio, heart(rv=52, lv=37).strained) == (1.41, True)
    assert (heart(rv=52, trunk=31).rv_lv_ratio, heart(rv=52, trunk=31).strained) == (None, False)


def test_result_of_the_first_release_opens():
    result = msgspec.json.decode(WRITTEN_BY_0_1_0, type=Result)
    assert result.summary == "Central embolus, right lung, 5.4 mL. RV/LV not measured."
    assert (result.extent, result.heart, result.findings[0].artery) == (None, None, None)
    assert result.findings[0].id
