import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from engines.arrays import to_host
from engines.kernels import separable
from engines.kernels.resample import (
    apply_windows,
    resample,
    resample_fused,
    resample_plain,
    resample_windows,
    resample_windows_fused,
)

SHAPE = (13, 29, 41)
WINDOWS = ((-1000.0, 400.0), (0.0, 500.0))


def affine(matrix, offset):
    return np.block([[np.asarray(matrix, float), np.reshape(offset, (3, 1))], [0, 0, 0, 1]])


MAPS = {
    "identity": np.eye(4),
    "scaled": affine(np.diag([0.7, 1.4, 1.4]), (-1.2, 0.3, -5)),
    "permuted and flipped": affine([[0, 0, -0.6], [3, 0, 0], [0, -1.5, 0]], (20, 0, 44)),
    "tilted gantry": affine([[1, 0.3, 0], [0, 1, 0], [0, 0, 1]], (0.05, 0, 10)),
    "oblique": affine(Rotation.from_rotvec([0.3, -0.2, 0.5]).as_matrix(), (9, -3, 4)),
    "far outside": affine(np.eye(3), (0, 1e6, 0)),
}
each_map = pytest.mark.parametrize("index_map", MAPS.values(), ids=MAPS)


@pytest.mark.parametrize("method", [resample, resample_plain])
@each_map
def test_ramp_is_reproduced_inside_and_air_lies_outside(method, index_map):
    slope, source = np.array([7, -3, 2]), np.array([21, 37, 45])
    ramp = (np.moveaxis(np.indices(source), 0, -1) @ slope).astype(np.int16)
    position = np.moveaxis(np.indices(SHAPE), 0, -1) @ index_map[:3, :3].T + index_map[:3, 3]
    nearest = position.clip(0, source - 1)
    inside = (np.abs(position - nearest) <= separable.EDGE_TOLERANCE).all(axis=-1)

    out = method(ramp, index_map, SHAPE)
    assert out.dtype == np.float32
    np.testing.assert_allclose(out, np.where(inside, nearest @ slope, -1024), atol=1e-3)


@pytest.mark.parametrize("error", [-1e-4, 1e-4])
def test_rounding_never_turns_the_outermost_voxels_to_air(xp, hu, error):
    for method, source in ((resample, hu), (resample_plain, hu), (resample_fused, xp.asarray(hu))):
        np.testing.assert_allclose(
            to_host(method(source, affine(np.eye(3), [error] * 3), hu.shape)), hu, atol=1
        )


@given(
    order=st.permutations(range(3)),
    steps=st.tuples(*[st.sampled_from([-3, -1, -0.35, 0.35, 0.8, 1, 4.25])] * 3),
    offset=st.tuples(*[st.integers(-8, 24).map(lambda n: n / 4)] * 3),
    source=st.tuples(*[st.integers(1, 12)] * 3),
)
def test_separable_path_matches_the_plain_definition(order, steps, offset, source):
    hu = np.random.default_rng(0).integers(-32768, 32767, source, dtype=np.int16)
    index_map = affine(np.diag(steps)[:, order], offset)
    assert separable.is_separable(index_map, SHAPE)
    np.testing.assert_allclose(
        resample(hu, index_map, SHAPE), resample_plain(hu, index_map, SHAPE), atol=0.05
    )


def test_slabs_join_up_and_leave_a_float_source_unchanged(hu, monkeypatch):
    monkeypatch.setattr(separable, "_SLAB_VOXELS", 5000)
    source = hu.astype(np.float32)
    expected = resample_plain(hu, MAPS["scaled"], SHAPE)
    np.testing.assert_allclose(resample(source, MAPS["scaled"], SHAPE), expected, atol=0.01)
    np.testing.assert_array_equal(source, hu)


def test_slight_tilt_counts_once_it_adds_up():
    index_map = affine([[1, 1e-5, 0], [0, 1, 0], [0, 0, 1]], (0, 0, 0))
    assert separable.is_separable(index_map, (10, 10, 10))
    assert not separable.is_separable(index_map, (10, 500, 10))


def test_windows_run_from_zero_to_one():
    out = np.empty((2, 1, 1, 4), np.float32)
    resample_windows(np.int16([[[-1024, -300, 250, 900]]]), np.eye(4), WINDOWS, out=out)
    np.testing.assert_allclose(out.squeeze(), [[0, 0.5, 1250 / 1400, 1], [0, 0, 0.5, 1]], atol=1e-6)


@each_map
def test_fused_kernels_match_the_plain_definitions(xp, hu, index_map):
    expected, windowed = resample_plain(hu, index_map, SHAPE), np.empty((2, *SHAPE), np.float32)
    apply_windows(expected, WINDOWS, out=windowed)
    source, out = xp.asarray(hu), xp.full((2, *SHAPE), np.nan, np.float16)

    resample_windows_fused(source, index_map, WINDOWS, out=out)
    np.testing.assert_allclose(to_host(out), windowed, atol=4e-4)
    np.testing.assert_allclose(to_host(resample_fused(source, index_map, SHAPE)), expected, atol=0.05)


@each_map
@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_strided_source_of_any_type_is_resampled_on_its_own_device(xp, hu, index_map, dtype):
    source, (expected, out) = xp.asarray(hu, dtype), (m.empty((2, *SHAPE), np.float16) for m in (np, xp))
    apply_windows(resample_plain(hu[::-1, 1:], index_map, SHAPE), WINDOWS, out=expected)
    resample_windows(source[::-1, 1:], index_map, WINDOWS, out=out)
    np.testing.assert_allclose(to_host(out), expected, atol=1e-3)
