"""What leaves the inbox, and what leaves the disk."""

import os
import shutil
import time
from types import SimpleNamespace

import pytest

from appliance.service.requests import Action, ask
from appliance.service.retention.archive import Archive
from appliance.service.retention.clock import DAY_S
from appliance.service.retention.pruning import Pruner, Retention
from tests.appliance.service.kit import SLICES


def sweep(bench, after_s=0, archive=None):
    archive = archive or Archive(bench.root, bench.inbox, after_s)
    return archive.sweep(bench.scheduler.seen, bench.scheduler.needed, bench.now)


def archive(bench, after_s=0):
    list(sweep(bench, after_s))
    bench.wait(0.5)


def contents(folder):
    return sorted(file.read_bytes() for file in folder.rglob("*") if file.is_file())


def prune_after(bench, days, **rules):
    clock = SimpleNamespace(age_s=lambda moment: time.time() + days * DAY_S - moment)
    pruner, seen = (
        Pruner(bench.db, bench.root, Retention(**{"min_free_gb": 0} | rules), clock),
        bench.scheduler.seen,
    )
    list(pruner.prune_scans()), list(pruner.prune_studies(seen.keys())), list(pruner.prune_leftovers(seen))
    return len(contents(bench.root / "scans")), len(contents(bench.root / "results")), len(bench.entries)


def deliver(bench):
    with bench.db:
        bench.db.execute("UPDATE deliveries SET state = 'sent', reached = 1")


def test_only_finished_scans_leave_the_inbox_and_all_of_them_are_kept(bench):
    judged = sorted(file.read_bytes() for file in bench.judge())
    archive(bench, after_s=300)
    assert contents(bench.inbox) == judged
    (bench.inbox / "notes.txt").write_text("not ours")
    (bench.inbox / "other").mkdir()
    (bench.inbox / "other" / "broken.dcm").touch()
    bench.wait(21)
    bench.send(bench.outbox(seed=2))
    bench.wait(1, working=False)
    others = [content for content in contents(bench.inbox) if content not in judged]
    archive(bench)
    assert (contents(bench.root / "scans"), contents(bench.inbox)) == (judged, others)


def test_file_that_changes_while_it_is_copied_stays(bench):
    files = bench.judge()
    moving = sweep(bench)
    next(moving)
    changed = next(file for file in files if file.exists())
    changed.write_bytes(b"another patient's")
    list(moving)
    assert list(bench.inbox.iterdir()) == [changed]


def test_inbox_that_cannot_be_written_is_left_and_its_studies_are_remembered(bench, monkeypatch):
    bench.judge()
    deliver(bench)
    monkeypatch.setattr(os, "access", lambda *_: False)  # Root may write anywhere.
    list(sweep(bench, archive=(stuck := Archive(bench.root, bench.inbox, 0))))
    assert (stuck.stuck, stuck.is_shut_out(bench.scheduler.seen)) == (SLICES, True)
    assert (len(contents(bench.inbox)), prune_after(bench, 400)) == (SLICES, (0, 1, 1))


@pytest.mark.parametrize("length", [0, 200, 1500])
def test_broken_file_among_the_slices_leaves_with_them_and_becomes_no_series(bench, length):
    files = bench.outbox()
    files[0].with_name("broken.dcm").write_bytes(files[0].read_bytes()[:length])
    bench.send(files[0].parent.iterdir())
    bench.wait(22)
    for _ in sweep(bench):
        bench.wait(0.25)
    bench.wait(22)
    deliver(bench)
    assert (contents(bench.inbox), len(bench.entries)) == ([], 1)
    assert [prune_after(bench, days)[0] for days in (1, 31)] == [SLICES + bool(length), 0]


def test_what_the_ledger_does_not_know_is_pruned_in_its_time_too(bench):
    bench.judge("CLOT")
    archive(bench)
    bench.db.execute("DELETE FROM series")
    leftovers = [bench.root / "received" / "DICOMDIR", bench.root / "drafts" / "half"]
    for file in leftovers:
        file.write_text("DOE^JANE")
    assert (prune_after(bench, 0.5), all(file.exists() for file in leftovers)) == ((SLICES, 1, 0), True)
    assert (prune_after(bench, 31), any(file.exists() for file in leftovers)) == ((0, 1, 0), False)
    assert prune_after(bench, 366) == (0, 0, 0)


def test_late_slices_and_retries_are_joined_by_the_archived_ones(bench):
    files = bench.outbox("CLOT")
    bench.send(files[:5])
    bench.wait(2)
    archive(bench)
    bench.restart()
    bench.send(files[4:])
    bench.wait(4)
    archive(bench)
    ask(bench.root, Action.RETRY, 1)
    bench.wait(4)
    (entry,) = bench.entries
    assert (entry.state, entry.result.slices, entry.revision, contents(bench.inbox)) == (
        "done",
        SLICES,
        3,
        [],
    )


def test_later_pass_over_the_same_slices_hides_no_archived_one(bench):
    bench.judge("CLOT")
    archive(bench)
    bench.send(bench.outbox("CLOT", AcquisitionNumber=2))
    bench.wait(2, working=False)
    assert len(bench.in_hand[0].headers) == 2 * SLICES


def test_series_with_a_broken_archived_file_is_run_once_more_and_no_more(bench):
    *files, last = bench.outbox()
    last = last.rename(bench.root / last.name)
    files[0].with_name("empty.dcm").touch()
    shutil.make_archive(bench.inbox / "study", "zip", bench.root / "outbox")
    bench.wait(22)
    archive(bench)
    bench.send([last])
    bench.wait(70)
    assert [(entry.state, entry.revision) for entry in bench.entries] == [("done", 2)]


@pytest.mark.parametrize("accession", ["CLOT", "BREAKS"])
def test_low_disk_spares_what_needs_someone(bench, accession):
    bench.judge(accession)
    archive(bench)
    deliver(bench)
    assert prune_after(bench, 8, min_free_gb=1e9) == (SLICES, 1, 1)


def test_zip_of_two_series_goes_only_when_both_are_finished(bench):
    bench.outbox("A", 1), bench.outbox("SCOUT", 2)
    shutil.make_archive(bench.inbox / "study", "zip", bench.root / "outbox")
    bench.wait(3)
    archive(bench)
    assert len(contents(bench.inbox)) == 1
    bench.wait(20)
    archive(bench)
    assert (len(contents(bench.inbox)), len(contents(bench.root / "scans"))) == (0, 2)


@pytest.mark.parametrize(
    ("days", "rules", "left"),
    [
        (29, {}, (SLICES, 1, 1)),
        (31, {}, (0, 1, 1)),
        (366, {}, (0, 0, 0)),
        (0.5, {"min_free_gb": 1e9}, (SLICES, 1, 1)),
        (1.5, {"min_free_gb": 1e9}, (0, 1, 1)),
        (8, {"min_free_gb": 1e9}, (0, 0, 0)),
    ],
)
def test_age_and_a_low_disk_prune_only_what_was_delivered(bench, days, rules, left):
    bench.judge()
    archive(bench)
    assert prune_after(bench, days, **rules) == (SLICES, 1, 1)
    deliver(bench)
    assert prune_after(bench, days, **rules) == left
