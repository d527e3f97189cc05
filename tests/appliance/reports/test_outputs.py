"""The DICOM objects, the report and the mask, read back by other means than wrote them."""

import json
import re
import subprocess
from pathlib import Path

import highdicom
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
from appliance.domain.result import (
    NOTICE,
    Caliper,
    Extent,
    Finding,
    Heart,
    Replaced,
    Result,
    Verdict,
    result_for,
)
from appliance.imaging.reader import read_volume
from appliance.imaging.series import find_series
from appliance.reports.outputs import write_outputs
from tests.appliance.imaging.scans import AFFINE, ANONYMISED, body, join_frames, write
from tests.appliance.peers import program

#: Of the written volume. No flip or swap of axes maps them onto themselves.
CLOTS = (np.s_[2:5, 6:10, 8:15], np.s_[7:9, 20:23, 28:31])
CALIPERS = {"rv": [(2, 3, 4), (2, 20, 30)], "lv": [(6, 10, 5), (6, 21, 25)], "trunk": [(0, 9, 2), (9, 9, 12)]}
SCHEMA = Path(__file__).parents[3] / "docs" / "result.schema.json"
signs = st.sampled_from([1, -1])


def embolus(grid, box):
    own = grid.crop(box)
    point = tuple(own.to_lps(np.floor_divide(own.shape_zyx, 2)).round(1).tolist())
    finding = Finding(
        point_mm=point, score=0.97, volume_ml=0.5, side="left", level="lobar", artery="left lower lobe"
    )
    return Embolus(finding, own, np.ones(own.shape_zyx, bool))


def severe(grid):
    """The fields of a saddle embolus with a strained heart, whose calipers run between these voxels."""
    calipers = (Caliper(site, *map(tuple, grid.to_lps(ends).tolist())) for site, ends in CALIPERS.items())
    extent = Extent(level="central", sides="bilateral", saddle=True, obstruction_percent=55)
    return {"extent": extent, "heart": Heart.of(calipers)}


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
    _, made = outputs(tmp_path, **{"clots": ()} if form == "no findings" else severe(body().grid))
    assert_valid(made)
    assert (len(made["key_images"]), "seg" in made) == ((1, False) if form == "no findings" else (4, True))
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
    for series in find_series(map(Path, objects(made))):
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


def test_report_codes_the_sites_and_points_at_the_source_images(tmp_path):
    sources = [pydicom.dcmread(file).SOPInstanceUID for file in write(tmp_path / "scan")]
    result, made = outputs(tmp_path, **severe(body().grid))
    content = highdicom.sr.srread(made["sr"]).content
    _, extent, heart = content.get_image_measurement_groups()
    assert (extent.finding_type.value, extent.finding_sites[0].laterality.meaning) == (
        "328511000119109",
        "Bilateral",
    )
    assert extent.get_measurements()[0].value == 55

    rv, lv, trunk, ratio = heart.get_measurements()
    assert (rv.value, lv.value, ratio.value) == (
        result.heart.rv_mm,
        result.heart.lv_mm,
        result.heart.rv_lv_ratio,
    )
    assert [each.finding_sites[0].value.value for each in (rv, lv, trunk)] == [
        "53085002",
        "87878005",
        "45341000",
    ]
    (line,), (oblique,) = rv.referenced_coordinates, trunk.referenced_coordinates
    np.testing.assert_allclose(line.value, [(4.5, 3.5), (30.5, 20.5)], atol=0.01)
    assert line.ContentSequence[0].referenced_sop_instance_uid == sources[2]
    assert oblique.ValueType == "SCOORD3D"

    for group, z in zip(content.get_volumetric_roi_measurement_groups(), (3, 8), strict=True):
        assert [site.value.value for site in group.finding_sites] == ["81040000", "90572001"]
        assert group.get_measurements()[0].referenced_images[0].referenced_sop_instance_uid == sources[z]
    texts = [each.value for each in pydicom.dcmread(made["sr"]).iterall() if each.keyword == "TextValue"]
    assert {result.summary, "Clotwatch"} <= set(texts)
    assert result.summary in Path(made["report"]).read_text()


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
        ("ISO_IR 192", "王\u3000小\u00a0东\u200c^<b>"),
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


def test_what_is_made_from_lossy_images_says_so(tmp_path):
    write(tmp_path / "scan", LossyImageCompression="01")
    _, made = outputs(tmp_path)
    marks = {pydicom.dcmread(file).LossyImageCompression for file in (made["seg"], *made["key_images"])}
    assert marks == {"01"}


def test_series_without_a_volume_still_gets_its_summary(tmp_path):
    (series,) = find_series(write(tmp_path / "scan")[:1])
    result = result_for(series, Verdict.NOT_ASSESSABLE, reason="only one slice", model="m", backend="cpu")
    made = write_outputs(series, Analysis(result), tmp_path / "out")
    assert_valid(made)
    assert made.keys() == {"key_images", "report", "sr"}


def test_published_schema_is_that_of_the_results(tmp_path):
    write(tmp_path / "scan")
    result, made = outputs(tmp_path)
    schema = json.loads(SCHEMA.read_text())
    assert schema == json.loads(json.dumps(msgspec.json.schema(Result)))
    jsonschema.validate(json.loads(msgspec.json.encode(msgspec.structs.replace(result, files=made))), schema)
