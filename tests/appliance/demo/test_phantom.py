import numpy as np
import pytest
from scipy import ndimage

from appliance.analysis.anatomy.structures import Structure
from appliance.demo.phantom import make_phantom

COARSE_MM = (3.0, 2.5, 2.5)
NEIGHBOURS = np.ones((3, 3, 3))


@pytest.fixture(scope="module")
def clear():
    return make_phantom(0)


@pytest.fixture(scope="module")
def clotted():
    return make_phantom(0, clots=True)


def median_hu(phantom, structure):
    return np.median(phantom.volume.hu[phantom.structures == structure])


def middle_lps(phantom, mask):
    return phantom.volume.grid.to_lps(np.argwhere(mask).mean(axis=0))


def lungs(phantom):
    return np.isin(phantom.structures, (Structure.RIGHT_LUNG, Structure.LEFT_LUNG))


def test_a_seed_always_gives_the_same_chest_and_another_seed_another():
    first, again, other = (make_phantom(seed, spacing_zyx_mm=COARSE_MM) for seed in (1, 1, 2))
    assert np.array_equal(first.volume.hu, again.volume.hu)
    assert lungs(first).sum() != lungs(other).sum()


@pytest.mark.parametrize("seed", range(3, 6))
def test_every_chest_is_an_adults_with_whole_lungs_and_clots_on_both_sides(seed):
    phantom = make_phantom(seed, clots=True, spacing_zyx_mm=COARSE_MM)
    grid, lung = phantom.volume.grid, lungs(phantom)
    assert grid.spacing_mm == pytest.approx(COARSE_MM)
    assert 3000 < lung.sum() * grid.voxel_ml < 7000
    assert np.sum(phantom.structures == Structure.RIGHT_LUNG) > lung.sum() / 2
    assert not lung[[0, 1, -2, -1]].any()
    assert set(np.unique(phantom.structures)) == set(Structure)
    assert set(np.sign(grid.to_lps(np.argwhere(phantom.clot))[:, 0])) == {-1, 1}


def test_saddle_lies_across_the_fork_with_contrast_around_it():
    plain, sick = (make_phantom(1, saddle=saddle, spacing_zyx_mm=COARSE_MM) for saddle in (False, True))
    assert ndimage.label(sick.clot, NEIGHBOURS)[1] == 1
    assert set(plain.structures[sick.clot]) == {Structure.TRUNK, Structure.ARTERY}
    x = (
        sick.volume.grid.to_lps(np.argwhere(sick.clot))[:, 0]
        - middle_lps(plain, plain.structures == Structure.TRUNK)[0]
    )
    assert x.min() < -20 < 20 < x.max()


def test_left_and_right_are_as_in_a_patient(clear):
    x = {structure: middle_lps(clear, clear.structures == structure)[0] for structure in Structure}
    assert (
        x[Structure.RIGHT_LUNG] < x[Structure.RIGHT_HEART] < 0 < x[Structure.TRUNK] < x[Structure.LEFT_LUNG]
    )


def test_tissues_have_their_attenuation(clear):
    assert clear.volume.hu.dtype == np.int16
    assert median_hu(clear, Structure.TRUNK) == pytest.approx(380, abs=10)
    assert 150 < median_hu(clear, Structure.AORTA) < 350
    assert -900 < median_hu(clear, Structure.LEFT_LUNG) < -780
    assert clear.volume.hu[0, 0].mean() == pytest.approx(-1000, abs=10)


def test_an_unenhanced_chest_has_no_bright_vessel():
    phantom = make_phantom(0, artery_hu=40, spacing_zyx_mm=COARSE_MM)
    for structure in (Structure.TRUNK, Structure.AORTA, Structure.RIGHT_HEART):
        assert median_hu(phantom, structure) == pytest.approx(40, abs=15)


def test_noise_is_correlated_between_neighbours(clear):
    air = clear.volume.hu[:, 0].astype(float)
    assert 8 < air.std() < 30
    assert np.corrcoef(air[:, 1:].ravel(), air[:, :-1].ravel())[0, 1] > 0.3


def test_the_arteries_are_one_tree_that_reaches_all_through_the_lungs(clear):
    labels, _ = ndimage.label(np.isin(clear.structures, (Structure.TRUNK, Structure.ARTERY)), NEIGHBOURS)
    tree = labels == labels[clear.structures == Structure.TRUNK][0]
    assert tree.sum() > 0.95 * np.count_nonzero(labels)
    assert np.all(np.ptp(np.argwhere(tree), axis=0) > 0.7 * np.ptp(np.argwhere(lungs(clear)), axis=0))


def test_clots_change_nothing_else(clear, clotted):
    assert not clear.clot.any()
    changed = clear.volume.hu != clotted.volume.hu
    assert not changed[~ndimage.maximum_filter(clotted.clot, 5)].any()


def test_clots_are_filling_defects_with_a_rim_of_contrast(clear, clotted):
    labels, count = ndimage.label(clotted.clot, NEIGHBOURS)
    volumes_ml = np.sort(np.bincount(labels[clotted.clot])[1:]) * clotted.volume.grid.voxel_ml
    assert count == 4
    assert volumes_ml[0] > 0.2
    assert volumes_ml[-1] > 2
    assert np.all(clear.structures[clotted.clot] == Structure.ARTERY)
    assert np.median(clotted.volume.hu[ndimage.minimum_filter(clotted.clot, 3)]) == pytest.approx(40, abs=10)
    rim = ndimage.maximum_filter(clotted.clot, (1, 3, 3)) & ~clotted.clot
    assert np.median(clotted.volume.hu[rim]) > 100
