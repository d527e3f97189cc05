import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from appliance.delivery.receipt import Answer, Receipt

NAMES = ["key image 1", "key image 2", "SEG", "SR"]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.lists(st.sampled_from(Answer), max_size=len(NAMES)), min_size=1, max_size=12))
def test_delivered_means_that_each_object_was_stored_or_refused_and_none_is_sent_twice(attempts):
    receipt, history = Receipt(), {name: [] for name in NAMES}
    for given_answers in attempts:
        answers = dict(zip(receipt.missing(NAMES), given_answers, strict=False))
        for name, answer in answers.items():
            assert Answer.STORED not in history[name]
            history[name].append(answer)
        receipt = msgspec.json.decode(msgspec.json.encode(receipt.after(NAMES, answers, None)), type=Receipt)
        if not receipt.error:
            assert receipt.stored
            assert {Answer.STORED, Answer.NONE} & set(history[NAMES[0]])
            for name in set(NAMES) - receipt.stored:
                assert history[name][-1] in (Answer.REFUSED, Answer.UNSUPPORTED)
                assert name in receipt.note


def test_destination_that_is_sick_for_a_long_time_loses_nothing():
    receipt = Receipt()
    for _ in range(100):
        receipt = receipt.after(NAMES, dict.fromkeys(NAMES, Answer.REFUSED), "refused")
    assert (receipt.missing(NAMES), receipt.may_have_arrived) == (NAMES, False)
