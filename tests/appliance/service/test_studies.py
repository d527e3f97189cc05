"""One verdict for each study, and what is announced of it."""

import pytest
from pydicom import dcmread
from pydicom.uid import RLELossless

from appliance.domain.result import NO_FILES
from appliance.domain.states import Transfer
from appliance.service.pipeline_jobs import PipelineJobs
from appliance.service.requests import Action, ask
from appliance.service.worker import WorkerLostError
from tests.appliance.imaging.scans import ANONYMISED, edit
from tests.appliance.service.kit import SLICES, TinyAnalyser

STUDY = {"StudyInstanceUID": "1.2.826.123456789", "PatientID": "7"}


def verdicts(results):
    return [result.verdict for result in results]


def test_of_those_waiting_the_best_goes_first(bench):
    bench.send(bench.outbox("THICK", 1, SliceThickness=5, **STUDY))
    bench.send(bench.outbox("OTHER", 4))
    bench.send(bench.outbox("LUNG", 2, ConvolutionKernel="B70f", **STUDY))
    bench.send(bench.outbox("THIN", 3, ConvolutionKernel="B30f", **STUDY))
    bench.wait(3)
    assert bench.analysed == ["THIN", "LUNG", "THICK", "OTHER"]


def test_study_alerts_once_and_a_poorer_series_never_downgrades_it(bench):
    for seed, accession in enumerate(["CLOT", "CLOT", "CLEAR", "POOR"]):
        bench.judge(accession, seed, **STUDY)
    assert [entry.study_verdict for entry in bench.entries] == ["suspected"] * 4
    assert verdicts(bench.addressed_to("pager")) == verdicts(bench.addressed_to("pacs")) == ["suspected"]


def test_straggler_does_not_downgrade_not_detected(bench):
    for file in bench.judge():
        file.unlink()
    bench.wait(1)
    bench.send(bench.outbox("POOR")[:1])
    bench.wait(25)
    assert verdicts(bench.addressed_to("pacs")) == ["not_detected"]


def test_report_outlives_a_lost_worker(bench):
    bench.report_faults = [WorkerLostError("died")] * 2
    bench.judge("CLOT")
    assert (bench.report_faults, "key_images" in bench.entries[0].result.files) == ([], True)


@pytest.mark.parametrize(("deaths", "delivery"), [(3, "pending"), (4, "held")])
def test_images_that_always_end_the_worker_give_way_to_the_summary_page(bench, deaths, delivery):
    bench.report_faults, bench.evidence = [WorkerLostError("died")] * deaths, b"outlines"
    bench.judge("CLOT")
    assert [evidence for _, _, evidence, _ in bench.reported] == [None] * (delivery == "pending")
    assert NO_FILES in bench.entries[0].result.warnings
    states = bench.db.execute("SELECT state FROM deliveries WHERE destination = 'pacs'").fetchall()
    assert list(map(tuple, states)) == [(delivery,)]


def test_anonymised_patients_are_separate_studies_and_are_held_back_from_the_pacs(bench, caplog):
    for seed, accession in enumerate(["CLOT", "CLEAR"]):
        bench.judge(accession, seed, **ANONYMISED)
    assert [(e.study_verdict, e.result.replaces) for e in bench.entries] == [
        ("suspected", None),
        ("not_detected", None),
    ]
    states = bench.db.execute("SELECT destination, state FROM deliveries ORDER BY id").fetchall()
    assert list(map(tuple, states)) == [("pager", "pending"), ("pacs", "held"), ("pacs", "held")]
    assert [entry.delivery for entry in bench.entries] == ["pending", "held"]
    assert "Series 2 is held back from pacs" in caplog.text


def test_failure_goes_to_the_pacs_and_a_skipped_series_nowhere(bench):
    bench.judge("BREAKS", 1)
    bench.judge("SCOUT", 2)
    bench.wait(20)
    assert verdicts(bench.addressed_to("pacs")) == ["not_assessable"]


def test_acknowledgement_holds_only_for_the_verdict_that_was_seen(bench):
    bench.judge("CLEAR", 1, **STUDY)
    ask(bench.root, Action.ACKNOWLEDGE, 1)
    bench.wait(0.25)
    assert bench.entries[0].acknowledged_by
    bench.judge("CLOT", 2, **STUDY)
    ask(bench.root, Action.ACKNOWLEDGE, 1)
    bench.wait(0.25)
    assert bench.entries[0].acknowledged_by is None


def test_resend_goes_to_the_pacs_alone_and_retry_alerts_nobody(bench):
    bench.judge("CLOT")
    with bench.db:
        bench.db.execute("UPDATE deliveries SET state = 'sent', reached = 1")
    ask(bench.root, Action.RESEND, 1)
    ask(bench.root, Action.RETRY, 1)
    bench.wait(2)
    assert (len(bench.analysed), len(bench.addressed_to("pager"))) == (2, 1)
    assert bench.addressed_to("pacs") == bench.addressed_to("pager") * 2


def test_retry_without_files_keeps_the_result(bench):
    for file in bench.judge():
        file.unlink()
    bench.wait(1)
    ask(bench.root, Action.RETRY, 1)
    bench.wait(25)
    assert bench.rows == [("done", "not_detected")]


@pytest.mark.parametrize(("ending", "state"), [(Transfer.RELEASED, "done"), (Transfer.UNKNOWN, "receiving")])
def test_sender_that_finishes_cleanly_spares_a_clipped_scan_the_wait(bench, ending, state):
    bench.ending = ending
    bench.send(bench.outbox()[:5])
    bench.wait(2)
    assert bench.entries[0].state == state


def test_compressed_slices_are_decoded_once_each_as_they_land(bench):
    for file in edit(bench.outbox(), lambda image, _: image.compress(RLELossless)):
        bench.send([file])
        bench.wait(0.25)
    assert (len(bench.preloaded), bench.analysed) == (SLICES, [])


def test_failure_whose_files_are_gone_is_still_filed_under_its_patient(bench, tmp_path):
    sent = bench.send(bench.outbox(PatientName="DOE^JANE"))
    bench.wait(0.25)
    for file in sent:
        file.unlink()
    bench.wait(21)
    series, result, *_ = bench.reported[0]
    files = PipelineJobs(TinyAnalyser(), nifti=False).report(series, result, None, tmp_path)
    for filed in map(dcmread, (*files["key_images"], files["sr"])):
        assert (filed.PatientName, filed.StudyInstanceUID) == ("DOE^JANE", result.study_uid)
