import zipfile

import pytest

from appliance.errors import UnreadableSeriesError
from appliance.imaging import files
from appliance.imaging.series import find_series
from tests.appliance.imaging.scans import assert_same, body, cut, read, write


def zipped(tmp_path, members):
    with zipfile.ZipFile(tmp_path / "study.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return tmp_path / "study.zip"


def slices(tmp_path, seed=1):
    return {f"../../{file.name}": file.read_bytes() for file in write(tmp_path / "scan", seed=seed)}


def test_zip_reads_as_its_folder_whatever_its_names_and_writes_nothing(tmp_path):
    archive = zipped(
        tmp_path, slices(tmp_path) | {"readme.txt": "text", "2024/": "", "__MACOSX/._1.dcm": "\0\5\x16\7"}
    )
    before = set(tmp_path.rglob("*"))
    assert_same(read(archive), body())
    assert set(tmp_path.rglob("*")) == before


def test_two_patients_in_one_zip_stay_apart(tmp_path):
    found = find_series([zipped(tmp_path, slices(tmp_path, 1) | slices(tmp_path, 2))])
    assert [series.slices for series in found] == [12, 12]


def test_bomb_is_refused(tmp_path):
    with pytest.raises(UnreadableSeriesError, match="expands past the limit"):
        read(zipped(tmp_path, {"1.dcm": bytes(70 << 20)}))


@pytest.mark.parametrize("damage", ["cut", "flipped"])
def test_damaged_zip_names_its_cause(tmp_path, damage):
    archive = zipped(tmp_path, slices(tmp_path))
    content = archive.read_bytes()
    cut(archive, 5000) if damage == "cut" else archive.write_bytes(content[:5000] + bytes(9) + content[5009:])
    with pytest.raises(UnreadableSeriesError, match="cut short or damaged"):
        read(archive)


def test_file_past_the_limit_is_refused_unread(tmp_path):
    (file, *_) = write(tmp_path)
    with file.open("ab") as sparse:
        sparse.truncate(files.MAX_FILE_BYTES + 1)
    with pytest.raises(UnreadableSeriesError, match="limit of 4 GiB"):
        read(file)


def test_zip_without_a_suffix_is_read(tmp_path):
    assert_same(read(zipped(tmp_path, slices(tmp_path)).rename(tmp_path / "study")), body())


def test_zip_in_a_zip_is_named(tmp_path):
    inner = zipped(tmp_path, slices(tmp_path)).read_bytes()
    with pytest.raises(UnreadableSeriesError, match="holds another"):
        read(zipped(tmp_path, {"inner.zip": inner}))
