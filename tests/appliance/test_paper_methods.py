"""The papers' shipped detectors, by name."""

import pytest
from msgspec.structs import replace
from scipy import ndimage

from appliance.imaging.volume import Volume
from appliance.pipeline import open_analyser
from engines.model import load_model, save_manifest


@pytest.fixture(scope="module")
def slab(clotted_phantom):
    """The 70 slices around the clots' middle, since the U-Nets take long on a whole chest."""
    volume, middle = clotted_phantom.volume, int(ndimage.center_of_mass(clotted_phantom.clot)[0])
    region = slice(middle - 35, middle + 35), *(slice(0, side) for side in volume.hu.shape[1:])
    return Volume(volume.hu[region], volume.grid.crop(region), volume.slice_mm)


@pytest.mark.parametrize("name", ["unet-2d", "unet-2.5d", "unet-3axis", "em"])
def test_finds_clot_in_the_phantom(clotted_phantom, slab, name):
    grid, near_clot = clotted_phantom.volume.grid, ndimage.maximum_filter(clotted_phantom.clot, 3)
    with open_analyser(name, "cpu") as analyser:
        seen = analyser.examine(slab)
    assert seen.verdict == "suspected"
    assert any(near_clot[grid.nearest_voxels(finding.point_mm)] for finding in seen.findings)
    assert load_model(name).path("anatomy") == load_model("default").path("anatomy")


def test_an_em_model_of_format_1_is_lent_the_arteries_too(tmp_path):
    save_manifest(
        replace(load_model("em").manifest, format_version=1, borrowed={"anatomy": "default"}), tmp_path
    )
    assert load_model(tmp_path).path("arteries") == load_model("default").path("detector")
