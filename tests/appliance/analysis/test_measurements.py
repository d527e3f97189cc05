"""Contrast and coverage, on a phantom's true anatomy."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from appliance.analysis.anatomy.segmentation import Anatomy
from appliance.analysis.anatomy.structures import LUNGS, Structure
from appliance.analysis.emboli.maps import searched_part
from appliance.analysis.quality.contrast import measure_contrast
from appliance.analysis.quality.coverage import measure_coverage
from engines.tiling import plan_tiles
from tests.appliance.analysis.cuts import slices, true_anatomy


@pytest.mark.parametrize("filled", [0, 0.4, 0.7])
def test_a_saddle_embolus_never_makes_the_trunk_look_unenhanced(clear_phantom, filled):
    trunk = np.argwhere(clear_phantom.structures == Structure.TRUNK)
    hu = clear_phantom.volume.hu.copy()
    hu[tuple(trunk[trunk[:, 2] < np.quantile(trunk[:, 2], filled)].T)] = 40
    volume = replace(clear_phantom.volume, hu=hu)
    contrast = measure_contrast(volume, true_anatomy(clear_phantom, volume))
    assert contrast.in_trunk
    assert contrast.lumen_hu == pytest.approx(380, rel=0.05)
    assert contrast.dark_share == pytest.approx(filled, abs=0.15)


def test_noise_does_not_make_weak_contrast_pass(clear_phantom):
    hu = np.where(clear_phantom.structures == Structure.TRUNK, 170, clear_phantom.volume.hu)
    hu = hu + np.random.default_rng(0).normal(0, 120, hu.shape)
    noisy = replace(clear_phantom.volume, hu=hu.astype(np.int16))
    assert measure_contrast(noisy, true_anatomy(clear_phantom, noisy)).lumen_hu == pytest.approx(170, abs=6)


def test_noise_is_measured_in_the_lumen(clear_phantom):
    volume = clear_phantom.volume
    noisy = replace(
        volume, hu=volume.hu + np.random.default_rng(0).normal(0, 90, volume.hu.shape).astype(np.int16)
    )
    assert measure_contrast(noisy, true_anatomy(clear_phantom, volume)).noise_hu == pytest.approx(
        90, rel=0.15
    )


def test_a_scan_without_arteries_has_no_contrast_to_measure(clear_phantom):
    volume = slices(clear_phantom.volume, 0, 6)
    assert measure_contrast(volume, true_anatomy(clear_phantom, volume)) is None


def test_whole_lungs_are_not_cut_off(clear_phantom):
    coverage = measure_coverage(true_anatomy(clear_phantom, clear_phantom.volume), clear_phantom.volume)
    assert (coverage.bases, coverage.apices, coverage.sides) == (0, 0, 0)


@pytest.mark.parametrize("share", [0.3, 0.7])
def test_each_cut_end_is_measured_against_the_widest_section(clear_phantom, share):
    areas = np.isin(clear_phantom.structures, LUNGS).sum(axis=(1, 2))
    first, *_, last = np.flatnonzero(areas >= share * areas.max())
    volume = slices(clear_phantom.volume, first, last + 1)
    coverage = measure_coverage(true_anatomy(clear_phantom, volume), volume)
    assert (coverage.bases, coverage.apices) == pytest.approx((share, share), abs=0.06)


def test_a_main_artery_that_is_taken_for_something_else_is_still_searched(clear_phantom):
    true = true_anatomy(clear_phantom, clear_phantom.volume)
    arteries = true.mask(Structure.ARTERY)
    mistaken = Anatomy(true.grid, true.labels * ~arteries)
    assert mistaken.territory[ndimage.binary_erosion(arteries)].all()
    assert not mistaken.territory[0].any()


def test_the_tiles_cover_the_arteries_and_all_lung_but_its_rind(clear_phantom):
    anatomy = true_anatomy(clear_phantom, clear_phantom.volume)
    grid = anatomy.territory_grid(1)
    covered = np.zeros(grid.shape_zyx, bool)
    for tile in plan_tiles(grid.shape_zyx, (96, 104, 136), 8, searched_part(anatomy, grid)):
        covered[tile.region] = True
    inner = ndimage.minimum_filter(anatomy.mask(*LUNGS), 5) | anatomy.mask(Structure.TRUNK, Structure.ARTERY)
    assert covered[grid.nearest_voxels(anatomy.grid.to_lps(np.argwhere(inner)))].all()
    assert not covered.all()


def test_liver_that_is_taken_for_lung_is_no_lung_that_is_cut_off(clear_phantom):
    volume = clear_phantom.volume
    true = true_anatomy(clear_phantom, volume)
    labels, solid = true.labels.copy(), ndimage.binary_erosion(volume.hu[0, ::3, ::3] > -200, iterations=5)
    labels[0][solid] = Structure.RIGHT_LUNG
    assert solid.sum() > 1000
    assert measure_coverage(Anatomy(true.grid, labels), volume).bases < 0.05
