"""Archives are read where they lie. Any other file that may hold a scan is named, and never passed over."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile

import numpy as np
import pytest

from appliance.errors import UnreadableSeriesError
from appliance.imaging import containers, files
from appliance.imaging.reader import read_volume
from appliance.imaging.series import find_series
from appliance.intake.inbox import Inbox
from tests.appliance.imaging.scans import assert_same, body, cut, read, write

KINDS = ["zip", "tar", "tar.gz", "tar.bz2", "tar.xz"]
NOISE = np.random.default_rng(0).bytes(40_000)


def packed(tmp_path, kind, members):
    path = tmp_path / f"study.{kind}"
    if kind == "zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in members.items():
                archive.writestr(name, content)
        return path
    with tarfile.open(path, f"w:{kind[4:]}") as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return path


@pytest.fixture(scope="module")
def slices(tmp_path_factory):
    return {f"../../{file.name}": file.read_bytes() for file in write(tmp_path_factory.mktemp("scan"))}


@pytest.mark.parametrize("kind", KINDS)
def test_archive_reads_as_its_folder_whatever_its_names_and_writes_nothing(tmp_path, slices, kind):
    clutter = {"readme.txt": b"text", "__MACOSX/._1.dcm": b"\0\5\x16\7"}
    archive = packed(tmp_path, kind, slices | clutter).rename(tmp_path / "study")
    assert_same(read(archive), body())
    assert list(tmp_path.rglob("*")) == [archive]


@pytest.mark.parametrize("codec", [gzip, bz2, lzma])
def test_files_that_are_compressed_one_by_one_are_read(tmp_path, slices, codec):
    for number, content in enumerate(slices.values()):
        (tmp_path / f"{number}.dcm.packed").write_bytes(codec.compress(content))
    assert_same(read(tmp_path), body())
    cut(tmp_path / "11.dcm.packed", 900)
    assert "truncated" in str([read_volume(series).defects for series in find_series([tmp_path])])


def test_two_patients_in_one_archive_stay_apart(tmp_path, slices):
    other = {file.name: file.read_bytes() for file in write(tmp_path, seed=2)}
    assert [series.slices for series in find_series([packed(tmp_path, "zip", slices | other)])] == [12, 12]


@pytest.mark.parametrize("kind", ["zip", "tar.gz"])
def test_archive_past_a_limit_is_refused(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(containers, "SMALL_BYTES", 1 << 20)
    monkeypatch.setattr(containers, "MAX_MEMBERS", 2)
    with pytest.raises(UnreadableSeriesError, match="expands past the limit"):
        read(packed(tmp_path, kind, {"1.dcm": bytes(2 << 20)}))
    with pytest.raises(UnreadableSeriesError, match="limit of 2 files"):
        read(packed(tmp_path, kind, dict.fromkeys("abc", b"text")))


@pytest.mark.parametrize(
    ("kind", "damage"), [*((kind, "cut") for kind in KINDS), ("zip", "zeroed"), ("tar.gz", "zeroed")]
)
def test_damaged_archive_names_its_cause(tmp_path, slices, kind, damage):
    archive = packed(tmp_path, kind, slices)
    content = archive.read_bytes()
    cut(archive, 5000) if damage == "cut" else archive.write_bytes(content[:5000] + bytes(9) + content[5009:])
    with pytest.raises(UnreadableSeriesError, match="cut short or damaged"):
        read(archive)


def test_tar_that_stops_between_two_files_is_not_taken_for_whole(tmp_path, slices):
    archive = packed(tmp_path, "tar", slices)
    with tarfile.open(archive) as opened:
        cut(archive, opened.getmembers()[8].offset)
    with pytest.raises(UnreadableSeriesError, match="cut short"):
        read(archive)


@pytest.mark.parametrize(
    ("field", "value", "cause"), [("compress_type", 9, "Deflate64"), ("flag_bits", 1, "encrypted")]
)
def test_sound_zip_that_cannot_be_read_is_not_called_damaged(tmp_path, field, value, cause):
    with zipfile.ZipFile(tmp_path / "study.zip", "w") as archive:
        archive.writestr("1.dcm", NOISE)
        setattr(archive.infolist()[0], field, value)
    with pytest.raises(UnreadableSeriesError, match=cause):
        read(tmp_path)


def test_file_past_the_limit_is_refused_unread(tmp_path):
    (file, *_) = write(tmp_path)
    with file.open("ab") as sparse:
        sparse.truncate(files.MAX_FILE_BYTES + 1)
    with pytest.raises(UnreadableSeriesError, match="limit of 4 GiB"):
        read(file)


def test_archive_in_an_archive_is_named(tmp_path, slices):
    inner = packed(tmp_path, "tar.gz", slices).read_bytes()
    with pytest.raises(UnreadableSeriesError, match="holds another"):
        read(packed(tmp_path, "zip", {"inner": inner}))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("study", b"7z\xbc\xaf\x27\x1c" + NOISE, r"\.7z .* unpack it"),
        ("study.bin", b"Rar!\x1a\x07\x01\0" + NOISE, r"\.rar .* unpack it"),
        ("disc", bytes(32769) + b"CD001" + NOISE, r"\.iso .* unpack it"),
        ("study.7z.002", NOISE, "unpack it"),
        ("study.gz", gzip.compress(NOISE)[:5000], "cut short"),
        ("mail.eml", b"Subject: scan\n", "unpack it"),
        ("scan.nii.gz", gzip.compress(NOISE), "names no patient"),
        ("scan.mha", b"ObjectType = Image\n" + NOISE, r"\.mha file is not read"),
        ("export", NOISE * 110, "large enough to hold a scan"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_file_in_the_inbox_that_may_hold_a_scan_is_a_series_with_a_reason(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    (arrival,) = Inbox(tmp_path).rescan().values()
    with pytest.raises(UnreadableSeriesError, match=cause):
        read_volume(arrival.series)
