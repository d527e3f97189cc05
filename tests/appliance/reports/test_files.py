import os
import stat
from pathlib import Path

import msgspec
import pytest

from appliance.domain.result import Result
from appliance.reports.files import save_result
from appliance.storage import write_atomically
from tests.appliance.service.kit import FINDING, make_result


def test_saved_result_names_its_own_file_and_is_closed_to_others(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved = save_result(make_result(findings=(FINDING,)), Path("series"))
    path = Path(saved.files["json"])
    assert path.is_absolute()
    assert msgspec.json.decode(path.read_bytes(), type=Result) == saved
    assert not (path.stat().st_mode | path.parent.stat().st_mode) & stat.S_IRWXO


def test_full_disk_leaves_the_old_file_and_no_draft(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    write_atomically(tmp_path / "result.json", b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        write_atomically(tmp_path / "result.json", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
