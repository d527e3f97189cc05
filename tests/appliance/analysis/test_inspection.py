"""The picture is checked against the header, and only a certain other body part is skipped."""

from dataclasses import replace

import imagecodecs
import numpy as np
import pytest
from pydicom import uid

from appliance.analysis.anatomy.segmentation import Anatomy
from appliance.analysis.anatomy.structures import LUNGS
from appliance.analysis.quality import gate
from appliance.analysis.quality.compression import measure_compression
from appliance.analysis.quality.inspection import inspect_scan
from appliance.imaging.grid import Grid
from appliance.imaging.pixels import clip_hounsfield
from appliance.imaging.volume import Volume
from tests.appliance.analysis.cuts import slices, true_anatomy
from tests.appliance.imaging.scans import compress, read, write

BELLY = {150: -100, 120: 50}
HEAD = {90: -100, 84: 1200, 76: 30}


def limb(layers, length_mm=300, **fields):
    """Noisy rings of tissue, given as HU by radius in mm."""
    grid = Grid.upright((-160, -160, 0), (160, 160, length_mm - 1), 4)
    radius_mm = np.hypot(*np.mgrid[-160:161:4, -160:161:4])
    hu = np.random.default_rng(0).normal(0, 15, grid.shape_zyx) - 1000
    for outer_mm, layer_hu in layers.items():
        hu[:, radius_mm < outer_mm] += layer_hu - hu[:, radius_mm < outer_mm].mean()
    return Volume(clip_hounsfield(hu), grid, 1, **fields)


def scaled(volume, factor):
    return replace(volume, grid=Grid(volume.hu.shape, volume.grid.affine * [1, factor, factor, 1]))


def judged(volume, anatomy=None):
    """Without an anatomy, it is as if the network had recognised nothing."""
    anatomy = anatomy or Anatomy(volume.grid, np.zeros(volume.hu.shape, np.uint8))
    return gate.judge(inspect_scan(volume, anatomy, None).flaws, found=False)


@pytest.mark.parametrize(
    ("scan", "verdict", "named"),
    [
        (limb(BELLY), "skipped", "no heart, and little or no lung"),
        (limb(HEAD, 100), "skipped", "shows a head"),
        (limb(BELLY, 32), "not_assessable", "32 mm long"),
        (limb(BELLY, defects=("slices 9 to 70 are missing",)), "not_assessable", "Slices 9 to 70"),
        (scaled(limb(BELLY), 0.1), "not_assessable", "field of view of 32 mm"),
    ],
)
def test_little_lung_is_another_body_part_only_in_a_sound_series(scan, verdict, named):
    found, reason = judged(scan)
    assert (found, named in reason) == (verdict, True)


@pytest.mark.parametrize("factor", [1, 0.4, 0.1])
def test_a_chest_that_the_network_misses_is_not_skipped_whatever_its_size(clear_phantom, factor):
    verdict, reason = judged(scaled(clear_phantom.volume, factor))
    assert (verdict, "field of view of" in reason) == ("not_assessable", True)


def test_dense_lungs_that_the_network_misses_are_taken_from_the_pixels(clear_phantom):
    volume, lung = clear_phantom.volume, np.isin(clear_phantom.structures, LUNGS)
    true = true_anatomy(clear_phantom, volume)
    dense = replace(volume, hu=np.where(lung, volume.hu.clip(-340), volume.hu))
    inspection = inspect_scan(dense, Anatomy(true.grid, true.labels * ~true.mask(*LUNGS)), None)
    assert gate.judge(inspection.flaws, found=False) == ("not_detected", None)
    assert inspection.anatomy.lung_ml == pytest.approx(true.lung_ml, rel=0.3)


@pytest.mark.parametrize(
    ("slope", "intercept"), [(1, -1024), (1, 1024), (1, 200), (1, -100), (2, 1024), (0.5, -512), (-1, 0)]
)
def test_a_wrong_rescale_is_named(clear_phantom, slope, intercept):
    volume = slices(clear_phantom.volume, 80, 110)
    verdict, reason = judged(replace(volume, hu=clip_hounsfield(volume.hu * float(slope) + intercept)))
    assert (verdict, "contradict their rescale tags" in reason) == ("not_assessable", True)


@pytest.mark.parametrize(
    ("stated", "verdict", "flaws"),
    [(8, "not_detected", 0), (47, "not_detected", 1), (150, "not_assessable", 1)],
)
def test_a_stated_compression_ratio_limits_and_then_bars(tmp_path, stated, verdict, flaws):
    write(tmp_path, LossyImageCompression="01", LossyImageCompressionRatio=stated)
    found = list(gate.compression_flaws(measure_compression(read(tmp_path))))
    assert (gate.judge(found, found=False)[0], len(found)) == (verdict, flaws)
    assert gate.judge(found, found=True)[0] == "suspected"


def test_heavy_compression_shows_without_its_tags_and_after_decompression(tmp_path, clear_phantom):
    def squeeze(stored):
        return imagecodecs.jpeg2k_encode(stored, 38, bitspersample=12, reversible=False, codecformat="j2k")

    part = slices(clear_phantom.volume, 90, 94)
    compress(write(tmp_path, part), uid.JPEG2000, squeeze)
    volume = read(tmp_path)
    assert min(image.pixels.lossy_ratio for image in volume.images) > gate.MAX_COMPRESSION
    assert measure_compression(replace(volume, images=())) > gate.MAX_COMPRESSION
    assert measure_compression(part) == 1
