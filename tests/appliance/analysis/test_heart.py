"""The heart's calipers, on a heart of ellipsoids whose diameters are known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from appliance.analysis.anatomy.segmentation import Anatomy
from appliance.analysis.anatomy.structures import Chamber, Structure, split_parts
from appliance.analysis.heart.measurement import measure_heart
from appliance.imaging.grid import Grid
from appliance.imaging.volume import Volume
from tests.appliance.analysis.cuts import padded_circle, slices

GRID = Grid.spanning(np.array([-75.0, -75, -48]), np.array([75.0, 75, 75]), (42, 126, 126))
COARSE = Grid.upright(*GRID.bounds_lps(), 3)
TRUNK_MM = 28
TRUNK_LEVEL_MM = 54


def parts_on(grid, rv_mm, lv_mm, degrees):
    """The ventricles are widest on different slices, and the outflow tract is wider than either."""
    x, y, z = np.moveaxis(grid.to_lps(np.moveaxis(np.indices(grid.shape_zyx), 0, -1)), -1, 0)
    turn = np.radians(degrees)
    along, across = x * np.cos(turn) - y * np.sin(turn), x * np.sin(turn) + y * np.cos(turn)
    parts = np.zeros(grid.shape_zyx, np.uint8)
    for part, middle, sizes in (
        (Structure.AORTA, (-22, 8, 26), (36, 40, 36)),
        (Chamber.RIGHT_VENTRICLE, (5, -5 - rv_mm / 2, -12), (84, rv_mm, 56)),
        (Chamber.RIGHT_VENTRICLE, (0, -30, 22), (36, 62, 18)),
        (Chamber.RIGHT_VENTRICLE, (0, -25, 8), (24, 24, 30)),
        (Chamber.LEFT_VENTRICLE, (5, 5 + lv_mm / 2, -3), (80, lv_mm, 46)),
        (Chamber.LEFT_ATRIUM, (-50, 22, 20), (34, 40, 34)),
        (Structure.TRUNK, (0, 0, TRUNK_LEVEL_MM), (110, TRUNK_MM, TRUNK_MM)),
    ):
        offsets = zip((along, across, z), middle, sizes, strict=True)
        parts[sum((2 * (mm - at) / size) ** 2 for mm, at, size in offsets) <= 1] = part
    return parts


def heart(rv_mm=42, lv_mm=44, degrees=40, left_hu=280, right_hu=400.0, outlined_mm=0):
    """`outlined_mm` makes the anatomy's right ventricle too wide by that much, and its left too narrow."""
    labels, _ = split_parts(parts_on(GRID, rv_mm, lv_mm, degrees))
    hu = np.select([labels == Structure.VEIN, labels > 0], [left_hu, right_hu], 80)
    hu = ndimage.gaussian_filter(hu, (0, 0.7, 0.7)) + np.random.default_rng(0).normal(0, 30, hu.shape)
    outlines = parts_on(COARSE, rv_mm + outlined_mm, lv_mm - outlined_mm, degrees)
    return Volume(hu.astype(np.int16), GRID, 3), Anatomy(COARSE, *split_parts(outlines))


@pytest.fixture(scope="module")
def normal():
    return heart()


@pytest.mark.parametrize(("rv_mm", "lv_mm", "degrees"), [(34, 48, 20), (42, 44, 45), (56, 30, 70)])
def test_each_ventricle_is_measured_across_the_long_axis_on_its_own_slice(rv_mm, lv_mm, degrees):
    measured = measure_heart(*heart(rv_mm, lv_mm, degrees))
    assert (measured.rv_mm, measured.lv_mm) == pytest.approx((rv_mm, lv_mm), abs=2)
    assert measured.trunk_mm == pytest.approx(TRUNK_MM, abs=2)
    assert measured.reason is None
    rv, lv, _ = measured.calipers
    assert rv.start_mm[2] == rv.end_mm[2] < lv.start_mm[2] == lv.end_mm[2]


