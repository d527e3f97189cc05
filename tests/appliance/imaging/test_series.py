"""Finding files, and sorting them into series."""

import os
import pickle
import re
import shutil

import numpy as np
import pydicom
import pytest
from pydicom.fileset import FileSet

from appliance.errors import InputError, UnreadableSeriesError
from appliance.imaging.reader import read_volume
from appliance.imaging.series import find_series, group_series
from tests.appliance.imaging.scans import (
    AFFINE,
    ANONYMISED,
    SHAPE,
    assert_same,
    body,
    copy,
    cut,
    edit,
    read,
    read_header,
    write,
)


def test_names_order_and_nesting_do_not_matter(tmp_path):
    files = write(tmp_path, InstanceNumber=1)
    for number, file in zip(np.random.default_rng(0).permutation(len(files)), files, strict=True):
        os.renames(file, tmp_path / f"{number % 3}" / "deep" / f"I{number}")
    assert_same(read(tmp_path), body())


def test_what_is_plainly_not_a_slice_is_passed_over(tmp_path):
    export = FileSet()
    for file in write(tmp_path / "source"):
        export.add(file)
    disc = tmp_path / "disc"
    export.write(disc)
    clutter = {"README.txt": b"Viewer", "notes.dcm": b"text\n", "1.jpg": b"\xff\xd8\xff\xe0\0", "DONE": b""}
    for name, content in (clutter | {"._1.dcm": b"\0\x05\x16\x07\0\x02"}).items():
        (disc / name).write_bytes(content)
    os.mkfifo(disc / "pipe.dcm")
    (disc / "loop").symlink_to(disc)
    (disc / "dangling.dcm").symlink_to("nowhere")
    assert [read_header(path) for path in disc.iterdir()] == [None] * 10
    assert_same(read(disc), body())


@pytest.mark.parametrize("attributes", [{}, ANONYMISED], ids=["identified", "anonymised"])
def test_key_is_the_same_for_any_part_in_any_place(tmp_path, attributes):
    files = write(tmp_path / "a", **attributes)
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    (key,) = {find_series([path])[0].key for path in [*files, tmp_path / "a", tmp_path / "b"]}
    assert re.fullmatch("[0-9a-f]{32}", key)


@pytest.mark.parametrize(
    "difference",
    [
        {"FrameOfReferenceUID": "1.2.3.4"},
        {"PatientID": "B"},
        {"PatientAge": "071Y"},
        {"SeriesNumber": 2},
        {"PixelSpacing": [0.6, 0.6]},
    ],
    ids=lambda difference: next(iter(difference)),
)
def test_anonymised_patients_in_one_folder_are_never_merged(tmp_path, difference):
    blank = ANONYMISED | {"FrameOfReferenceUID": "0", "SOPInstanceUID": "0"}
    write(tmp_path, seed=1, **blank)
    write(tmp_path, seed=2, **blank | difference)
    first, second = find_series([tmp_path])
    assert first.key != second.key
    np.testing.assert_array_equal(read_volume(first).hu, body(1).hu)
    np.testing.assert_array_equal(read_volume(second).hu, body(2).hu)


def test_centre_of_the_field_of_view_alone_tells_anonymised_patients_apart(tmp_path):
    for seed in (1, 2):
        volume = body(seed, affine=AFFINE + np.outer([seed, 0, 0, 0], [0, 0, 0, 1]))
        write(tmp_path, volume, seed=seed, FrameOfReferenceUID="0", **ANONYMISED)
    assert [series.slices for series in find_series([tmp_path])] == [SHAPE[0]] * 2


def test_parts_in_two_folders_with_no_unique_uid_are_not_taken_for_one_patient(tmp_path):
    files = write(tmp_path / "a", **ANONYMISED | {"FrameOfReferenceUID": "0"})
    copy(files[8:], tmp_path / "b")
    for file in files[4:]:
        file.unlink()
    with pytest.raises(UnreadableSeriesError, match="may be two patients'"):
        read(tmp_path)


def test_ids_that_differ_only_in_a_last_sign_are_two_patients(tmp_path):
    for patient_id in ("A1", "A1="):
        write(tmp_path / patient_id, PatientID=patient_id)
    assert len(find_series([tmp_path])) == 2


def test_a_counted_study_uid_joins_no_studies(tmp_path):
    for seed in (1, 2):
        write(tmp_path / str(seed), seed=seed, StudyInstanceUID="1.2.3.4.5.6", PatientName="X", PatientID="X")
    assert len({series.study_key for series in find_series([tmp_path])}) == 2


def test_empty_parts_at_the_end_of_a_name_make_no_other_patient(tmp_path):
    for folder, name in (("a", "DOE^JO"), ("b", "DOE^JO^^^")):
        write(tmp_path / folder, PatientName=name)
    (first,), (second,) = (find_series([tmp_path / folder]) for folder in "ab")
    assert (first.key, first.study_key) == (second.key, second.study_key)


