"""A running daemon says what is wrong with its disk, its ledger and its peers, and recovers by itself."""

import errno
import shutil
import subprocess

import pytest
from pydicom import dcmread

from appliance.ledger.entries import read_entries
from appliance.service.monitoring.health import read_health
from tests.appliance.cli.commands import TINY, command, serving, until_ready
from tests.appliance.delivery.servers import say_nothing, tcp_server
from tests.appliance.intake.senders import associate
from tests.appliance.peers import pager
from tests.appliance.service.kit import eventually, free_port, write_tiny


@pytest.fixture
def small_disk(tmp_path):
    """A file system of 64 MB."""
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", disk], capture_output=True
    ).returncode:
        pytest.skip("needs the right to mount a tmpfs")
    yield disk
    subprocess.check_call(["umount", "--lazy", disk])


def faults(state):
    return {fault.key for fault in read_health(state).faults}


def finished(state):
    return [entry.result.verdict for entry in read_entries(state) if entry.state == "done"]


def store(port, files, ballast_bytes=0):
    """The statuses that the images were answered with."""
    association, images = associate(port), list(map(dcmread, files))
    for image in images:
        image.DataSetTrailingPadding = bytes(ballast_bytes)
    statuses = {association.send_c_store(image).Status for image in images}
    association.release()
    return statuses


def test_really_full_disk_is_said_loses_nothing_and_is_pruned_to_let_scans_in(small_disk, tmp_path):
    inbox, state, port = tmp_path / "inbox", small_disk / "state", free_port()
    settings = f"""
        receiver = {{ host = "127.0.0.1", port = {port}, callers = {{ CT1 = "127.0.0.1" }} }}
        retention = {{ min_free_gb = 0.024 }}"""
    with serving(TINY, inbox, state, settings) as daemon:
        until_ready(daemon)
        with pytest.raises(OSError, match=str(errno.ENOSPC)):
            (small_disk / "filler").write_bytes(bytes(65 << 20))
        write_tiny(inbox, "CLOT")
        assert store(port, write_tiny(tmp_path / "refused", seed=2)) == {0xA700}
        eventually(lambda: faults(state) == {"disk:low", "disk:unwritable"})
        assert command("status", "--state", state, "--check").exit_code == 1
        (small_disk / "filler").unlink()
        eventually(lambda: finished(state) == ["suspected"] and read_health(state).well)

        # A scan that is not yet due to be archived fills the disk until the receiver refuses the next.
        assert store(port, write_tiny(tmp_path / "large", seed=3), 3_000_000) == {0}
        (small_disk / "filler").write_bytes(bytes(max(shutil.disk_usage(state).free - 10_000_000, 0)))
        eventually(lambda: shutil.disk_usage(state).free > 24e6 and read_health(state).well)
        assert store(port, write_tiny(tmp_path / "next", "CLOT", seed=4)) == {0}
        eventually(lambda: finished(state) == ["suspected", "not_detected", "suspected"])


def test_deleted_ledger_is_written_again_and_one_lost_while_stopped_is_said(tmp_path):
    inbox, state = tmp_path / "inbox", tmp_path / "state"
    write_tiny(inbox / "first", "CLOT")
    with serving(TINY, inbox, state, "retention = { move_after_s = 0.2 }") as daemon:
        eventually(lambda: not list(inbox.rglob("*.dcm")))
        for file in state.glob("ledger*"):
            file.unlink()
        eventually(lambda: faults(state) == {"ledger"})
        assert finished(state) == ["suspected"]
        write_tiny(inbox / "second", seed=2)
        eventually(lambda: finished(state) == ["suspected", "not_detected"])
        daemon.terminate()
        assert daemon.wait(60) == 0
    for file in state.glob("ledger*"):
        file.unlink()
    with serving(TINY, inbox, state, "retention = { scans_days = 0, results_days = 0, move_after_s = 0.2 }"):
        eventually(lambda: "ledger was missing" in (read_health(state).trouble or ""))
        eventually(lambda: not [*(state / "scans").iterdir(), *(state / "results").iterdir()])


def test_failing_destination_is_a_fault_that_pages_and_a_silent_one_does_not_keep_it_from_stopping(tmp_path):
    inbox, state = tmp_path / "inbox", tmp_path / "state"
    write_tiny(inbox, "CLOT")
    with tcp_server(say_nothing) as (silent, _), pager() as (url, heard):
        settings = f"""
            hl7 = [{{ name = "silent", host = "127.0.0.1", port = {silent}, timeout_s = 600 }},
                {{ name = "down", host = "127.0.0.1", port = {free_port()} }}]
            webhook = [{{ name = "pager", url = "{url}", verdicts = [], faults = true }}]"""
        with serving(TINY, inbox, state, settings) as daemon:
            eventually(lambda: faults(state) == {"destination:down"})
            assert "1 result cannot be delivered to down" in command("status", "--state", state).stderr
            assert "delivered to down" in eventually(lambda: heard)[0]["text"]
            daemon.terminate()
            assert daemon.wait(60) == 0
