"""The DICOM objects, the report and the mask, read back by other means than wrote them."""

import json
import re
import subprocess
from pathlib import Path

import jsonschema
import msgspec
import nibabel
import numpy as np
import pydicom
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from appliance.analysis.emboli.candidates import Embolus
from appliance.analysis.evidence import Analysis, Evidence
from appliance.domain.result import NOTICE, Finding, Replaced, Result, Verdict, result_for
from appliance.imaging.grid import Grid
from appliance.imaging.reader import read_volume
from appliance.imaging.series import find_series
from appliance.reports import views
from appliance.reports.outputs import write_outputs
from tests.appliance.imaging.scans import AFFINE, ANONYMISED, body, join_frames, write
from tests.appliance.peers import program

#: Of the written volume. No flip or swap of axes maps them onto themselves.
CLOTS = (np.s_[2:5, 6:10, 8:15], np.s_[7:9, 20:23, 28:31])
SCHEMA = Path(__file__).parents[3] / "docs" / "result.schema.json"
signs = st.sampled_from([1, -1])


def embolus(grid, box):
    own = grid.crop(box)
    point = tuple(own.to_lps(np.floor_divide(own.shape_zyx, 2)).round(1).tolist())
    finding = Finding(point_mm=point, score=0.97, volume_ml=0.5, side="left", level="lobar")
    return Embolus(finding, own, np.ones(own.shape_zyx, bool))


def outputs(folder, written=None, clots=CLOTS, **fields):
    (series,) = find_series([folder / "scan"])
    emboli = tuple(embolus((written or body()).grid, box) for box in clots)
    verdict = Verdict.SUSPECTED if emboli else Verdict.NOT_DETECTED
    findings = tuple(each.finding for each in emboli)
    result = result_for(
        series, verdict, findings=findings, model="größe", model_version="1", backend="cpu", **fields
    )
    evidence = Evidence.decode(Evidence(emboli).encode())
    return result, write_outputs(
        series, Analysis(result, read_volume(series), evidence), folder / "out", nifti=True
    )


def objects(files):
    return [*files["key_images"], *(files[kind] for kind in ("seg", "sr") if kind in files)]


def assert_valid(files):
    for path in objects(files):
        said = subprocess.run([program("dciodvfy"), path], capture_output=True, text=True, errors="replace")
        assert [line for line in said.stderr.splitlines() if line.startswith("Error")] == [], path


def seg_points(path):
    """Each segment's voxels in the patient, by the standard's own equation."""
    seg, points = pydicom.dcmread(path), {}
    shared = seg.SharedFunctionalGroupsSequence[0]
    across, down = np.reshape(shared.PlaneOrientationSequence[0].ImageOrientationPatient, (2, 3))
    steps = np.array([down, across]) * np.array(shared.PixelMeasuresSequence[0].PixelSpacing)[:, None]
    for frame, groups in zip(seg.pixel_array, seg.PerFrameFunctionalGroupsSequence, strict=True):
        found = groups.PlanePositionSequence[0].ImagePositionPatient + np.argwhere(frame) @ steps
        points.setdefault(groups.SegmentIdentificationSequence[0].ReferencedSegmentNumber, []).extend(found)
    return points


def assert_fills(points_lps, grid, box):
    expected = np.zeros(grid.shape_zyx, bool)
    expected[box] = True
    indices = grid.to_index(points_lps)
    np.testing.assert_allclose(indices, indices.round(), atol=0.01)
    assert sorted(indices.round().tolist()) == np.argwhere(expected).tolist()


@settings(max_examples=12)
@given(st.tuples(signs, signs, signs), st.sampled_from([0, 20]), st.sampled_from([0, 3, 90]), st.booleans())
def test_masks_lie_where_the_clots_do_in_any_orientation(tmp_path_factory, flips, tilt, turn, multi_frame):
    affine, folder = AFFINE * [*flips, 1], tmp_path_factory.mktemp("turned")
    affine[:3, 1:3] = Rotation.from_euler("x", tilt, degrees=True).as_matrix() @ affine[:3, 1:3]
    affine[:3, :3] = Rotation.from_euler("z", turn, degrees=True).as_matrix() @ affine[:3, :3]
    written = body(affine=affine)
    files = write(folder / "scan", written)
    if multi_frame:
        join_frames(files)
    _, made = outputs(folder, written)
    mask, points = nibabel.load(made["nifti"]), seg_points(made["seg"])
    for number, box in enumerate(CLOTS, 1):
        assert_fills(points[number], written.grid, box)
        ras = nibabel.affines.apply_affine(mask.affine, np.argwhere(np.asarray(mask.dataobj) == number))
        assert_fills(ras * (-1, -1, 1), written.grid, box)


