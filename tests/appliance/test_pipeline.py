"""The shipped model, on phantoms that it did not train on."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from appliance.demo.dicom import write_series
from appliance.demo.phantom import make_phantom
from appliance.imaging.grid import Grid
from appliance.imaging.series import find_series
from tests.appliance.analysis.cuts import cropped, padded_circle, slices, turned


@pytest.fixture(scope="module")
def seen(analyser, clotted_phantom):
    return analyser.examine(clotted_phantom.volume)


def test_each_embolus_has_a_point_inside_it_on_its_side(seen, clotted_phantom):
    emboli, count = ndimage.label(clotted_phantom.clot, np.ones((3, 3, 3)))
    grid = clotted_phantom.volume.grid
    assert seen.verdict == "suspected"
    assert {emboli[grid.nearest_voxels(f.point_mm)] for f in seen.findings} == set(range(1, count + 1))
    assert [f.side for f in seen.findings] == [
        "left" if f.point_mm[0] > 0 else "right" for f in seen.findings
    ]


def test_findings_have_the_size_and_level_of_the_emboli(seen, clotted_phantom):
    found, true = seen.clot_mask(clotted_phantom.volume.grid), clotted_phantom.clot
    assert 2 * (found & true).sum() / (found.sum() + true.sum()) > 0.7
    largest, *others = sorted(seen.findings, key=lambda finding: -finding.volume_ml)
    assert largest.level in ("central", "lobar")
    assert "central" not in {finding.level for finding in others}


def test_clear_chest_is_not_detected(analyser, clear_phantom):
    clear = analyser.examine(clear_phantom.volume)
    assert (clear.verdict, clear.limitations, clear.quality.incomplete) == ("not_detected", (), False)
    assert clear.quality.artery_hu == pytest.approx(380, rel=0.05)


def test_a_breath_in_mid_scan_is_a_limitation(gate, clear_phantom):
    volume = clear_phantom.volume
    still, moved = np.array_split(volume.hu, 2)
    hu = np.concatenate([still, np.roll(moved, -round(6 / volume.grid.spacing_mm[1]), axis=1)])
    (limitation,) = gate.examine(replace(volume, hu=hu)).limitations
    assert limitation.startswith("breathing motion")


def test_findings_stay_put_however_the_voxels_are_stored(analyser, clotted_phantom, seen):
    volume = clotted_phantom.volume
    _, rows, columns = volume.hu.shape
    turn = np.array([[1, 0, 0, 0], [0, 0, -1, rows - 1], [0, -1, 0, columns - 1], [0, 0, 0, 1]])
    hu = np.ascontiguousarray(volume.hu[:, ::-1, ::-1].transpose(0, 2, 1))
    turned = analyser.examine(replace(volume, hu=hu, grid=Grid(hu.shape, volume.grid.affine @ turn)))
    outlined, again = (one.clot_mask(volume.grid) for one in (seen, turned))
    assert [outlined[volume.grid.nearest_voxels(f.point_mm)] for f in turned.findings] == [True] * len(
        seen.findings
    )
    assert (outlined & again).sum() > 0.85 * (outlined | again).sum()


@pytest.mark.parametrize(
    ("turn", "named"),
    [
        (np.diag([-1, 1, -1, 1]), "head and feet are swapped"),
        (np.diag([-1, 1, 1, 1])[[1, 0, 2, 3]], "lies on one side"),
    ],
)
def test_a_wrong_patient_position_is_named_and_the_trunk_is_still_found(gate, clear_phantom, turn, named):
    result = gate.examine(turned(clear_phantom.volume, turn))
    assert (result.verdict, named in result.reason) == ("not_assessable", True)
    assert result.quality.artery_hu == pytest.approx(380, rel=0.05)


def test_a_prone_patient_entered_as_supine_has_findings_without_sides(analyser, clotted_phantom, seen):
    prone = turned(clotted_phantom.volume, np.diag([-1, -1, 1, 1]))
    result = analyser.examine(prone)
    assert (result.verdict, {finding.side for finding in result.findings}) == ("suspected", {None})
    assert "front and back are swapped" in result.limitations[0]
    outlined = seen.clot_mask(clotted_phantom.volume.grid)
    assert result.clot_mask(prone.grid)[outlined].mean() > 0.95
    assert all(outlined[prone.grid.nearest_voxels(finding.point_mm)] for finding in result.findings)


def test_unenhanced_chest_is_never_suspected(analyser):
    plain = analyser.examine(make_phantom(3, clots=True, artery_hu=40).volume)
    assert (plain.verdict, plain.findings) == ("not_assessable", ())
    assert "contrast" in plain.reason


@pytest.mark.parametrize(("start", "stop"), [(0, 0.5), (0.5, 1), (0.4, 0.7), (0.9, 1), (0.5, 0.52)])
def test_part_of_a_chest_is_never_not_detected(gate, clear_phantom, start, stop):
    count = len(clear_phantom.volume.hu)
    part = gate.examine(slices(clear_phantom.volume, int(start * count), int(stop * count)))
    assert (part.verdict, part.quality.incomplete) == ("not_assessable", True)


@pytest.mark.parametrize("padding_hu", [-1024, 0])
def test_a_field_of_view_around_the_heart_is_never_not_detected(gate, clear_phantom, padding_hu):
    cardiac = gate.examine(padded_circle(clear_phantom.volume, 90, padding_hu))
    assert cardiac.verdict == "not_assessable"
    assert "lung sides cut off" in cardiac.reason


@pytest.mark.parametrize(("start", "stop"), [(0, 0.5), (0, 0.6), (0, 0.7), (0.35, 1), (0.45, 1)])
def test_one_side_of_a_chest_is_never_not_detected(gate, clear_phantom, start, stop):
    columns = clear_phantom.volume.hu.shape[2]
    side = cropped(clear_phantom.volume, 2, int(start * columns), int(stop * columns))
    assert gate.examine(side).verdict == "not_assessable"


@pytest.mark.parametrize(("reader", "verdict"), [("gate", "not_assessable"), ("analyser", "suspected")])
def test_a_missing_slice_bars_not_detected_but_not_suspected(
    clotted_phantom, request, tmp_path, reader, verdict
):
    write_series(clotted_phantom.volume, tmp_path, seed=3)[40].unlink()
    result = request.getfixturevalue(reader).analyse(*find_series([tmp_path])).result
    assert (result.verdict, result.quality.incomplete) == (verdict, True)
    assert ["missing" in cause for cause in (result.reason, *result.limitations) if cause] == [True]


def test_a_strained_heart_has_a_raised_ratio_and_a_normal_one_has_not(gate, clear_phantom):
    """Their painted ventricles have ratios of 1.5 and 0.9."""
    strained, normal = (gate.examine(it.volume).heart for it in (make_phantom(0, strain=1), clear_phantom))
    assert (strained.rv_lv_ratio, normal.rv_lv_ratio) == pytest.approx((1.5, 0.9), abs=0.15)
    assert normal.trunk_mm == pytest.approx(25, abs=3)
