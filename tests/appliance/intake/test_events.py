import os
import subprocess
import threading

from appliance.intake import listing
from appliance.intake.events import watch
from appliance.intake.inbox import Inbox
from tests.appliance.service.kit import SLICES, write_tiny


def test_new_file_gives_a_hint(tmp_path):
    hint = threading.Event()
    with watch(tmp_path, hint.set):
        (tmp_path / "slice").touch()
        assert hint.wait(60)


def test_folder_that_cannot_be_watched_is_left_to_rescans(tmp_path, caplog):
    with watch(tmp_path / "missing", lambda: None):
        assert "relying on rescans" in caplog.text


def test_scan_under_1100_nested_folders_is_found(tmp_path):
    deepest = tmp_path / "inbox" / ("d/" * 1100)
    subprocess.check_call(["mkdir", "-p", deepest])
    try:
        write_tiny(deepest)
        with watch(tmp_path / "inbox", lambda: None):
            (arrival,) = Inbox(tmp_path / "inbox").rescan().values()
        assert arrival.series.slices == SLICES
    finally:
        subprocess.check_call(["rm", "-r", tmp_path / "inbox"])  # Python's own would recurse too deeply.


def test_large_idle_inbox_is_listed_only_when_a_folder_changes_or_an_event_says_so(tmp_path, monkeypatch):
    for name, value in {"CHEAP_S": 0, "IDLE_SHARE": 1e-9, "ALERT_S": -1e-9}.items():
        monkeypatch.setattr(listing, name, value)
    (folder := tmp_path / "scanner").mkdir()
    os.utime(folder, (0, 0))
    inbox = Inbox(tmp_path)
    assert inbox.rescan() == {}
    files = write_tiny(folder)
    assert [arrival.whole for arrival in inbox.rescan().values()] == [True]
    inbox.rescan()
    os.truncate(files[0], 500)
    assert [arrival.whole for arrival in inbox.rescan().values()] == [True]
    monkeypatch.setattr(listing, "ALERT_S", 60)
    inbox.pace.hurry()
    assert [arrival.whole for arrival in inbox.rescan().values()] == [False]
