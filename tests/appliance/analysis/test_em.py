import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.analysis.papers.em import vessels
from appliance.analysis.papers.em.mixtures import fit_mixtures, histograms_by, to_levels
from appliance.analysis.papers.em.prescreening import prescreen
from appliance.analysis.papers.em.rules import measure
from appliance.analysis.papers.em.vessels import LEVELS_HU, track_lumen, vessel_thresholds_hu

Z, Y, X = np.indices((20, 40, 40))
FROM_AXIS = np.hypot(Y - 20, X - 20)


@given(st.integers(0, 99), st.floats(0.2, 0.8))
def test_em_recovers_two_gaussians(seed, share):
    rng = np.random.default_rng(seed)
    bright = rng.random(20000) < share
    hu = np.where(bright, rng.normal(350, 60, 20000), rng.normal(40, 30, 20000))
    histogram = histograms_by(np.zeros(20000, int), to_levels(hu, LEVELS_HU), 1, len(LEVELS_HU))
    fitted = fit_mixtures(histogram, LEVELS_HU, 2)
    assert fitted.mean_hu[0] == pytest.approx([40, 350], abs=5)
    assert fitted.prior[0, 1] == pytest.approx(share, abs=0.02)


def test_each_slab_finds_its_own_threshold_between_tissue_and_vessel(monkeypatch):
    monkeypatch.setattr(vessels, "THRESHOLD_SHARES", (-9, 9))
    rng = np.random.default_rng(0)
    kinds = [-850, rng.uniform(-850, 0, Z.shape), 50, np.where(Z < 10, 220, 360)]
    hu = np.choose(rng.choice(4, Z.shape, p=[0.55, 0.15, 0.22, 0.08]), kinds) + rng.normal(0, 40, Z.shape)
    low, high = vessel_thresholds_hu(hu, np.ones(Z.shape, bool), lumen_hu=360)[[2, 17]]
    assert 100 < low < high < 300


def test_tracking_follows_corners_and_stops_at_gaps():
    lumen = (Z == Y) & (Y == X) & (Z != 12)
    assert np.flatnonzero(track_lumen(lumen, Z == 0).any(axis=(1, 2))).tolist() == list(range(12))


@pytest.mark.parametrize("clot_radius", [0, 3, 9], ids=["open", "partly occluded", "fully occluded"])
def test_prescreening_marks_the_clot_and_nothing_else(clot_radius):
    clot = (min(clot_radius, 6) > FROM_AXIS) & (Z >= 10) & (Z < 14)
    hu = np.select([clot, FROM_AXIS < 6], [50, 400], -850) + np.random.default_rng(0).normal(0, 15, Z.shape)
    suspects = prescreen(hu, FROM_AXIS < 6, np.full(20, 200.0))
    assert (suspects ^ clot).sum() <= 0.05 * clot.sum()


def test_without_arteries_there_is_no_suspect():
    assert not prescreen(np.full(Z.shape, 50.0), Z < 0, np.full(20, 200.0)).any()


@pytest.mark.parametrize(
    ("shape", "around_hu", "passes"),
    [
        ((FROM_AXIS < 3) & (abs(Z - 10) < 5), 400, True),
        ((FROM_AXIS < 3) & (abs(Z - 10) < 5), 1200, False),
        ((FROM_AXIS < 8) & (Z == 10), 400, False),
        ((FROM_AXIS < 1.2) & (abs(Z - 10) < 2), 400, False),
    ],
    ids=["clot", "marrow", "one slice", "speck"],
)
def test_rules(shape, around_hu, passes):
    assert measure(shape, np.where(shape, 50.0, around_hu), ~shape, 400, 0.001).pass_rules() == passes