def test_one_series_uid_under_two_names_is_two_series(tmp_path):
    copy(write(tmp_path / "a"), tmp_path / "b", PatientName="CORRECTED^NAME")
    assert len({series.key for series in find_series([tmp_path])}) == 2


def test_first_file_is_a_whole_slice(tmp_path):
    files = write(tmp_path)
    edit(files[:1], ImageType=r"ORIGINAL\PRIMARY\LOCALIZER")
    cut(files[1], 100)
    (series,) = find_series([tmp_path])
    assert series.files[0] == files[2]
    assert sorted(series.files) == files


def test_only_the_writers_files_are_phantoms(tmp_path):
    write(tmp_path, seed=1)
    write(tmp_path, seed=2, ManufacturerModelName="Chest phantom")
    assert [series.phantom for series in find_series([tmp_path])] == [True, False]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("character_set", "accession", "shown"),
    [
        ("ISO_IR 100", "Ä12", "Ä12"),
        ("ISO_IR 192", "検査12", "検査12"),
        (r"\ISO 2022 IR 87", "山田12", "山田12"),
        ("NO SUCH SET", "<b>\x07[red]", "<b>\x07[red]"),
    ],
)
def test_odd_text_never_blocks_a_series(tmp_path, character_set, accession, shown):
    texts = {"AccessionNumber": accession, "PatientName": accession, "StudyDate": "99999999"}
    write(tmp_path, SpecificCharacterSet=character_set, SeriesInstanceUID="../../x", **texts)
    (series,) = find_series([tmp_path])
    assert series.accession == shown
    assert series.key.isalnum()
    assert_same(read_volume(series), body())


def test_headers_survive_pickling(tmp_path):
    headers = [read_header(file) for file in write(tmp_path)]
    assert group_series(pickle.loads(pickle.dumps(headers[::-1]))) == find_series([tmp_path, tmp_path])


def test_progress_counts_every_slice(tmp_path):
    write(tmp_path)
    calls = []
    read_volume(find_series([tmp_path])[0], lambda *call: calls.append(call))
    assert calls == [(done + 1, SHAPE[0]) for done in range(SHAPE[0])]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("absent", "does not exist"),
        ("empty", "no DICOM files"),
    ],
)
def test_unusable_path_gets_one_sentence(tmp_path, name, cause):
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match=cause):
        find_series([tmp_path / name])


def test_real_series_are_kept_apart_and_load_as_pydicom_reads_them(real_data):
    folders = sorted((real_data / "scans").iterdir())
    found = find_series(folders)
    assert [set(series.files) for series in found] == [set(folder.absolute().iterdir()) for folder in folders]
    for series in found[1::4]:  # One from each of the four makers.
        volume, image = read_volume(series), pydicom.dcmread(series.files[0])
        assert (len(volume.hu), volume.defects, series.phantom) == (len(series.files), (), False)
        index = volume.grid.to_index(image.ImagePositionPatient)
        np.testing.assert_allclose(index, [round(index[0]), 0, 0], atol=0.01)
        expected = pydicom.pixels.apply_rescale(image.pixel_array, image).clip(-1024, 3071)
        np.testing.assert_array_equal(volume.hu[round(index[0])], expected)


def scatter(files, *keywords):
    def renew(image, z):
        image.update(
            {keyword: pydicom.uid.generate_uid(entropy_srcs=[keyword, str(z)]) for keyword in keywords}
        )

    return edit(files, renew)


def test_one_series_uid_and_one_patient_outweigh_other_uids_that_differ_in_each_file(tmp_path):
    scatter(write(tmp_path), "StudyInstanceUID", "FrameOfReferenceUID")
    assert_same(read(tmp_path), body())


@pytest.mark.parametrize("more", [(), ("PatientID",)])
def test_files_that_each_bear_their_own_uids_give_one_refusal(tmp_path, more):
    scatter(write(tmp_path), "StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID", *more)
    with pytest.raises(UnreadableSeriesError, match="each file bears UIDs"):
        read(tmp_path)


def test_an_original_goes_before_a_reformat_and_both_before_what_is_described_as_a_mip(tmp_path):
    write(tmp_path, seed=1, AccessionNumber="3", SeriesDescription="AX MIP")
    write(tmp_path, seed=2, AccessionNumber="2", ImageType=r"DERIVED\SECONDARY\MPR")
    write(tmp_path, seed=3, AccessionNumber="1", SeriesDescription="Angio thorax vue axiale")
    ranked = sorted(find_series([tmp_path]), key=lambda series: series.rank)
    assert [series.accession for series in ranked] == ["1", "2", "3"]
