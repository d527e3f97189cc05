"""Ordinary mishaps, each with its right outcome. The ward checks the eight rules at every step besides."""

import pytest

from appliance.ledger.retention import oldest_studies
from appliance.service.requests import Action
from tests.appliance.service.policy.rules import BrokenRuleError
from tests.appliance.service.policy.sabotage import breaking
from tests.appliance.service.policy.scans import ARTEFACT, CLOT, REFORMAT, SIBLING, STRANGER, STRAY, WHOLE

EVERYWHERE = ("pager", "pacs", "ris")


def alert(ward, identity="first"):
    ward.copy(CLOT, identity)
    ward.analyse()


def assert_all_heard(ward, *messages):
    assert [ward.heard(name) for name in EVERYWHERE] == [list(messages)] * len(EVERYWHERE)


@pytest.mark.parametrize("deleted", [False, True])
def test_slices_under_a_wrong_name_do_not_undo_the_correction_by_ending_last(ward, deleted):
    ward.copy(CLOT, "other ID", WHOLE[1:4])
    ward.analyse(after_s=3)
    alert(ward)
    if deleted:
        ward.empty_inbox("*other ID")
    ward.settle()
    assert_all_heard(ward, ("suspected", "first"))


@pytest.mark.parametrize("pacs_is_down", [False, True])
def test_one_slice_under_another_name_withdraws_no_alert(ward, pacs_is_down):
    alert(ward)
    ward.deliver("pacs", refused=CLOT if pacs_is_down else None)
    ward.copy(CLOT, "renamed", WHOLE[5:6])
    ward.settle()
    assert_all_heard(ward, ("suspected", "first"))


def test_slice_that_spoils_the_series_withdraws_no_alert(ward):
    alert(ward)
    ward.copy(CLOT, slices=[STRAY])
    ward.settle()
    assert_all_heard(ward, ("suspected", "first"))


def test_patients_who_share_a_series_uid_do_not_correct_each_other(ward):
    alert(ward)
    ward.copy(STRANGER)
    ward.settle()
    assert ward.heard("pacs") == [("suspected", "first"), ("not_detected", "first")]
    assert [(entry.replaced_by, entry.result.replaces) for entry in ward.entries] == [(None, None)] * 2


def test_send_that_times_out_during_a_correction_is_not_tried_again(ward):
    alert(ward, "other ID")
    for name in EVERYWHERE:
        assert ward.begin_sending(name)
    alert(ward)
    for name in EVERYWHERE:
        ward.end_sending(name, taken=False)
    ward.settle()
    assert_all_heard(ward, ("suspected", "first"))


@pytest.mark.parametrize("folder", ["listed first", "middle", "sorted last"])
def test_corrected_accession_number_is_taken_whichever_file_is_listed_first(ward, folder):
    ward.copy(CLOT, folder="middle")
    ward.settle()
    ward.copy(CLOT, "other accession", folder=folder)
    ward.settle()
    before, after = ("suspected", "first"), ("suspected", "other accession")
    assert ward.heard("pager") == ward.heard("pacs") == [before, after]
    # The worklist files by accession number, so the old one needs a notice of its own.
    assert sorted(ward.heard("ris")) == [("not_assessable", "first"), before, after]


def test_scan_that_is_overwritten_while_it_waits_fails_where_it_is_seen(ward, caplog):
    ward.copy(SIBLING)
    ward.wait(1)
    ward.copy(ARTEFACT, folder="shared")
    ward.wait(1)
    ward.copy(CLOT, folder="shared")
    ward.settle()
    overwritten = ward.entries[1]
    assert (overwritten.state, overwritten.result.verdict) == ("failed", "not_assessable")
    assert "Series 2 failed" in caplog.text


def test_withdrawal_cites_the_page_that_went_out_and_not_a_later_revision(ward):
    for slices in (WHOLE[:3], WHOLE[3:8], WHOLE[8:]):
        ward.copy(ARTEFACT, slices=slices)
        ward.analyse(after_s=21)
        ward.deliver()
    page, withdrawal = (payload.result for payload in ward.lines["pager"].heard)
    assert (ward.entries[0].revision, withdrawal.verdict) == (3, "not_detected")
    assert withdrawal.replaces.id == page.id


@pytest.mark.parametrize("ending", ["aborted", "open"])
def test_unfinished_transfer_is_not_assessable(ward, ending):
    ward.store(SIBLING, slices=WHOLE[:8], ending=ending)
    ward.settle()
    assert ward.heard("pacs") == [("not_assessable", "first")]
    assert "slices may be missing" in ward.entries[0].result.reason


def test_aborted_transfer_stays_not_assessable_when_it_is_retried_from_the_archive(ward):
    ward.store(SIBLING, slices=WHOLE[:8], ending="aborted")
    ward.settle()
    ward.archive()
    ward.ask(Action.RETRY, SIBLING)
    ward.settle()
    assert (ward.entries[0].revision, ward.heard("pacs")) == (2, [("not_assessable", "first")])


