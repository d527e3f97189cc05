"""One verdict for each study, and what is announced of it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom.uid import RLELossless

from appliance.service.requests import Action, ask
from appliance.service.worker import WorkerLostError
from tests.appliance.imaging.scans import ANONYMISED, edit
from tests.appliance.service.bench import open_bench
from tests.appliance.service.kit import SLICES

STUDY = {"StudyInstanceUID": "1.2.826.123456789", "PatientID": "7"}
RANKED = {"POOR": "not_assessable", "CLEAR": "not_detected", "CLOT": "suspected"}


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
    assert verdicts(bench.owed_to("pager")) == verdicts(bench.owed_to("pacs")) == ["suspected"]


def test_withdrawn_verdict_gives_way_to_the_next_best_series_as_a_correction(bench):
    bench.judge("CLEAR", 1, **STUDY)
    bench.send(bench.outbox("CLOT", 2, **STUDY)[:5])
    bench.wait(2)
    bench.judge("POOR", 2, **STUDY)
    alert, withdrawal = bench.owed_to("pager")
    assert (withdrawal.verdict, withdrawal.replaces.id) == ("not_detected", alert.id)
    assert verdicts(bench.owed_to("pacs")) == ["not_detected", "suspected", "not_detected"]


@given(st.lists(st.tuples(st.integers(0, 2), st.sampled_from(list(RANKED))), min_size=1, max_size=5))
def test_what_was_last_sent_is_the_best_verdict_and_names_what_it_replaces(events):
    with open_bench() as bench:
        for seed, accession in events:
            bench.send(bench.outbox(accession, seed, **STUDY))
            bench.now += 1
            for _ in range(3):
                bench.wait(0.25)
                bench.now += 20
        sent = bench.owed_to("pacs")
    standing = {}
    for seed, accession in events:
        standing[seed] = "CLOT" if (standing.get(seed), accession) == ("CLOT", "POOR") else accession
    assert sent[-1].verdict == RANKED[max(standing.values(), key=list(RANKED).index)]
    assert [result.replaces and result.replaces.id for result in sent] == [None, *(r.id for r in sent[:-1])]
    assert all(result.verdict != result.replaces.verdict for result in sent[1:])


def test_corrected_patient_gets_the_result_again_and_both_are_flagged(bench):
    bench.judge("CLOT")
    bench.judge("CLOT", PatientName="RIGHT^NAME")
    first, second = bench.owed_to("pager")
    assert (second.replaces.id, second.replaces.other_patient) == (first.id, True)
    assert [entry.replaced_by for entry in bench.entries] == [2, None]


def test_correction_holds_what_was_not_yet_sent_withdraws_nothing_early_and_can_be_undone(bench):
    for seed, accession in enumerate(["CLOT", "CLEAR"]):
        bench.judge(accession, seed, **STUDY)
    for seed, accession in ((1, "CLEAR"), (0, "CLOT")):
        bench.judge(accession, seed, **STUDY | {"PatientID": "8"})
    assert verdicts(bench.owed_to("pager")) == ["suspected"] * 2
    assert (
        bench.db.execute("SELECT DISTINCT state FROM deliveries WHERE result_id = 1").fetchall()[0][0]
        == "held"
    )
    bench.judge("CLOT", 0, **STUDY)
    assert [result.replaces and result.replaces.other_patient for result in bench.owed_to("pager")] == [
        None,
        True,
        True,
    ]
    assert [entry.replaced_by for entry in bench.entries] == [None, 3, None, 1]


def test_straggler_does_not_downgrade_not_detected(bench):
    for file in bench.judge():
        file.unlink()
    bench.wait(1)
    bench.send(bench.outbox("POOR")[:1])
    bench.wait(25)
    assert verdicts(bench.owed_to("pacs")) == ["not_detected"]


def test_report_outlives_a_lost_worker(bench):
    bench.report_faults = [WorkerLostError("died")] * 2
    bench.judge("CLOT")
    assert (bench.report_faults, "key_images" in bench.entries[0].result.files) == ([], True)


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
    assert verdicts(bench.owed_to("pacs")) == ["not_assessable"]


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
        bench.db.execute("UPDATE deliveries SET state = 'sent'")
    ask(bench.root, Action.RESEND, 1)
    ask(bench.root, Action.RETRY, 1)
    bench.wait(2)
    assert (len(bench.analysed), len(bench.owed_to("pager"))) == (2, 1)
    assert bench.owed_to("pacs") == bench.owed_to("pager") * 2


def test_retry_without_files_keeps_the_result(bench):
    for file in bench.judge():
        file.unlink()
    bench.wait(1)
    ask(bench.root, Action.RETRY, 1)
    bench.wait(25)
    assert bench.rows == [("done", "not_detected")]


@pytest.mark.parametrize(("finished", "state"), [(True, "done"), (False, "receiving")])
def test_sender_that_finishes_cleanly_spares_a_clipped_scan_the_wait(bench, finished, state):
    bench.finished = finished
    bench.send(bench.outbox()[:5])
    bench.wait(2)
    assert bench.entries[0].state == state


def test_compressed_slices_are_decoded_once_each_as_they_land(bench):
    for file in edit(bench.outbox(), lambda image, _: image.compress(RLELossless)):
        bench.send([file])
        bench.wait(0.25)
    assert (len(bench.preloaded), bench.analysed) == (SLICES, [])
