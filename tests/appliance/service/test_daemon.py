"""The daemon with its real threads, clock and events."""

import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from appliance.errors import InputError
from appliance.intake.timing import Timing
from appliance.service.config import Config
from appliance.service.daemon import Daemon
from appliance.service.status import read_entries
from tests.appliance.service.kit import TinyAnalyser, analyse, eventually, write_tiny


@pytest.fixture
def config(tmp_path):
    (tmp_path / "state").mkdir()
    # Rescans are too rare to help, so only events and deadlines drive these tests.
    timing = Timing(quiet_s=0.05, rescan_s=3600)
    return Config(inbox=tmp_path / "inbox", state=tmp_path / "state", timing=timing)


@contextmanager
def running(config, open_analyser=None):
    daemon = Daemon(config, open_analyser or TinyAnalyser().open)
    with ThreadPoolExecutor(1) as thread:
        outcome = thread.submit(daemon.run)
        try:
            yield daemon
        finally:
            daemon.stop()
            outcome.result()


def wait_for(config, *states):
    eventually(lambda: tuple(entry.state for entry in read_entries(config.state)) == states)


def test_one_thread_opens_the_model_once_and_uses_it_for_old_and_new_files(config):
    calls = []

    def note(name):
        calls.append((name, threading.get_ident()))

    @contextmanager
    def open_analyser():
        note("open")
        yield TinyAnalyser(lambda series: note(series.accession) or analyse(series))
        note("close")

    write_tiny(config.inbox, "BEFORE", 1)
    with running(config, open_analyser):
        wait_for(config, "done")
        write_tiny(config.state.parent / "outbox", "AFTER", 2)[0].parent.rename(config.inbox / "new")
        wait_for(config, "done", "done")
    names, threads = zip(*calls, strict=True)
    assert names == ("open", "BEFORE", "AFTER", "close")
    assert len(set(threads)) == 1


def test_stop_finishes_the_series_in_hand_and_starts_no_other(config):
    release = threading.Event()
    for seed in (1, 2):
        write_tiny(config.inbox, seed=seed)
    with running(config, TinyAnalyser(lambda series: release.wait() and analyse(series)).open) as daemon:
        try:
            wait_for(config, "running", "queued")
        finally:
            daemon.stop()
            release.set()
    assert [entry.state for entry in read_entries(config.state)] == ["done", "queued"]


def test_inbox_is_untouched_and_state_is_closed_to_others(config):
    def snapshot():
        return {path: path.stat().st_ctime_ns for path in (config.inbox, *config.inbox.rglob("*"))}

    write_tiny(config.inbox)
    before = snapshot()
    with running(config):
        wait_for(config, "done")
    assert snapshot() == before
    assert [path for path in config.state.rglob("*") if path.stat().st_mode & stat.S_IRWXO] == []


def test_second_daemon_is_refused(config):
    write_tiny(config.inbox)
    with running(config):
        wait_for(config, "done")
        with pytest.raises(InputError, match="Another daemon"):
            Daemon(config, TinyAnalyser().open).run()


@pytest.mark.parametrize(
    ("inbox", "state", "sentence"),
    [("in", "in/state", "lies in the inbox"), ("file", "s", "cannot be watched"), ("in", "file", "written")],
)
def test_unusable_folders_are_refused(tmp_path, inbox, state, sentence):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=sentence):
        Daemon(Config(inbox=tmp_path / inbox, state=tmp_path / state), TinyAnalyser().open).run()
