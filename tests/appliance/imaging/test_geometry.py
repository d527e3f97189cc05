"""Every voxel keeps its place in the patient."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from appliance.errors import UnreadableSeriesError
from appliance.imaging.spacing import number_slices
from tests.appliance.imaging.scans import AFFINE, SHAPE, body, edit, read, write

signs = st.sampled_from([1, -1])


def move(axis, mm):
    def change(image, _):
        image.ImagePositionPatient[axis] += mm

    return change


@given(
    flips=st.tuples(signs, signs, signs),
    tilt=st.integers(-25, 25),
    turn=st.sampled_from([0, 3, 90, 180]),
    lean=st.integers(-8, 8),
)
def test_any_orientation_keeps_each_voxel_in_place(tmp_path_factory, flips, tilt, turn, lean):
    affine = AFFINE * [*flips, 1]
    affine[:3, 1:3] = Rotation.from_euler("x", tilt, degrees=True).as_matrix() @ affine[:3, 1:3]
    affine[:3, :3] = Rotation.from_euler("zy", [turn, lean], degrees=True).as_matrix() @ affine[:3, :3]
    written, folder = body(shape=(4, 32, 40), affine=affine), tmp_path_factory.mktemp("turned")
    write(folder, written)
    found = read(folder)
    indices = np.indices(written.hu.shape).reshape(3, -1).T
    there = found.grid.to_index(written.grid.to_lps(indices))
    np.testing.assert_allclose(there, there.round(), atol=1e-4)
    np.testing.assert_array_equal(found.hu[tuple(there.round().astype(int).T)], written.hu.ravel())
    assert found.grid.affine[2, 0] > 0
    assert not found.defects


@given(
    step=st.sampled_from([0.5, 0.625, 0.7, 1.25, 3.0]),
    decimals=st.integers(1, 4),
    missing=st.sets(st.integers(1, 298), max_size=60),
    run=st.integers(0, 40),
)
def test_rounded_positions_with_gaps_give_true_slice_numbers(step, decimals, missing, run):
    numbers = np.setdiff1d(np.arange(300), [*missing, *range(100, 100 + run)])
    indices, even = number_slices(np.round(numbers * step - 812.33, decimals))
    assert even
    np.testing.assert_array_equal(indices, numbers)


@pytest.mark.parametrize(("thickness", "slice_mm"), [(5, 5), (2, 2.5), (None, 2.5)])
def test_slice_mm_is_the_larger_of_thickness_and_step(tmp_path, thickness, slice_mm):
    write(tmp_path, SliceThickness=thickness)
    volume = read(tmp_path)
    assert (volume.slice_mm, volume.defects) == (slice_mm, ())


def test_large_matrix(tmp_path):
    volume = body(shape=(2, 1024, 768))
    write(tmp_path, volume)
    np.testing.assert_array_equal(read(tmp_path).hu, volume.hu)


def test_slice_off_the_grid_is_a_defect(tmp_path):
    edit(write(tmp_path)[5:6], move(2, 2.0))
    volume = read(tmp_path)
    assert volume.hu.shape == SHAPE
    assert "unevenly spaced (0.5 to 4.5 mm)" in volume.defects[0]


def test_end_slices_of_another_field_of_view_are_a_defect(tmp_path):
    edit(write(tmp_path)[-3:], PixelSpacing=[0.9, 0.9])
    assert "kept 3 of the slices out" in read(tmp_path).defects[0]


@pytest.mark.parametrize(
    ("axis", "mm", "cause"), [(0, 30, "do not line up"), (2, 1e6, "limit of 2500 mm"), (1, 1e9, "line up")]
)
def test_stray_position_is_refused(tmp_path, axis, mm, cause):
    edit(write(tmp_path)[5:6], move(axis, mm))
    with pytest.raises(UnreadableSeriesError, match=cause):
        read(tmp_path)


def test_gap_too_wide_to_hold_in_memory_is_refused(tmp_path):
    edit(write(tmp_path, Rows=2048, Columns=2048)[-1:], move(2, 2000))
    with pytest.raises(UnreadableSeriesError, match="812 slices of 2048 x 2048 are past the limit"):
        read(tmp_path)


@pytest.mark.parametrize("lost", [None, 3, 9])
def test_contiguous_slices_of_two_thicknesses_are_whole_unless_one_is_lost(tmp_path, lost):
    def thicken_the_top(image, z):
        image.SliceThickness = 1 if z < 7 else 2
        image.ImagePositionPatient = [0, 0, z if z < 7 else 2 * z - 6.5]

    files = edit(write(tmp_path), thicken_the_top)
    if lost:
        files[lost].unlink()
    volume = read(tmp_path)
    assert (volume.slice_mm, "missing" in str(volume.defects)) == (2, bool(lost))
