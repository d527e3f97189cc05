"""What is no angiogram is skipped, and what may be one is not."""

from dataclasses import replace

import numpy as np
import pytest
from pydicom import uid
from scipy import ndimage

from appliance.errors import NotCandidateError
from tests.appliance.analysis.cuts import slices
from tests.appliance.imaging.scans import assert_same, body, copy, edit, read, write

UNPLACED = {"ImagePositionPatient": None, "ImageOrientationPatient": None, "FrameOfReferenceUID": None}
SCANNER = {"Manufacturer": "Acme"}
OTHERS = [
    ("localizer", {"ImageType": r"ORIGINAL\PRIMARY\LOCALIZER"}),
    ("dose report", {"SOPClassUID": uid.SecondaryCaptureImageStorage, **UNPLACED, **SCANNER}),
    ("dose report", {"ImageType": r"DERIVED\SECONDARY", **UNPLACED}),
    ("dose report", {"SOPClassUID": uid.XRayRadiationDoseSRStorage, "PixelData": None, **SCANNER}),
    ("reformat", {"ImageOrientationPatient": [1, 0, 0, 0, 0, -1]}),
    ("MIP", {"ImageType": r"DERIVED\PRIMARY\AXIAL\CT_SOM5 MIP"}),
    ("iodine map", {"ImageType": r"ORIGINAL\PRIMARY\AXIAL\MAT_SPECIFIC"}),
    ("iodine map", {"RescaleType": "MGML"}),
    ("virtual non-contrast", {"ImageType": r"DERIVED\PRIMARY\AXIAL\VNC"}),
    (r"another modality \(MR\)", {"SOPClassUID": uid.MRImageStorage, "Modality": "MR", **SCANNER}),
    ("own output", {"SOPClassUID": uid.SegmentationStorage, "Modality": "SEG"}),
    ("own output", {"SOPClassUID": uid.SecondaryCaptureImageStorage}),
]


@pytest.mark.parametrize(("kind", "attributes"), OTHERS)
def test_other_kind_is_skipped_alone_and_dropped_from_a_stack(tmp_path, kind, attributes):
    files = write(tmp_path)
    copy(files[:3], tmp_path / "other", **attributes)
    with pytest.raises(NotCandidateError, match=kind):
        read(tmp_path / "other")
    assert_same(read(tmp_path), body())


@pytest.mark.parametrize(
    "attributes",
    [
        {"ProtocolName": "PE Test Bolus", "SeriesDescription": "CTPA bolus tracking"},
        {"SeriesDescription": "Low dose PE, iodine 350, for MIP"},
        {"SeriesDescription": "Angio thorax vue axiale"},
        {"SeriesDescription": "AX MIP", "ImageType": r"DERIVED\PRIMARY\AXIAL"},
        {"SeriesDescription": "Iodine (Water), VNC, monitoring"},
        {"ImageType": r"DERIVED\SECONDARY\REFORMATTED\AVERAGE"},
        {"ImageType": r"DERIVED\SECONDARY\MPR"},
        {"ImageType": r"ORIGINAL\PRIMARY\AXIAL\LOW DOSE"},
        {"ImageType": r"DERIVED\SECONDARY\AXIAL"},
        {"ImageType": r"DERIVED\PRIMARY\AXIAL\CT_SOM5 MPR"},
        {"ImageType": r"DERIVED\PRIMARY\AXIAL\VMI"},
        {"ImageType": None, "Modality": None},
        {"SOPClassUID": uid.SecondaryCaptureImageStorage, **SCANNER},
    ],
)
def test_doubtful_series_is_read(tmp_path, attributes):
    write(tmp_path, **attributes)
    assert_same(read(tmp_path), body())


def test_one_level_over_time_is_bolus_tracking(tmp_path):
    write(tmp_path, ImagePositionPatient=[0, 0, -650])
    with pytest.raises(NotCandidateError, match="bolus tracking"):
        read(tmp_path)


def test_single_locator_slice_is_bolus_tracking(tmp_path):
    (file,) = edit(write(tmp_path)[:1], SeriesDescription="PreMonitoring")
    with pytest.raises(NotCandidateError, match="bolus tracking"):
        read(file)


@pytest.mark.parametrize(("age", "noted"), [("007Y", True), ("030M", True), ("018Y", False), ("000Y", False)])
def test_a_child_is_known_by_its_age(tmp_path, age, noted):
    write(tmp_path, PatientAge=age)
    assert read(tmp_path).of_a_child == noted


@pytest.mark.parametrize(("born", "noted"), [("20090302", True), ("20090301", False), ("20270301", False)])
def test_without_an_age_the_birth_date_tells(tmp_path, born, noted):
    write(tmp_path, PatientAge=None, PatientBirthDate=born, StudyDate="20270301")
    assert read(tmp_path).of_a_child == noted


def test_a_summary_page_with_a_position_is_called_a_page(tmp_path):
    page = body(shape=(2, 32, 40))
    page.hu[:] = np.where(page.hu > 300, 0, -1024)
    write(tmp_path, page, ImageType=r"DERIVED\SECONDARY\REFORMATTED")
    with pytest.raises(NotCandidateError, match="exam summary"):
        read(tmp_path)


@pytest.mark.parametrize(("start", "shows_chest"), [(90, True), (0, False)])
def test_a_skipped_mip_says_whether_it_shows_a_chest(tmp_path, clear_phantom, start, shows_chest):
    write(tmp_path, slices(clear_phantom.volume, start, start + 3), ImageType=r"DERIVED\PRIMARY\MIP")
    with pytest.raises(NotCandidateError, match="MIP") as refusal:
        read(tmp_path)
    assert refusal.value.shows_chest == shows_chest


def test_overlapping_mips_that_no_tag_names_show_in_their_pixels(tmp_path, clear_phantom):
    plain = slices(clear_phantom.volume, 90, 98)
    write(tmp_path / "plain", plain)
    write(tmp_path / "mip", replace(plain, hu=ndimage.maximum_filter1d(plain.hu, 3, axis=0)))
    assert not read(tmp_path / "plain").doubts
    assert "as overlapping MIPs do" in read(tmp_path / "mip").doubts[0]


def test_a_whole_scan_of_screen_captures_is_not_left_in_silence(tmp_path):
    write(
        tmp_path, body(shape=(20, 32, 40)), ImageType=r"DERIVED\SECONDARY\SCREEN SAVE", RescaleIntercept=None
    )
    with pytest.raises(NotCandidateError, match="screen capture") as refusal:
        read(tmp_path)
    assert refusal.value.shows_chest
