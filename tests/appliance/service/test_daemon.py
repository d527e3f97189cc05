"""`clotwatch serve` as a process, with its worker, its clock and its events."""

import os
import random
import signal
import socket
import stat
import time
from contextlib import suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

from appliance.errors import InputError
from appliance.ledger.database import reading
from appliance.ledger.entries import read_entries
from appliance.service.config import Config
from appliance.service.daemon import Daemon
from appliance.service.monitoring.health import read_health
from tests.appliance.cli.commands import INSTALLED, TINY, finished_rows, run, serving, until_ready
from tests.appliance.service.kit import SLICES, eventually, free_port, write_tiny


@pytest.fixture
def folders(tmp_path):
    (tmp_path / "inbox").mkdir()
    return tmp_path / "inbox", tmp_path / "state"


def family(pid):
    children = [
        int(child)
        for task in Path(f"/proc/{pid}/task").iterdir()
        for child in (task / "children").read_text().split()
    ]
    return [pid, *children]


def internet_sockets(pid):
    tables = "".join(path.read_text() for path in Path("/proc/net").glob("[tu][cd]p*"))
    links = (os.path.realpath(fd) for each in family(pid) for fd in Path(f"/proc/{each}/fd").iterdir())
    return [link for link in links if "socket:[" in link and f" {link.partition('[')[2][:-1]} " in tables]


def test_daemon_opens_no_port_logs_no_identifier_and_stops_cleanly(folders, monkeypatch):
    monkeypatch.setenv("TINY_WARNINGS", "The GPU cannot be used.")
    inbox, state = folders
    for seed, accession in enumerate(["CLOT", "BREAKS"]):
        write_tiny(inbox / "DOE_JANE", accession, seed)
    with serving(TINY, inbox, state) as daemon:
        rows = finished_rows(daemon, state, 2)
        assert internet_sockets(daemon.pid) == []
        assert "Another daemon" in run(TINY, "serve", "--inbox", inbox, "--state", state).stderr
        daemon.terminate()
        log = daemon.communicate()[1]
    assert daemon.returncode == 0
    outcomes = {(row["state"], row["verdict"], row["daemon"]) for row in rows}
    assert outcomes == {("done", "suspected", "running"), ("failed", "not_assessable", "running")}
    assert all(Path(row["files"].get("sr", "absent")).exists() for row in rows), log
    assert "not running" in run(INSTALLED, "status", "--state", state).stderr
    for said in ("suspected", "RuntimeError", "WARNING The GPU"):
        assert said in log
    secrets = [row[field] for row in rows for field in ("accession", "study_uid", "series_uid")]
    assert [secret for secret in (*secrets, "DOE", ".dcm", "PHANTOM") if secret in log] == []
    assert [path for path in state.rglob("*") if path.stat().st_mode & stat.S_IRWXO] == []


def test_series_that_crash_or_hang_the_worker_fail_and_hold_up_no_other(folders):
    inbox, state = folders
    for seed, accession in enumerate(["CRASHES", "HANGS", "CLOT"]):
        write_tiny(inbox, accession, seed)
    with serving(TINY, inbox, state, "[timing]\nanalysis_s = 3") as daemon:
        crashed, hung, found = sorted(finished_rows(daemon, state, 3), key=lambda row: row["series"])
    assert (crashed["state"], hung["state"], found["verdict"]) == ("failed", "failed", "suspected")
    assert "code -9, in 3 attempts" in crashed["reason"]
    assert "took over 3 s" in hung["reason"]
    assert found["finished_at"] < min(crashed["finished_at"], hung["finished_at"])


@pytest.mark.parametrize(("number", "exit_code"), [(signal.SIGTERM, 0), (signal.SIGINT, -signal.SIGINT)])
def test_only_a_repeated_ctrl_c_cuts_short_the_series_in_hand(folders, number, exit_code):
    inbox, state = folders
    write_tiny(inbox, "HANGS")
    with serving(TINY, inbox, state, "[timing]\nanalysis_s = 3") as daemon:
        eventually(lambda: [entry.state for entry in read_entries(state)] == ["running"])
        for _ in range(3):
            daemon.send_signal(number)
            time.sleep(0.2)
        assert daemon.wait(60) == exit_code


def test_kills_at_random_moments_lose_nothing_and_double_nothing(folders):
    (inbox, state), rng = folders, random.Random(0)
    settings = "[timing]\nquiet_s = 0.05\n[retention]\nmove_after_s = 0.1"
    for first in range(0, 15, 5):
        with serving(TINY, inbox, state, settings) as daemon:
            until_ready(daemon)
            for seed in range(first, first + 5):
                write_tiny(inbox / str(seed), "CLEAR", seed)
            time.sleep(rng.uniform(0, 0.9))
            processes = family(daemon.pid)
        eventually(lambda processes=processes: not any(map(is_alive, processes)))
    with serving(TINY, inbox, state, settings) as daemon:
        rows = finished_rows(daemon, state, 15)
        eventually(lambda: not list(inbox.rglob("*.dcm")))
    assert {(row["verdict"], row["slices"], row["revision"]) for row in rows} == {("not_detected", SLICES, 1)}
    assert all(Path(row["files"]["sr"]).exists() for row in rows)
    assert len(list((state / "scans").rglob("*.dcm"))) == 15 * SLICES


def is_alive(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


def test_systemd_and_prometheus_hear_how_it_is(folders, tmp_path, monkeypatch):
    (inbox, state), port = folders, free_port()
    monkeypatch.setenv("NOTIFY_SOCKET", str(tmp_path / "notify"))
    write_tiny(inbox, "CLOT")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(tmp_path / "notify"))
        systemd.settimeout(60)
        with serving(TINY, inbox, state, f"[metrics]\nport = {port}") as daemon:
            messages = iter(lambda: systemd.recv(99), None)
            assert b"READY=1" in messages
            assert b"WATCHDOG=1" in messages
            finished_rows(daemon, state, 1)
            assert len(internet_sockets(daemon.pid)) == 1
            inbox.rename(tmp_path / "away")
            eventually(lambda: "inbox" in (read_health(state).trouble or ""))
            metrics = build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics").read().decode()
    for line in (
        'studies{verdict="suspected"} 1.0',
        'series{state="queued"} 0.0',
        "inbox_reachable 0.0",
        "up 0.0",
    ):
        assert f"clotwatch_{line}\n" in metrics
    with reading(state) as db:
        assert not any(
            value in metrics for value in db.execute("SELECT accession, study_uid FROM series").fetchone()
        )


@pytest.mark.parametrize(
    ("inbox", "state", "sentence"),
    [("file", "s", "cannot be watched"), ("in", "file", "written")],
)
def test_unusable_folders_are_refused(tmp_path, inbox, state, sentence):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=sentence):
        Daemon(Config(inbox=tmp_path / inbox, state=tmp_path / state), None).run()
