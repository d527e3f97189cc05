"""What was not seen is always named."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.errors import UnreadableSeriesError
from appliance.imaging.reader import read_volume
from appliance.imaging.series import find_series, group_series
from tests.appliance.imaging.scans import (
    ANONYMISED,
    assert_same,
    body,
    copy,
    cut,
    edit,
    read,
    read_header,
    write,
)


def test_missing_slices_are_named_and_filled_with_their_neighbours(tmp_path):
    files = write(tmp_path)
    for z in (3, 4, 8):
        files[z].unlink()
    volume = read(tmp_path)
    assert volume.defects == ("slices 4 to 5, 9 are missing (7.5 mm); send the series again",)
    np.testing.assert_array_equal(volume.hu, body().hu[[0, 1, 2, 2, 5, 5, 6, 7, 7, 9, 10, 11]])
    np.testing.assert_allclose(volume.grid.affine, body().grid.affine)


def test_doubled_slice_does_not_hide_a_missing_one(tmp_path):
    files = write(tmp_path)
    copy(files[2:3], tmp_path / "again")
    files[6].unlink()
    assert read(tmp_path).defects == ("slice 7 is missing (2.5 mm); send the series again",)


def test_every_other_slice_of_an_overlapping_series_is_a_defect(tmp_path):
    for file in write(tmp_path, SliceThickness=3.4)[1::2]:
        file.unlink()
    (defect,) = read(tmp_path).defects
    assert "slices of 3.4 mm lie 5 mm apart" in defect


@pytest.fixture(scope="module")
def headers(tmp_path_factory):
    return [read_header(file) for file in write(tmp_path_factory.mktemp("whole"))]


@given(kept=st.sets(st.integers(0, 11), min_size=2))
def test_any_gap_is_a_defect(headers, kept):
    (series,) = group_series(headers[z] for z in kept)
    assert bool(read_volume(series).defects) == (len(kept) <= max(kept) - min(kept))


@pytest.mark.parametrize("attributes", [{}, ANONYMISED], ids=["identified", "anonymised"])
def test_last_file_cut_at_any_length_is_a_defect(tmp_path, attributes):
    *files, last = write(tmp_path, body(shape=(3, 32, 40)), **attributes)
    content, rest = last.read_bytes(), [read_header(file) for file in files]
    for size in [*range(0, 1400, 13), len(content) - 1]:
        last.write_bytes(content[:size])
        header = read_header(last)
        assert not header.whole, size
        (series,) = group_series([*rest, header])
        assert "truncated" in read_volume(series).defects[0], size


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(at=st.integers(132, 1300), junk=st.binary(min_size=1, max_size=12))
def test_damaged_header_never_vanishes_and_never_raises(tmp_path_factory, headers, at, junk):
    content, file = bytearray(headers[-1].path.read_bytes()), tmp_path_factory.mktemp("junk") / "slice"
    content[at : at + len(junk)] = junk
    file.write_bytes(content)
    found = group_series([*headers[:-1], read_header(file)])
    assert file in [path for series in found for path in series.files]


@pytest.mark.parametrize(
    ("name", "content"), [("IM0013", b""), ("1.2.840.13", bytes(9000)), ("a.dcm", bytes(range(256)))]
)
def test_remains_of_a_slice_mark_their_own_folder_only(tmp_path, name, content):
    write(tmp_path / "a")
    write(tmp_path / "b", seed=2)
    (tmp_path / "a" / name).write_bytes(content)
    marked, clean = map(read_volume, find_series([tmp_path]))
    assert "1 file is truncated or damaged" in marked.defects[0]
    assert not clean.defects


def test_damaged_file_alone_is_a_series_that_cannot_be_read(tmp_path):
    file = write(tmp_path)[0]
    cut(file, 200)
    with pytest.raises(UnreadableSeriesError, match="1 file is truncated or damaged"):
        read(file)


@pytest.mark.parametrize("size", [500, -100])
def test_whole_copy_makes_up_for_a_truncated_file(tmp_path, size):
    (tmp_path / "first-try.dcm").write_bytes(write(tmp_path)[4].read_bytes()[:size])
    assert_same(read(tmp_path), body())


@pytest.mark.parametrize("z", [0, 5])
def test_file_whose_second_half_was_never_filled_in_is_a_defect(tmp_path, z):
    file = write(tmp_path)[z]
    file.write_bytes(file.read_bytes()[:-1280] + bytes(1280))
    assert read(tmp_path).defects == (f"slice {z + 1} is garbled (2.5 mm); send the series again",)


@pytest.mark.parametrize("zeros", [1280, 2560], ids=["half", "all"])
@pytest.mark.parametrize("run", [slice(4, 7), slice(0, 5), slice(3, 12)])
def test_run_of_files_that_were_never_filled_in_is_a_defect(tmp_path, run, zeros):
    for file in write(tmp_path)[run]:
        file.write_bytes(file.read_bytes()[:-zeros] + bytes(zeros))
    (defect,) = read(tmp_path).defects
    assert "blank, garbled or another scan's" in defect


def test_file_replaced_by_another_patients_is_not_read(tmp_path):
    files = write(tmp_path / "a")
    (series,) = find_series([tmp_path / "a"])
    write(tmp_path / "b", seed=2)[3].replace(files[3])
    files[4].unlink()
    assert "slices 4 to 5 are in a file that was changed or removed" in read_volume(series).defects[0]


@pytest.mark.parametrize(
    ("keyword", "cause"),
    [("RescaleSlope", "slice 12 is without rescale tags"), ("ImagePositionPatient", "missing from 1 of")],
)
def test_one_slice_without_a_needed_tag_is_a_defect(tmp_path, keyword, cause):
    edit(write(tmp_path)[-1:], **{keyword: None})
    (defect,) = read(tmp_path).defects
    assert cause in defect


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"RescaleSlope": None, "RescaleIntercept": None}, "without rescale tags"),
        ({"RescaleSlope": 0}, "without rescale tags"),
        ({"Rows": 65535, "Columns": 65535}, "past the limit of 2048 x 2048"),
        ({"Rows": 16}, "undecodable"),
        ({"PixelSpacing": [0, 0]}, "pixel spacing is outside the limits"),
        ({"ImageOrientationPatient": [0] * 6}, "orientation or pixel spacing is missing"),
        ({"BitsAllocated": 8}, "not stored as 16-bit"),
        ({"PixelData": None}, "12 files are truncated or damaged"),
    ],
)
def test_unreadable_series_names_its_cause_and_no_patient(tmp_path, attributes, cause):
    write(tmp_path, **attributes)
    with pytest.raises(UnreadableSeriesError, match=cause) as raised:
        read(tmp_path)
    assert "PHANTOM" not in str(raised.value)
    assert tmp_path.name not in str(raised.value)


def test_one_slice_is_no_volume(tmp_path):
    with pytest.raises(UnreadableSeriesError, match="only one slice"):
        read(write(tmp_path)[0])


def test_a_file_that_may_not_be_read_is_not_called_damaged(tmp_path, monkeypatch):
    last, open_file = write(tmp_path)[-1], Path.open

    def refusing(path, *arguments, **options):
        if path == last:
            raise PermissionError(13, "Permission denied")
        return open_file(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", refusing)
    (defect,) = read(tmp_path).defects
    assert defect.startswith("1 file is unreadable (Permission denied)")
