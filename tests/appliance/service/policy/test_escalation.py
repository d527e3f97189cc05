"""Alerts that nobody acknowledges."""

from appliance.service.requests import Action
from tests.appliance.service.policy.lines import REMIND_AFTER_S
from tests.appliance.service.policy.scans import CLOT, STRANGER


def pages_after(ward, seconds):
    """The purposes of all that each pager has been sent."""
    ward.analyse(after_s=seconds)
    ward.deliver()
    return [[payload.purpose for payload in ward.lines[name].heard] for name in ("pager", "on call")]


def test_alert_is_paged_again_and_to_a_second_pager_but_only_so_often(ward):
    ward.copy(CLOT)
    ward.copy(STRANGER)
    assert pages_after(ward, 1) == pages_after(ward, REMIND_AFTER_S - 1) == [["result"], []]
    assert pages_after(ward, 1) == [["result", "reminder"], ["reminder"]]
    ward.cut_power()
    assert pages_after(ward, 1) == [["result", "reminder"], ["reminder"]]
    twice = [["result", "reminder", "reminder"], ["reminder", "reminder"]]
    assert pages_after(ward, REMIND_AFTER_S) == pages_after(ward, REMIND_AFTER_S) == twice


def test_acknowledgement_ends_the_reminders_and_calls_off_one_that_is_pending(ward):
    ward.copy(CLOT)
    pages_after(ward, 1)
    ward.wait(REMIND_AFTER_S)
    ward.deliver(refused=CLOT)
    ward.ask(Action.ACKNOWLEDGE, CLOT)
    assert pages_after(ward, REMIND_AFTER_S) == [["result"], []]


def test_second_pager_hears_of_a_correction_to_what_it_was_sent(ward):
    ward.copy(CLOT, "other ID")
    pages_after(ward, 1)
    pages_after(ward, REMIND_AFTER_S)
    ward.copy(CLOT)
    pages_after(ward, 1)
    assert ward.heard("on call") == [("suspected", "other ID"), ("suspected", "first")]
