import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.errors import InputError
from export.evaluation.pooling import Detection, FrocPoint, Proportion
from export.training.folds import CaseFacts, deal, fold_plans
from export.training.plan import Plan, write_plan
from export.training.validation import HIGHEST, LOWEST, choose_operating_point

FACTS = st.tuples(st.booleans(), st.booleans(), st.sampled_from([1, 2.5]))


def cases_of(facts):
    return [CaseFacts(f"case-{index}", "", *each) for index, each in enumerate(facts)]


@given(st.lists(FACTS, max_size=30), st.integers(2, 5))
def test_each_patient_is_left_out_once_and_the_emboli_are_shared_evenly(facts, folds):
    cases = cases_of(facts)
    patients = {case.name: case for case in cases if case.is_patient}
    hands = deal(cases, folds, ())
    assert sorted(name for hand in hands for name in hand) == (sorted(patients) if len(patients) > 1 else [])
    positives = [sum(patients[name].has_clot for name in hand) for hand in hands] or [0]
    assert max(positives) - min(positives) <= 1


def test_only_the_named_are_dealt_and_a_wrong_name_is_refused():
    cases = cases_of([(True, False, 1)] * 4 + [(False, False, 0)])
    assert deal(cases, 2, ["case-1", "case-3"]) == (("case-1",), ("case-3",))
    with pytest.raises(InputError, match="case-4"):
        deal(cases, 2, ["case-4"])


def test_a_fold_is_never_scored_on_a_patient_that_its_starting_point_saw(tmp_path):
    cases, earlier = cases_of([(True, False, 1)] * 4), tmp_path / "earlier"
    settings = {"method": "default", "width": 8, "seed": 0}
    write_plan(Plan(cases=("case-0", "case-1", "case-2"), start_from=None, **settings), earlier)
    write_plan(Plan(cases=("case-1",), start_from=None, **settings), earlier / "fold-1")
    names = tuple(case.name for case in cases)
    plan = Plan(cases=names, start_from=str(earlier), folds=deal(cases, 2, ()), **settings)
    first, second = fold_plans(tmp_path, plan, cases).values()
    assert (first.start_from, first.left_out) == (str(earlier / "fold-1"), ("case-0", "case-2"))
    assert (second.start_from, second.left_out) == (str(earlier), ("case-3",))


def detection_with(false_scores, scans):
    froc = (FrocPoint(threshold=s, found=0, false_positives=n) for n, s in enumerate(false_scores, 1))
    return Detection(sensitivity=Proportion(0, 0), false_positives=0, searched_scans=scans, froc=tuple(froc))


@pytest.mark.parametrize(
    ("false_scores", "least", "most"),
    [
        ([0.99, 0.9, 0.8, 0.3], 0.84, 0.87),
        ([0.99, 0.2], LOWEST, LOWEST),
        ([1, 0.999, 0.998], HIGHEST, HIGHEST),
    ],
)
def test_the_operating_point_allows_one_false_positive_in_five_scans(false_scores, least, most):
    assert least <= choose_operating_point(detection_with(false_scores, scans=10)) <= most
