"""Deliveries, to a real web server and to Orthanc."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from appliance.delivery.outbox import Courier
from appliance.delivery.webhook import Webhook
from appliance.demo.dicom import write_series
from appliance.ledger.database import reading
from tests.appliance.cli.commands import INSTALLED, finished_rows, serving, until_ready
from tests.appliance.peers import Orthanc, dcmtk, pager
from tests.appliance.service.kit import eventually, free_port

NOON = datetime(2027, 1, 1, 12, tzinfo=UTC)


def send_all(bench, url, after_s=0, **settings):
    courier = Courier(Webhook(name="pager", url=url, **settings))
    while courier.send_next(replace(bench.ledger, now=lambda: NOON + timedelta(seconds=after_s))):
        pass


def test_page_names_no_patient_unless_asked_to(bench):
    with pager() as (url, heard):
        for seed, identifiers in enumerate((False, True)):
            bench.judge("CLOT", seed, PatientName="DOE^JANE", PatientID="ID-77")
            send_all(bench, url, identifiers=identifiers)
    secrets = ["CLOT", "DOE", "ID-77", "1.2.826"]
    assert [[secret for secret in secrets if secret in json.dumps(page)] for page in heard] == [[], secrets]


def test_refused_page_waits_holds_up_no_other_and_keeps_its_id(bench):
    bench.judge("CLOT", 1)
    bench.judge("CLOT", 2)
    with pager(302) as (url, heard):
        send_all(bench, url)
        assert [page["series"] for page in heard] == [1, 2]
        send_all(bench, url, after_s=2)
    assert heard[0] == heard[2]


def test_study_goes_in_by_storescu_and_its_results_reach_a_pacs_that_was_down(tmp_path, clotted_phantom):
    files = write_series(clotted_phantom.volume, tmp_path / "scan", seed=0)
    orthanc, port, inbox, state = Orthanc(tmp_path), free_port(), tmp_path / "inbox", tmp_path / "state"

    def deliveries():
        with reading(state) as db:
            return {row["destination"]: row for row in db.execute("SELECT * FROM deliveries")}

    with pager() as (url, heard):
        settings = f"""
            receiver = {{ host = "127.0.0.1", port = {port}, callers = {{ CT1 = "127.0.0.1" }} }}
            pacs = [{{ name = "pacs", host = "127.0.0.1", port = {orthanc.port}, ae_title = "ORTHANC" }}]
            webhook = [{{ name = "pager", url = "{url}" }}]"""
        with serving(INSTALLED, inbox, state, settings) as daemon:
            until_ready(daemon)
            assert dcmtk("storescu", port, *files).returncode == 0
            (row,) = finished_rows(daemon, state, 1)
            assert "cannot be reached" in eventually(lambda: deliveries()["pacs"]["note"])
        with orthanc.running(), serving(INSTALLED, inbox, state, settings):
            assert dcmtk("storescu", orthanc.port, files[0]).returncode == 0
            eventually(lambda: all(row["state"] == "sent" for row in deliveries().values()), patience_s=120)
            (study,) = orthanc.get("studies")
            series = orthanc.get(f"studies/{study}/series")
    counts = {each["MainDicomTags"]["Modality"]: len(each["Instances"]) for each in series}
    # The summary and the calipers have a page each.
    assert counts == {"CT": 1, "OT": 2 + len(row["findings"]), "SEG": 1, "SR": 1}
    assert [page["verdict"] for page in heard] == ["suspected"]
