"""The daemon's rules for one series."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.service.scheduler import MAX_INTERRUPTIONS
from tests.appliance.service.bench import open_bench
from tests.appliance.service.kit import SLICES


def test_whole_series_gets_its_result_after_a_short_quiet(bench):
    bench.send(bench.outbox())
    bench.wait(0.25)
    assert bench.rows == [("receiving", None)]
    bench.wait(1)
    assert bench.rows == [("done", "not_detected")]
    result = bench.entries[0].result
    assert json.loads(Path(result.files["json"]).read_text())["files"] == result.files


def test_series_are_analysed_one_at_a_time_in_order_of_arrival(bench):
    for seed, accession in enumerate("CAB"):
        bench.send(bench.outbox(accession, seed))
        bench.wait(1, working=False)
    assert [state for state, _ in bench.rows] == ["running", "queued", "queued"]
    bench.wait(2)
    assert bench.analysed == list("CAB")


def test_stalled_transfer_waits_twenty_seconds_for_any_verdict_but_suspected(bench):
    bench.send(bench.outbox()[:5])
    bench.wait(19.5)
    assert bench.rows == [("receiving", None)]
    bench.wait(1)
    assert bench.rows == [("done", "not_detected")]
    assert len(bench.analysed) == 1


def test_skipped_waits_since_more_slices_could_make_it_an_angiogram(bench):
    bench.send(bench.outbox("SCOUT"))
    bench.wait(5)
    assert bench.rows == [("receiving", None)]
    bench.wait(16)
    assert bench.rows == [("done", "skipped")]


def test_suspected_goes_out_at_once_and_late_slices_supersede_it(bench):
    files = bench.outbox("CLOT")
    bench.send(files[:5])
    bench.wait(1.25)
    assert bench.rows == [("done", "suspected")]
    bench.send(files[5:])
    bench.wait(2)
    (entry,) = bench.entries
    assert (entry.result.slices, entry.revision, entry.supersedes) == (SLICES, 2, "suspected")


def test_half_written_file_holds_back_not_detected(bench):
    files = bench.outbox()
    bench.send(files)[-1].write_bytes(files[-1].read_bytes()[:-100])
    bench.wait(10)
    assert bench.rows == [("receiving", None)]
    bench.send(files[-1:])
    bench.wait(2)
    assert bench.rows == [("done", "not_detected")]


@pytest.mark.parametrize(("accession", "verdict"), [("CLEAR", None), ("CLOT", "suspected")])
def test_only_suspected_survives_a_change_during_its_analysis(bench, accession, verdict):
    sent = bench.send(bench.outbox(accession))
    bench.wait(1, working=False)
    sent[0].rename(bench.inbox / "final-name")
    bench.wait(0.25)
    assert bench.rows == [("receiving", verdict)]
    bench.wait(2)
    assert (bench.entries[0].state, len(bench.analysed)) == ("done", 2)


def test_slow_sender_causes_no_flood_of_reruns(bench):
    for file in bench.outbox("CLOT"):
        bench.send([file])
        bench.wait(1.5)
    bench.wait(3)
    assert len(bench.analysed) == 3
    assert bench.entries[0].result.slices == SLICES


def test_renaming_or_clearing_judged_files_changes_nothing(bench):
    sent = bench.send(bench.outbox())
    bench.wait(2)
    before = bench.entries
    sent[0].rename(bench.inbox / "final-name")
    for file in sent[1:]:
        file.unlink()
        bench.wait(3)
    assert (bench.entries, len(bench.analysed)) == (before, 1)


def test_restart_neither_repeats_nor_loses_work(bench):
    bench.send(bench.outbox("DONE", 1))
    bench.wait(2)
    bench.send(bench.outbox("INTERRUPTED", 2))
    bench.wait(1, working=False)
    bench.restart()
    bench.wait(3)
    assert bench.analysed == ["DONE", "INTERRUPTED", "INTERRUPTED"]
    assert [(entry.state, entry.revision) for entry in bench.entries] == [("done", 1)] * 2


def test_failing_series_fails_once_and_the_queue_moves_on(bench):
    bench.send(bench.outbox("BREAKS", 1))
    bench.wait(0.25)
    bench.send(bench.outbox("CLEAR", 2))
    bench.wait(2)
    bench.restart()
    bench.wait(2)
    assert bench.rows == [("failed", "not_assessable"), ("done", "not_detected")]
    assert "RuntimeError" in bench.entries[0].as_json()["reason"]
    assert bench.analysed == ["BREAKS", "CLEAR"]


def test_series_that_keeps_killing_the_daemon_is_given_up(bench):
    bench.send(bench.outbox())
    for _ in range(MAX_INTERRUPTIONS + 2):
        bench.wait(1, working=False)
        bench.restart()
    assert (bench.rows, len(bench.analysed)) == ([("failed", "not_assessable")], MAX_INTERRUPTIONS)


def test_share_that_drops_out_fails_what_was_owed_and_recovers_on_its_return(bench):
    bench.send(bench.outbox("DONE", 1))
    bench.wait(2)
    bench.send(bench.outbox("OWED", 2))
    bench.wait(1, working=False)
    away = bench.inbox.rename(bench.root / "away")
    bench.wait(42)
    assert bench.rows == [("done", "not_detected"), ("failed", "not_assessable")]
    assert "left the inbox" in bench.entries[1].failure
    away.rename(bench.inbox)
    bench.wait(3)
    assert bench.rows == [("done", "not_detected")] * 2
    assert bench.analysed == ["DONE", "OWED", "OWED"]


def test_another_senders_empty_file_reopens_nothing(bench):
    bench.send(bench.outbox())
    bench.wait(2)
    (bench.inbox / "next-patient.dcm").touch()
    bench.restart()
    bench.wait(21)
    assert [(entry.state, entry.revision) for entry in bench.entries] == [("done", 1)]


def test_next_transfer_into_the_same_folder_holds_up_no_result(bench):
    bench.send(bench.outbox("CLOT", 1))
    for file in bench.outbox("NEXT", 2):
        (bench.inbox / file.name).touch()
        bench.wait(0.25)
        bench.send([file])
    assert bench.rows[0] == ("done", "suspected")


def test_series_judged_beside_a_broken_file_is_run_again_once_that_is_gone(bench):
    bench.send(bench.outbox())
    (bench.inbox / "next-patient.dcm").touch()
    bench.wait(21)
    (bench.inbox / "next-patient.dcm").unlink()
    bench.wait(2)
    assert [(entry.state, entry.revision) for entry in bench.entries] == [("done", 2)]


def test_empty_file_under_a_temporary_name_leaves_no_row(bench):
    (bench.inbox / "partial.dcm").touch()
    bench.wait(2)
    (bench.inbox / "partial.dcm").unlink()
    bench.send(bench.outbox())
    bench.wait(21)
    assert bench.rows == [("done", "not_detected")]


def test_result_that_cannot_be_written_is_still_owed(bench):
    (bench.root / "results").rmdir()
    (bench.root / "results").touch()
    bench.send(bench.outbox())
    with pytest.raises(NotADirectoryError):
        bench.wait(2)
    (bench.root / "results").unlink()
    bench.restart()
    bench.wait(2)
    assert bench.rows == [("done", "not_detected")]


@given(
    order=st.permutations(range(SLICES)),
    pauses=st.lists(st.sampled_from([0, 0.5, 1.5, 6]), min_size=SLICES, max_size=SLICES),
    restarts=st.sets(st.integers(0, SLICES - 1), max_size=2),
)
def test_no_order_pause_or_restart_gives_a_premature_or_second_not_detected(order, pauses, restarts):
    with open_bench() as bench:
        files = bench.outbox()
        for index, pause in zip(order, pauses, strict=True):
            assert all(verdict is None for _, verdict in bench.rows)
            bench.send([files[index]])
            bench.wait(pause)
            if index in restarts:
                bench.restart()
        bench.wait(21)
        (entry,) = bench.entries
        assert (entry.state, entry.revision, entry.result.slices) == ("done", 1, SLICES)
