import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.domain.result import Verdict
from export.evaluation.pooling import Proportion, pool
from export.evaluation.scoring import score_scan
from tests.export.evaluation.constructed import OPERATING_POINT, examination, finding, scan_with

LARGE, SMALL = np.s_[2:12, 2:14, 2:12], np.s_[15:17, 30:33, 40:43]
IN_LARGE, IN_SMALL, ELSEWHERE = (5, 5, 5), (15, 31, 41), (2, 35, 25)


def score(boxes, *candidates, **options):
    return score_scan("case", scan_with(*boxes), examination(*candidates, **options))


def counts(proportion):
    return proportion.count, proportion.total


@pytest.fixture(scope="module")
def summary():
    half_of_large = np.s_[2:7, 2:14, 2:12]
    return pool(
        [
            score([LARGE], finding(IN_LARGE, 0.9), outline=[half_of_large]),
            score([SMALL], finding(IN_SMALL, 0.3), finding(ELSEWHERE, 0.3)),
            score([LARGE], verdict=Verdict.NOT_ASSESSABLE),
            score([], finding(ELSEWHERE, 0.6)),
            score([]),
            score([], verdict=Verdict.NOT_ASSESSABLE),
        ]
    )


def test_a_scan_that_was_turned_away_never_flatters_the_model(summary):
    detection = summary.detection[2]
    assert counts(detection.sensitivity) == (1, 3)
    assert detection.per_scan(detection.false_positives) == 1 / 4
    assert counts(summary.scan_sensitivity) == (1, 3)
    assert counts(summary.scan_specificity) == (1, 2)
    assert counts(summary.undecided) == (2, 6)


def test_froc_takes_tied_scores_in_one_step(summary):
    detection = summary.detection[2]
    points = [(point.threshold, point.found, point.false_positives) for point in detection.froc]
    assert points == [(0.9, 1, 0), (0.6, 1, 1), (0.3, 2, 2)]
    assert [detection.best_within(budget).threshold for budget in (0, 0.4, 0.5)] == [0.9, 0.9, 0.3]


def test_sensitivity_is_split_by_volume(summary):
    assert [counts(band.sensitivity) for band in summary.by_volume] == [(0, 1), (0, 0), (0, 0), (1, 2)]


def test_dice_is_averaged_over_the_scans_with_emboli(summary):
    assert summary.dice_mean == pytest.approx((2 / 3 + 0 + 0) / 3)


def test_intervals_are_exact():
    assert Proportion.of([True, True]).interval == pytest.approx((0.025**0.5, 1))


def test_nothing_is_claimed_about_emboli_when_there_are_none():
    summary = pool([score([])])
    assert summary.scan_sensitivity == summary.detection[2].sensitivity == Proportion(0, 0, None, None)
    assert summary.dice_mean is None
    assert summary.detection[2].best_within(4) is None


candidates = st.builds(finding, st.sampled_from([IN_LARGE, IN_SMALL, ELSEWHERE]), st.floats(0, 1))


@given(st.lists(st.lists(candidates, max_size=4), min_size=1, max_size=2))
def test_the_operating_point_lies_on_the_curve(scans):
    for detection in pool([score([LARGE, SMALL], *found) for found in scans]).detection.values():
        passing = [(p.found, p.false_positives) for p in detection.froc if p.threshold >= OPERATING_POINT]
        assert max(passing, default=(0, 0)) == (detection.sensitivity.count, detection.false_positives)
