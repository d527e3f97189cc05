"""What a pager is told, of studies and of the appliance's own faults."""

from datetime import UTC, datetime

from appliance.delivery.fault_pager import FaultPager
from appliance.delivery.outbox import Courier
from appliance.delivery.webhook import Webhook
from appliance.domain.faults import Fault
from tests.appliance.cli.commands import TINY, serving
from tests.appliance.peers import pager
from tests.appliance.service.kit import eventually, write_tiny

DISK = Fault("disk", "The disk is low.", "Make room.")


def pages(bench, **settings):
    with pager() as (url, heard):
        courier = Courier(Webhook(name="pager", url=url, **settings))
        while courier.send_next(bench.ledger):
            pass
    return heard


def test_page_says_what_was_found_where_and_when_and_an_old_study_waits_and_leads_with_its_date(bench):
    today = datetime.now(UTC).astimezone()
    bench.judge("CLOT", 1, StudyDate="20190304", StudyTime="0905")
    bench.judge("CLOT", 2, StudyDate=f"{today:%Y%m%d}", StudyTime=f"{today:%H%M}", StationName="ED-CT")
    live, old = (page["text"] for page in pages(bench))
    assert old.startswith("Scanned 2019-03-04 09:05, over a day ago.")
    for words in (bench.entries[1].result.summary, "ED-CT", f"scanned {today:%Y-%m-%d %H:%M}", "#2."):
        assert words in live


def test_page_with_identifiers_names_the_patient_in_its_text(bench):
    bench.judge("CLOT", PatientName="DOE^JANE", PatientID="ID-77")
    assert "Accession CLOT, patient DOE JANE, ID ID-77." in pages(bench, identifiers=True)[0]["text"]


def test_fault_is_paged_once_and_its_end_even_after_a_restart(bench):
    with pager(503) as (url, heard):
        webhook = Webhook(name="pager", url=url, faults=True)
        first = FaultPager(webhook, bench.db)
        assert [first.send_next([DISK], now) for now in (0, 0.5, 1, 2)] == [False, False, True, False]
        restarted = FaultPager(webhook, bench.db)
        assert [restarted.send_next(faults, 3) for faults in ([DISK], [], [])] == [False, True, False]
    assert [page["event"] for page in heard] == ["fault", "fault", "fault_ended"]
    assert ("The disk is low. Make room." in heard[1]["text"], heard[2]["fault"]) == (True, "disk")


def test_daemon_escalates_to_a_second_pager_and_pages_a_fault_and_its_end(tmp_path):
    inbox, away = tmp_path / "inbox", tmp_path / "away"
    write_tiny(inbox, "CLOT")
    with pager() as (url, heard):
        settings = f"""
            [[webhook]]
            name = "on call"
            url = "{url}"
            verdicts = []
            remind_after_s = 1
            reminders = 1
            faults = true"""

        def has_heard(event, about):
            return any(page["event"] == event and about in page["text"] for page in heard)

        with serving(TINY, inbox, tmp_path / "state", settings):
            eventually(lambda: has_heard("reminder", "Still not acknowledged"))
            inbox.rename(away)
            eventually(lambda: has_heard("fault", "inbox"))
            away.rename(inbox)
            eventually(lambda: has_heard("fault_ended", "inbox"))
    assert [page["event"] for page in heard if "verdict" in page] == ["reminder"]