def test_whole_lungs_in_an_open_association_name_that_as_a_limitation(ward):
    ward.store(SIBLING, ending="open")
    ward.settle()
    (limitation,) = ward.lines["pacs"].heard[0].result.limitations
    assert "had not ended the transfer" in limitation


def test_files_that_vanish_leave_a_delivered_failure_that_retention_can_find(ward):
    ward.copy(CLOT)
    ward.empty_inbox()
    ward.settle()
    assert ward.heard("pacs") == [("not_assessable", "first")]
    assert [(entry.state, entry.delivery) for entry in ward.entries] == [("failed", "sent")]
    assert len(list(oldest_studies(ward.db))) == 1


def test_clear_series_does_not_lower_its_study(ward):
    alert(ward)
    ward.copy(SIBLING)
    ward.settle()
    assert_all_heard(ward, ("suspected", "first"))


def test_reformat_that_is_corrected_ahead_of_its_angiogram_withdraws_no_alert(ward):
    for identity in ("first", "renamed"):
        for scan in (REFORMAT, CLOT):
            ward.copy(scan, identity)
            ward.settle()
    assert ward.heard("pager") == [("suspected", "first"), ("suspected", "renamed")]


def test_correction_stops_a_pending_result_while_its_study_awaits_another_series(ward):
    ward.store(REFORMAT)
    ward.analyse()
    ward.store(SIBLING, slices=WHOLE[:3], ending="open")
    ward.store(REFORMAT, "renamed", ending="open")
    ward.deliver()
    assert ward.heard("pacs") == []


def test_study_that_is_refused_holds_up_no_other(ward):
    alert(ward)
    ward.copy(STRANGER)
    ward.settle(refused=CLOT)
    assert ward.heard("pacs") == [("not_detected", "first")]


def test_name_that_is_put_back_takes_its_images_from_every_other(ward):
    for identity, slices in [
        ("first", WHOLE),
        ("renamed", WHOLE),
        ("other study", WHOLE[2:]),
        ("first", WHOLE),
    ]:
        ward.copy(CLOT, identity, slices)
        ward.settle()
    assert [entry.replaced_by for entry in ward.entries] == [None, 1, 1]


def test_correction_is_put_back_though_its_alert_rests_on_more_images_than_it_was_sent(ward):
    ward.store(CLOT, "first", WHOLE[2:], "released")
    ward.analyse()
    ward.store(CLOT, "other study", WHOLE[2:], "open")
    ward.wait(1)
    for slices in (WHOLE[:8], WHOLE):
        ward.store(CLOT, "first", slices, "released")
        ward.analyse()
    assert [entry.replaced_by for entry in ward.entries] == [None, 1]


def test_correction_of_one_image_does_not_take_the_whole_series_that_follows(ward):
    for identity in ("first", "other ID"):
        ward.copy(CLOT, identity, (STRAY,), "shared")
        ward.wait(1)
    alert(ward)
    ward.settle()
    assert [identity for verdict, identity in ward.heard("pager") if verdict == "suspected"] == ["first"]


def test_abort_after_the_verdict_is_remembered_once_the_files_are_archived(ward):
    ward.store(SIBLING, "first", WHOLE, "open")
    ward.settle()
    ward.cut_power()
    ward.archive()
    assert ward.db.execute("SELECT transfer FROM series").fetchone()[0] == "broken"
    ward.ask(Action.RETRY, SIBLING)
    ward.settle()


def test_refuted_alert_is_withdrawn_though_two_series_were_corrected_in_opposite_ways(ward):
    ward.copy(ARTEFACT, "first", WHOLE[:1])
    ward.settle()
    for scan, identity in ((STRANGER, "renamed"), (ARTEFACT, "renamed"), (STRANGER, "first")):
        ward.copy(scan, identity)
        ward.wait(1)
    ward.settle()
    alert, notice = ward.lines["pager"].heard
    assert (alert.result.verdict, notice.purpose) == ("suspected", "notice")
    assert notice.result.replaces.id == alert.result.id


@pytest.mark.parametrize(
    ("rule", "mishap", "arguments"),
    [
        (1, test_files_that_vanish_leave_a_delivered_failure_that_retention_can_find, ()),
        (2, test_clear_series_does_not_lower_its_study, ()),
        (3, test_slice_that_spoils_the_series_withdraws_no_alert, ()),
        (4, test_patients_who_share_a_series_uid_do_not_correct_each_other, ()),
        (5, test_send_that_times_out_during_a_correction_is_not_tried_again, ()),
        (6, test_withdrawal_cites_the_page_that_went_out_and_not_a_later_revision, ()),
        (7, test_study_that_is_refused_holds_up_no_other, ()),
        (8, test_unfinished_transfer_is_not_assessable, ("aborted",)),
    ],
    ids=range(1, 9),
)
def test_code_that_breaks_a_rule_is_caught(ward, rule, mishap, arguments):
    with breaking(rule), pytest.raises(BrokenRuleError, match=f"Rule {rule}"):
        mishap(ward, *arguments)
