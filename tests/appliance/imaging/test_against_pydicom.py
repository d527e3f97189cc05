"""Our element reader and decoders read generated files as pydicom does."""

from io import BytesIO

import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.pixels import apply_rescale, pixel_array

from appliance.imaging.files import read_headers
from appliance.imaging.outline import outline
from appliance.imaging.pixels import MAX_EXTENDED_HU, Decoder
from appliance.imaging.volume import AIR_HU, MAX_HU
from tests.appliance.imaging.generated import COMPRESSED, NATIVE, encoded, random_image

SEEDS = range(24)


def assert_read_alike(ours, theirs):
    for element in theirs:
        keyword, values = element.keyword, list(element.value) if element.VM > 1 else [element.value]
        if keyword == "PixelData":
            continue
        assert element.tag in ours
        if element.VR == "SQ" and keyword:
            for our_item, their_item in zip(ours.sequence(keyword), element.value, strict=True):
                assert_read_alike(our_item, their_item)
                assert len(our_item) == len(their_item)
        elif element.VR in ("DS", "IS"):
            assert list(ours.numbers(keyword)) == values
        elif element.VR == "US":
            assert ours.word(keyword) == element.value
        elif element.VR == "FL":
            assert ours.binary(keyword, "f") == element.value
        elif keyword:
            assert ours.text(keyword) == "\\".join(map(str, values))
        elif element.VR == "OB":
            assert ours[element.tag] == element.value


@pytest.mark.parametrize("syntax", [*NATIVE, uid.RLELossless], ids=lambda syntax: syntax.keyword)
def test_elements(syntax):
    for seed in SEEDS[:12]:
        content = encoded(random_image(seed, syntax))
        found = outline(BytesIO(content))
        assert (found.whole, found.syntax) == (True, syntax)
        assert_read_alike(found.elements, pydicom.dcmread(BytesIO(content)))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("syntax", NATIVE + COMPRESSED, ids=lambda syntax: syntax.keyword)
def test_pixels(tmp_path, syntax):
    for seed in SEEDS:
        (tmp_path / "image").write_bytes(encoded(random_image(seed, syntax)))
        theirs, (header,) = pydicom.dcmread(tmp_path / "image"), read_headers(tmp_path / "image")
        frames = range(theirs.get("NumberOfFrames", 1))
        hu = apply_rescale(np.stack([pixel_array(theirs, index=frame) for frame in frames]), theirs)
        expected = np.where(hu > MAX_EXTENDED_HU, AIR_HU, np.rint(hu).clip(AIR_HU, MAX_HU))
        ours = np.stack([Decoder().decode(image) for image in header.slices])
        np.testing.assert_array_equal(ours, expected, f"seed {seed}")
