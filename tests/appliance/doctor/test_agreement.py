import pytest
from msgspec.structs import replace

from appliance.doctor.agreement import disagreements
from appliance.domain.result import Finding

CLOT = Finding(point_mm=(10, 20, 30), score=0.99, volume_ml=2, side="left", level="lobar")


def words(found, expected):
    return [text.partition(":")[0] for text in disagreements(found, expected, operating_point=0.9)]


def test_rounding_is_forgiven():
    assert words([replace(CLOT, id="other", point_mm=(12, 20, 31), score=0.98, volume_ml=2.05)], [CLOT]) == []


@pytest.mark.parametrize(
    "change",
    [
        {"point_mm": (10, 20, 60)},
        {"score": 0.95},
        {"volume_ml": 2.6},
        {"side": "right"},
        {"level": "subsegmental"},
    ],
)
def test_any_other_difference_is_named(change):
    assert words([replace(CLOT, **change)], [CLOT]) == ["missing", "extra"]


def test_a_clot_at_the_border_of_two_arteries_may_be_named_after_either():
    assert words([replace(CLOT, level="central", artery="left main")], [CLOT]) == []


def test_one_finding_does_not_stand_for_two():
    assert words([CLOT], [CLOT, CLOT]) == ["missing"]


def test_a_finding_at_the_operating_point_may_fall_on_either_side():
    assert words([CLOT], [CLOT, replace(CLOT, point_mm=(90, 0, 0), score=0.905)]) == []


def test_a_clot_may_part_at_a_thin_neck_but_not_lose_a_piece():
    parts = [replace(CLOT, volume_ml=1.4), replace(CLOT, volume_ml=0.6, level="segmental")]
    assert words(parts, [CLOT]) == words([CLOT], parts) == []
    assert words(parts[:1], [CLOT]) == ["missing", "extra"]
    assert words([parts[0], replace(parts[1], side="right")], [CLOT]) == ["missing", "extra", "extra"]