def test_the_scan_corrects_a_coarse_outline():
    measured = measure_heart(*heart(outlined_mm=5))
    assert (measured.rv_mm, measured.lv_mm) == pytest.approx((42, 44), abs=2.5)


@pytest.mark.parametrize("signs_lps", [(-1, -1, 1), (-1, 1, -1), (-1, 1, 1)])
def test_a_header_that_turns_or_mirrors_the_body_changes_no_diameter(normal, signs_lps):
    turned = [
        replace(it, grid=replace(it.grid, affine=np.diag([*signs_lps, 1]) @ it.grid.affine)) for it in normal
    ]
    measured, upright = measure_heart(*turned), measure_heart(*normal)
    assert (measured.rv_mm, measured.lv_mm) == pytest.approx((upright.rv_mm, upright.lv_mm), abs=1.1)


def test_a_saddle_embolus_does_not_narrow_the_trunk(normal):
    volume, anatomy = normal
    lumen = ndimage.binary_erosion(parts_on(GRID, 42, 44, 40) == Structure.TRUNK, np.ones((1, 9, 9)))
    clotted = replace(volume, hu=np.where(lumen, np.int16(50), volume.hu))
    assert measure_heart(clotted, anatomy).trunk_mm == pytest.approx(TRUNK_MM, abs=2)


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_dull_ventricle_gives_no_ratio_and_says_why(side):
    measured = measure_heart(*heart(**{f"{side}_hu": 115.0}))
    assert (measured.rv_mm, measured.lv_mm, measured.rv_lv_ratio) == (None, None, None)
    assert measured.reason == f"the {side} ventricle has too little contrast"
    assert [caliper.site for caliper in measured.calipers] == ["trunk"]


@pytest.mark.parametrize("cut", [lambda v: slices(v, 11, 42), lambda v: padded_circle(v, 38)])
def test_a_heart_that_is_cut_off_gives_no_ratio(normal, cut):
    volume, anatomy = cut(normal[0]), normal[1]
    scanned = ndimage.affine_transform(
        volume.hu > -1000, COARSE.index_map(volume.grid), 0, COARSE.shape_zyx, order=0
    )
    measured = measure_heart(volume, Anatomy(COARSE, anatomy.labels * scanned, anatomy.chambers * scanned))
    assert measured.rv_lv_ratio is None
    assert measured.reason.startswith("the right ventricle is cut off")


def test_a_ventricle_in_pieces_gives_no_ratio(normal):
    volume, anatomy = normal
    chambers = anatomy.chambers.copy()
    chambers[12] = 0
    measured = measure_heart(volume, replace(anatomy, chambers=chambers))
    assert (measured.rv_lv_ratio, measured.reason) == (None, "the right ventricle's outline is in doubt")


def test_a_stomach_that_is_taken_for_a_ventricle_is_not_measured(normal):
    volume, anatomy = normal
    parts = np.pad(np.maximum(anatomy.labels, anatomy.chambers), ((20, 0), (0, 0), (0, 0)))
    parts[:15, 10:27, 10:27] = Chamber.LEFT_VENTRICLE
    grid = COARSE.crop(np.s_[-20 : len(anatomy.labels), 0:51, 0:51])
    assert measure_heart(volume, Anatomy(grid, *split_parts(parts))) == measure_heart(*normal)


def test_a_model_without_chambers_still_measures_the_trunk(normal):
    measured = measure_heart(normal[0], replace(normal[1], chambers=None))
    assert measured.trunk_mm == pytest.approx(TRUNK_MM, abs=2)
    assert measured.reason == "this model does not outline the ventricles"


def test_an_empty_anatomy_gives_nothing(normal):
    nothing = np.zeros(COARSE.shape_zyx, np.uint8)
    measured = measure_heart(normal[0], Anatomy(COARSE, nothing, nothing))
    assert measured.calipers == ()
    assert measured.reason == "the right ventricle was not found; the trunk was not found"
