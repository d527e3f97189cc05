import os
from pathlib import Path

from tests.appliance.cli.commands import INSTALLED, TINY, finished_rows, lines, run, serving
from tests.appliance.service.kit import write_tiny


def test_daemon_opens_no_socket_logs_no_identifier_and_stops_cleanly(tmp_path, monkeypatch):
    monkeypatch.setenv("TINY_WARNINGS", "The GPU cannot be used.")
    inbox, state = tmp_path / "inbox", tmp_path / "state"
    for seed, accession in enumerate(["CLOT", "BREAKS"]):
        write_tiny(inbox / "DOE_JANE", accession, seed)
    with serving(TINY, inbox, state) as daemon:
        rows = finished_rows(daemon, state, 2)
        descriptors = [fd for fd in Path(f"/proc/{daemon.pid}/fd").iterdir() if int(fd.name) > 2]
        assert not any(os.path.realpath(fd).count("socket:") for fd in descriptors)
        daemon.terminate()
        log = daemon.communicate()[1]
    assert daemon.returncode == 0
    assert {(row["state"], row["verdict"]) for row in rows} == {("done", "suspected"), ("failed", None)}
    assert lines(run(INSTALLED, "status", "--state", state, "--json")) == rows
    for said in ("suspected", "RuntimeError", "WARNING The GPU"):
        assert said in log
    secrets = [row[field] for row in rows for field in ("accession", "study_uid", "series_uid")]
    assert [secret for secret in (*secrets, "DOE", ".dcm", "PHANTOM") if secret in log] == []


def test_killed_daemon_frees_its_state_and_keeps_its_results(tmp_path):
    inbox, state = tmp_path / "inbox", tmp_path / "state"
    write_tiny(inbox, "CLOT", 1)
    with serving(TINY, inbox, state) as daemon:
        (before,) = finished_rows(daemon, state, 1)
    write_tiny(inbox, "CLEAR", 2)
    with serving(TINY, inbox, state) as daemon:
        assert finished_rows(daemon, state, 2)[0] == before
