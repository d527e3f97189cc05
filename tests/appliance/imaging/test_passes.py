"""Repeated positions: copies are dropped, and passes are never shuffled together."""

import shutil

import numpy as np
import pytest

from appliance.errors import UnreadableSeriesError
from appliance.imaging.series import find_series
from tests.appliance.imaging.scans import (
    AFFINE,
    ANONYMISED,
    SHAPE,
    assert_same,
    body,
    copy,
    edit,
    item,
    join_frames,
    read,
    renew_uid,
    write,
)


def write_pass(folder, volume, acquisition):
    return edit(write(folder, volume), renew_uid, AcquisitionNumber=acquisition)


def test_series_sent_again_counts_once(tmp_path):
    files = write(tmp_path / "first")
    shutil.copytree(tmp_path / "first", tmp_path / "second")
    copy(files, tmp_path / "third")
    assert find_series([tmp_path])[0].slices == SHAPE[0]
    assert_same(read(tmp_path), body())


def test_few_retaken_positions_keep_the_first_take(tmp_path):
    write(tmp_path / "scan")
    write_pass(tmp_path / "retake", body(2, shape=(3, 32, 40)), 2)
    volume = read(tmp_path)
    assert_same(volume, body())
    assert "repeat 3 of the positions" in volume.notes[0]


@pytest.mark.parametrize(
    "number", [lambda z: z, lambda z: z // 4, lambda z: z % 2], ids=["each", "blocks", "odd"]
)
def test_acquisition_number_changing_along_a_stack_does_not_split_it(tmp_path, number):
    def vary(image, z):
        image.AcquisitionNumber, image.Exposure = number(z), 100 + z

    edit(write(tmp_path, SeriesNumber=""), vary)
    volume = read(tmp_path)
    assert_same(volume, body())
    assert not volume.notes


@pytest.mark.parametrize("offset_mm", [0, 0.6, 5])
@pytest.mark.parametrize(("enhanced", "plain"), [(1, 2), (2, 1)])
def test_enhanced_pass_is_used_and_named(tmp_path, enhanced, plain, offset_mm):
    shifted = AFFINE + np.outer([0, 0, offset_mm, 0], [0, 0, 0, 1])
    write(tmp_path / "enhanced", AcquisitionNumber=enhanced)
    write_pass(tmp_path / "plain", body(2, affine=shifted, artery_hu=0), plain)
    volume = read(tmp_path)
    assert_same(volume, body())
    assert f"2 passes over the same positions; acquisition {enhanced} was used" in volume.notes[0]


def test_gap_is_not_filled_from_the_other_pass(tmp_path):
    write(tmp_path / "enhanced")[5].unlink()
    write_pass(tmp_path / "plain", body(2, artery_hu=0), 2)
    assert "slice 6 is missing" in read(tmp_path).defects[0]


def test_scans_that_no_header_tells_apart_are_refused(tmp_path):
    write(tmp_path / "one")
    write_pass(tmp_path / "another", body(2), 1)
    with pytest.raises(UnreadableSeriesError, match="12 positions hold different images"):
        read(tmp_path)


def test_angiogram_is_preferred_to_a_longer_venous_pass(tmp_path):
    angiogram, venous = body(shape=(80, 32, 40)), body(shape=(200, 32, 40), artery_hu=100)
    venous.hu[80:, 12:28, 4:36] = 400  # The pelvis.
    write(tmp_path / "a", angiogram, AcquisitionNumber=1)
    write(tmp_path / "b", venous, AcquisitionNumber=2)
    assert_same(read(tmp_path), angiogram)


def test_passes_without_any_unique_uid_may_be_two_patients(tmp_path):
    for seed in (1, 2):
        write(tmp_path, seed=seed, AcquisitionNumber=seed, FrameOfReferenceUID="0", **ANONYMISED)
    with pytest.raises(UnreadableSeriesError, match="two patients"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("keyword", "plain", "enhanced", "named"),
    [
        ("NominalPercentageOfCardiacPhase", 40, 75, "cardiac phase 75%"),
        ("TemporalPositionIdentifier", 2, 1, "temporal position 1"),
        ("TriggerTime", 300, 700, "trigger delay 700 ms"),
        ("KVP", 140, 80, "tube voltage 80 kV"),
        ("AcquisitionTime", "120000", "120030", "acquisition time 120030"),
    ],
)
def test_any_tag_that_tells_two_passes_apart_will_do(tmp_path, keyword, plain, enhanced, named):
    write(tmp_path / "enhanced", **{keyword: enhanced})
    edit(write(tmp_path / "plain", body(2, artery_hu=0)), renew_uid, **{keyword: plain})
    volume = read(tmp_path)
    assert_same(volume, body())
    assert f"{named} was used" in volume.notes[0]


def test_the_enhanced_one_of_two_volumes_in_one_file_is_used(tmp_path):
    def number_the_volumes(image, _):
        # The frames of the two alternate in halves, as `join_frames` takes every other file first.
        for frame, groups in enumerate(image.PerFrameFunctionalGroupsSequence):
            groups.FrameContentSequence = item(TemporalPositionIndex=1 + frame // (SHAPE[0] // 2) % 2)

    files = write(tmp_path / "plain", body(2, artery_hu=0)) + write(tmp_path / "enhanced")
    edit([join_frames(files)], number_the_volumes)
    volume = read(tmp_path)
    assert_same(volume, body())
    assert "temporal position 2 was used" in volume.notes[0]


def test_noise_is_not_taken_for_contrast(tmp_path):
    noisy = body(2, artery_hu=0)
    noisy.hu[:, 3:-3, 3:-3] = np.random.default_rng(0).normal(40, 150, noisy.hu[:, 3:-3, 3:-3].shape)
    write(tmp_path / "enhanced", AcquisitionNumber=2)
    write_pass(tmp_path / "plain", noisy, 1)
    assert_same(read(tmp_path), body())
