import os
import shutil
from pathlib import Path

import pytest

from appliance.imaging.files import read_headers
from appliance.imaging.reader import read_volume
from appliance.intake import inbox as module
from appliance.intake.inbox import WHOLE, Inbox
from tests.appliance.imaging.scans import edit
from tests.appliance.service.kit import SLICES, write_tiny


def only(inbox):
    (arrival,) = inbox.rescan().values()
    return arrival


def test_any_name_and_nesting_is_found_and_other_files_are_ignored(tmp_path):
    files = write_tiny(tmp_path / "a" / "b")
    for file, name in zip(files, [".hidden", "1.tmp", os.fsdecode(b"\xff")], strict=False):
        file.rename(tmp_path / name)
    (tmp_path / "notes.txt").write_text("not a scan")
    assert only(Inbox(tmp_path)).series.slices == SLICES


def test_zip_is_read_once_it_is_whole(tmp_path):
    write_tiny(tmp_path / "scan")
    content = Path(shutil.make_archive(tmp_path / "study", "zip", tmp_path / "scan")).read_bytes()
    file, inbox = tmp_path / "inbox" / "study.zip", Inbox(tmp_path / "inbox")
    file.parent.mkdir()
    file.write_bytes(content[:-50])
    assert not only(inbox).whole
    file.write_bytes(content)
    assert (only(inbox).whole, len(read_volume(only(inbox).series).hu)) == (True, SLICES)


@pytest.mark.parametrize(("unrelated_after_ns", "whole"), [(10**12, False), (0, True)])
def test_old_broken_file_counts_against_no_later_series(tmp_path, monkeypatch, unrelated_after_ns, whole):
    monkeypatch.setattr(module, "UNRELATED_AFTER_NS", unrelated_after_ns)
    (tmp_path / "broken.dcm").touch()
    write_tiny(tmp_path)
    assert only(Inbox(tmp_path)).whole == whole


def test_links_and_fifos_are_refused(tmp_path):
    outside, folder = write_tiny(tmp_path / "outside"), tmp_path / "inbox"
    folder.mkdir()
    (folder / "file").symlink_to(outside[0])
    (folder / "folder").symlink_to(outside[0].parent)
    (folder / "loop").symlink_to(folder)
    os.mkfifo(folder / "fifo")
    assert Inbox(folder).rescan() == {}


def test_only_changed_files_are_read_again(tmp_path, monkeypatch):
    files, inbox, read = write_tiny(tmp_path), Inbox(tmp_path), []
    first = only(inbox)
    monkeypatch.setattr(module, "read_headers", lambda path: read.append(path) or read_headers(path))
    assert only(inbox) is first
    os.utime(files[3], (0, 0))
    assert only(inbox).stamps != first.stamps
    assert read == [files[3]]


def test_stamps_tell_images_apart_and_survive_a_move(tmp_path):
    for file in write_tiny(tmp_path / "first"):
        os.utime(file, (0, 0))
    stamps = only(Inbox(tmp_path / "first")).stamps
    shutil.copytree(tmp_path / "first", tmp_path / "second")
    assert len(stamps - {WHOLE}) == SLICES
    assert only(Inbox(tmp_path / "second")).stamps == stamps


def test_growing_file_is_never_taken_for_whole(tmp_path):
    data = write_tiny(tmp_path / "outbox")[0].read_bytes()
    file, inbox = tmp_path / "inbox" / "slice", Inbox(tmp_path / "inbox")
    file.parent.mkdir()
    for size in range(0, len(data), 37):
        file.write_bytes(data[:size])
        assert not any(arrival.whole for arrival in inbox.rescan().values()), size
    file.write_bytes(data)
    assert only(inbox).whole


@pytest.mark.parametrize("error", [PermissionError(13, "Permission denied"), ValueError("DOE^JANE")])
def test_unreadable_files_are_reported_once_and_tried_again(tmp_path, monkeypatch, caplog, error):
    def refuse(path):
        raise error

    write_tiny(tmp_path)
    inbox = Inbox(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(module, "read_headers", refuse)
        assert inbox.rescan() == inbox.rescan() == {}
    assert len(caplog.records) == 1
    assert "DOE" not in caplog.text
    assert only(inbox).series.slices == SLICES


def test_outage_is_reported_once(tmp_path, caplog):
    inbox = Inbox(tmp_path / "share")
    assert inbox.rescan() == inbox.rescan() == {}
    assert [record.levelname for record in caplog.records] == ["ERROR"]


@pytest.mark.parametrize(("frame_uid", "slices"), [("0", 5), ("1.2.826.0.1.3680043.8.498.77", SLICES)])
def test_archived_slices_join_only_a_series_that_is_surely_the_same(tmp_path, frame_uid, slices):
    uids = {"StudyInstanceUID": "0", "SeriesInstanceUID": "0", "FrameOfReferenceUID": frame_uid}
    write_tiny(tmp_path / "archive", **uids)
    for file in write_tiny(tmp_path / "inbox", **uids)[5:]:
        file.unlink()
    inbox = Inbox(tmp_path / "inbox")
    inbox.recall([tmp_path / "archive"])
    assert only(inbox).series.slices == slices


def test_finished_series_of_one_protocol_do_not_add_up_to_another(tmp_path):
    inbox = Inbox(tmp_path)
    for seed in range(12):
        files = write_tiny(tmp_path / str(seed), seed=seed)
        edit(files, lambda image, z, seed=seed: setattr(image, "ImagePositionPatient", [0, 0, z + seed]))
        assert len(inbox.rescan()) == seed + 1
