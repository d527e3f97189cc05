import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from appliance.demo.phantom import make_phantom
from appliance.imaging.grid import Grid
from engines.errors import ModelError
from engines.int8 import round_weights
from engines.kernels.resample import resample_windows
from engines.model import Model, load_model
from engines.openvino_runner import OpenVinoRunner


@given(st.integers(0, 999), st.sampled_from([0, 1e-6, 0.1, 30]))
def test_rounded_weights_fit_seven_bits_and_stay_within_a_step(seed, size):
    weights = np.random.default_rng(seed).normal(0, size, (4, 3, 3, 3, 3)).astype(np.float32)
    rounded, steps = round_weights(weights)
    whole = rounded / steps
    np.testing.assert_allclose(whole, np.rint(whole).clip(-63, 63), atol=1e-3)
    assert (abs(rounded - weights) <= 1.001 * steps).all()
    assert (abs(((rounded - weights) / steps).sum(axis=(2, 3, 4))) < 0.501).all()


def test_shipped_detector_sees_the_same_clots_in_integers():
    """In another phantom than the one that its ranges come from."""
    phantom, model = make_phantom(3, clots=True), load_model("default")
    centre_lps = phantom.volume.grid.to_lps(np.argwhere(phantom.clot)[phantom.clot.sum() // 2])
    half_mm = np.array([48, 40, 32])
    tile = Grid.upright(centre_lps - half_mm, centre_lps + half_mm, 1)
    exact, rounded = (OpenVinoRunner(model, "detector", precision) for precision in ("fp32", "int8"))
    for runner in (exact, rounded):
        runner.fit((64, 80, 96))
        index_map = tile.index_map(phantom.volume.grid)
        resample_windows(phantom.volume.hu, index_map, runner.spec.windows_hu, out=runner.input)
    expected, actual = exact.run(), rounded.run()
    assert 0 < abs(actual - expected).max() < 0.15
    clot, artery = ((actual > 0.5) != (expected > 0.5)).sum((1, 2, 3)) / (expected > 0.5).sum((1, 2, 3))
    assert clot < 0.03
    assert artery < 0.05


def test_ranges_of_another_network_are_refused():
    model = load_model("default")
    spec = replace(model.spec("detector"), int8_ranges=((0, 1),))
    with pytest.raises(ModelError, match="export the model again"):
        OpenVinoRunner(Model(model.folder, replace(model.manifest, networks={"d": spec})), "d", "int8")
