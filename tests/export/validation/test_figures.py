import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from appliance.domain.result import Verdict
from export.validation.figures import auc_interval, measure_accuracy, measure_subgroups
from export.validation.outcomes import ScoredStudy, agreement_of
from export.validation.threshold import suggest_threshold

SCORES = st.lists(st.integers(0, 20).map(lambda n: n / 20), min_size=1, max_size=12)


def scored(score, has_embolus, verdict=None, slice_mm=1.0, artery_hu=350):
    verdict = verdict or (Verdict.SUSPECTED if score >= 0.5 else Verdict.NOT_DETECTED)
    text = dict.fromkeys(
        ("summary", "reason", "series_uid", "scanner", "accession", "study_uid", "folder"), ""
    )
    return ScoredStudy(
        **text,
        verdict=verdict,
        score=score,
        slice_mm=slice_mm,
        artery_hu=artery_hu,
        has_embolus=has_embolus,
        agreement=agreement_of(verdict, has_embolus=has_embolus),
    )


def test_studies_that_were_not_assessed_are_counted_apart():
    studies = [
        *[scored(0.9, True)] * 3,
        scored(0.1, True),
        *[scored(0, False)] * 5,
        *[scored(0.6, False)] * 2,
    ]
    studies += [scored(0, True, Verdict.NOT_ASSESSABLE), scored(0, False, Verdict.SKIPPED)]
    a = measure_accuracy(studies)
    shares = a.sensitivity, a.sensitivity_of_all, a.specificity, a.ppv, a.npv, a.not_assessable
    assert [(p.count, p.total) for p in shares] == [(3, 4), (3, 5), (5, 7), (3, 5), (5, 6), (2, 13)]
    assert a.auc == pytest.approx(26 / 28)


@given(SCORES, SCORES)
def test_the_auc_is_the_area_under_the_curve(sick, well):
    accuracy = measure_accuracy([*(scored(s, True) for s in sick), *(scored(s, False) for s in well)])
    x, y = np.transpose([(0, 0), *((p.false_positive, p.true_positive) for p in accuracy.roc)])
    assert accuracy.auc == pytest.approx(np.trapezoid(y / len(sick), x / len(well)))
    low, high = accuracy.auc_interval
    assert low <= accuracy.auc <= high
    assert high - low > 0.1


def test_the_interval_holds_the_true_auc_19_times_in_20():
    rng, true = np.random.default_rng(0), norm.cdf(1.8 / 2**0.5)
    aucs = (rng.normal(1.8, 1, (300, 30, 1)) > rng.normal(0, 1, (300, 1, 60))).mean(axis=(1, 2))
    assert 0.92 < np.mean([low < true < high for low, high in (auc_interval(a, 30, 60) for a in aucs)]) < 0.99


def test_subgroups_are_in_order_and_take_every_study():
    studies = [
        scored(1, True, slice_mm=mm, artery_hu=hu) for mm, hu in [(None, None), (3, 199), (1.0001, 400)]
    ]
    groups = measure_subgroups(studies)
    assert list(groups["slice_thickness"]) == ["up to 1 mm", "over 2 to 3 mm", "unknown"]
    assert list(groups["contrast"]) == ["under 200 HU", "400 HU or more", "not measured"]
    assert groups["scanner"]["unknown"].true_positive == 3


def test_the_suggestion_lies_between_the_classes():
    sick, well = np.linspace(0.6, 0.9, 10).tolist(), np.linspace(0, 0.4, 20).tolist()
    suggestion = suggest_threshold(sick, well, in_use=0.8)
    assert (suggestion.threshold, suggestion.sensitivity.value, suggestion.improves) == (0.5, 1, True)
    assert not suggest_threshold(sick, well, in_use=0.55).improves
    assert suggest_threshold(sick[:4], well, in_use=0.8) is None


def test_cross_validation_finds_no_skill_in_noise():
    rng = np.random.default_rng(0)
    suggestions = [suggest_threshold(*rng.random((2, 10)).tolist(), in_use=0.5) for _ in range(30)]
    assert np.mean([s.sensitivity.value + s.specificity.value for s in suggestions]) < 1.12