@pytest.mark.parametrize("form", ["plain", "multi-frame", "gap", "no findings"])
def test_objects_are_valid_and_join_the_source_study(tmp_path, form):
    files = write(tmp_path / "scan")
    source = pydicom.dcmread(files[2])
    if form == "multi-frame":
        join_frames(files)
    if form == "gap":
        files[3].unlink()
    _, made = outputs(tmp_path, clots=() if form == "no findings" else CLOTS)
    assert_valid(made)
    assert (len(made["key_images"]), "seg" in made) == ((1, False) if form == "no findings" else (3, True))
    for dataset in map(pydicom.dcmread, objects(made)):
        for keyword in ("StudyInstanceUID", "PatientID", "PatientName", "AccessionNumber", "StudyDate"):
            assert dataset[keyword] == source[keyword]
        assert NOTICE in [each.ContributionDescription for each in dataset.ContributingEquipmentSequence]
    if form == "plain":
        frames = pydicom.dcmread(made["seg"]).PerFrameFunctionalGroupsSequence
        cited = {
            f.DerivationImageSequence[0].SourceImageSequence[0].ReferencedSOPInstanceUID: f for f in frames
        }
        assert (
            cited[source.SOPInstanceUID].PlanePositionSequence[0].ImagePositionPatient
            == source.ImagePositionPatient
        )
    for series in find_series([tmp_path / "out"]):
        assert series.headers[0].refusal.what == "Clotwatch's own output"


def test_report_states_each_finding_and_what_it_replaces(tmp_path):
    write(tmp_path / "scan")
    first, earlier = outputs(tmp_path, clots=())
    result, made = outputs(
        tmp_path, replaces=Replaced(id=first.id, verdict=first.verdict, finished_at=first.finished_at)
    )
    report = pydicom.dcmread(made["sr"])
    cited = report.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0].ReferencedSOPSequence[0]
    assert cited.ReferencedSOPInstanceUID == pydicom.dcmread(earlier["sr"]).SOPInstanceUID
    points = [element.value for element in report.iterall() if element.keyword == "GraphicData"]
    np.testing.assert_allclose(points, [finding.point_mm for finding in result.findings], atol=1e-3)
    said = subprocess.check_output(
        [program("dsrdump"), "+Pl", made["sr"]], text=True, stderr=subprocess.DEVNULL
    )
    for words in ('"Volume")="0.5"', '"Probability")="0.97"', '"Left"', "Correction: this replaces", NOTICE):
        assert words in said


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_anonymised_source_gets_uids_of_our_own_and_no_invalid_date(tmp_path):
    spoilt = {"StudyDate": "00000000", "PatientBirthDate": "2020", "StudyTime": "noon", "SOPInstanceUID": "0"}
    write(tmp_path / "scan", **ANONYMISED | spoilt, FrameOfReferenceUID="0")
    _, made = outputs(tmp_path)
    assert_valid(made)
    ((uid, date),) = {
        (dataset.StudyInstanceUID, dataset.StudyDate) for dataset in map(pydicom.dcmread, objects(made))
    }
    assert (len(uid) > 30, date) == (True, "")


@pytest.mark.parametrize(
    ("character_set", "name"),
    [
        ("ISO_IR 100", "Müller^<b>Jörg"),
        (["", "ISO 2022 IR 87"], "Yamada^<b>=山田^太郎"),
        ("ISO_IR 192", "王^<b>"),
    ],
)
def test_names_keep_their_encoding_and_stay_text(tmp_path, character_set, name):
    write(tmp_path / "scan", SpecificCharacterSet=character_set, PatientName=name)
    _, made = outputs(tmp_path)
    for dataset in map(pydicom.dcmread, objects(made)):
        assert (dataset.SpecificCharacterSet, dataset.PatientName) == (character_set, name)
    page = Path(made["report"]).read_text()
    assert name.replace("^", " ").replace("<b>", "&lt;b&gt;") in page
    assert "http" not in re.sub(r"http-equiv|base64,[\w+/=]+", "", page)


def test_series_without_a_volume_still_gets_its_summary(tmp_path):
    (series,) = find_series(write(tmp_path / "scan")[:1])
    result = result_for(series, Verdict.NOT_ASSESSABLE, reason="only one slice", model="m", backend="cpu")
    made = write_outputs(series, Analysis(result), tmp_path / "out")
    assert_valid(made)
    assert made.keys() == {"key_images", "report", "sr"}


@pytest.mark.parametrize(
    ("plane", "seen_at"), [(views.AXIAL, (70, 60)), (views.CORONAL, (70, 20)), (views.SAGITTAL, (60, 20))]
)
def test_left_back_and_head_are_drawn_where_the_letters_say(plane, seen_at):
    """A spot 20 mm to the left, 10 to the back and 30 towards the head, outlined and not covered."""
    grid = Grid.upright((-50, -50, -50), (50, 50, 50), 1)
    spot, hu = embolus(grid, np.s_[77:84, 57:64, 67:74]), np.full(grid.shape_zyx, -1000, np.int16)
    hu[77:84, 57:64, 67:74] = 1000
    centre = np.multiply((20, 10, 30), np.cross(plane.right, plane.down) != 0).astype(float)
    picture = views.draw_section(
        views.View(plane, centre, 100, 400), type(body())(hu, grid, 1), spot, (100, 700)
    )
    x, y = 4 * np.array(seen_at)
    assert (np.asarray(picture)[y - 10 : y + 10, x - 10 : x + 10] == 255).all()
    assert views.MARK in [picture.getpixel((x + step, y)) for step in range(14, 30)]


def test_published_schema_is_that_of_the_results(tmp_path):
    write(tmp_path / "scan")
    result, made = outputs(tmp_path)
    schema = json.loads(SCHEMA.read_text())
    assert schema == json.loads(json.dumps(msgspec.json.schema(Result)))
    jsonschema.validate(json.loads(msgspec.json.encode(msgspec.structs.replace(result, files=made))), schema)
