import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from appliance.imaging.grid import Grid


def oblique(seed):
    rng = np.random.default_rng(seed)
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_rotvec(rng.normal(size=3)).as_matrix() * rng.uniform(0.5, 3, 3)
    affine[:3, 3] = rng.uniform(-200, 200, 3)
    return Grid((20, 30, 40), affine)


def test_upright_grid_runs_to_the_head_the_back_and_the_left():
    grid = Grid.upright((-10, 20, 300), (-4, 29, 312), 3)
    assert grid.shape_zyx == (5, 4, 3)
    assert grid.to_lps((4, 1, 2)).tolist() == [-4, 23, 312]


@given(st.integers(0, 999))
def test_index_map_names_the_same_place_in_the_patient(seed):
    first, second = oblique(seed), oblique(seed + 1)
    there = first.index_map(second) @ (3, 4, 5, 1)
    assert np.allclose(second.to_lps(there[:3]), first.to_lps((3, 4, 5)))


@given(st.integers(0, 999))
def test_a_crop_is_found_again_where_it_was_cut(seed):
    grid, region = oblique(seed), (slice(2, 9), slice(0, 30), slice(11, 12))
    assert grid.region_around(grid.crop(region)) == region


def test_points_outside_take_the_voxel_at_the_edge():
    assert Grid.upright((0, 0, 0), (4, 4, 4), 1).nearest_voxels((-9, 1.6, 99)) == (4, 2, 0)
