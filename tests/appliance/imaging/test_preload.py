import pytest
from pydicom.uid import RLELossless

from appliance.imaging import encodings, preload
from appliance.imaging.reader import read_volume
from appliance.imaging.series import find_series
from tests.appliance.imaging.scans import assert_same, body, edit, write


@pytest.mark.parametrize(("most_bytes", "decoded_again"), [(1 << 30, 1), (0, 12)])
def test_only_what_was_touched_or_made_room_is_decoded_again(
    tmp_path, monkeypatch, most_bytes, decoded_again
):
    files = edit(write(tmp_path), lambda image, _: image.compress(RLELossless))
    (series,), preloader, decoded = find_series([tmp_path]), preload.Preloader(), []
    monkeypatch.setattr(preload, "SETTLED_NS", 0)
    monkeypatch.setattr(preload, "MAX_BYTES", most_bytes)
    preloader.preload(image for header in series.headers for image in header.slices)
    files[3].chmod(0o600)
    monkeypatch.setitem(
        encodings._CODECS, RLELossless, lambda *stream: decoded.append(1) or encodings._rle(*stream)
    )
    assert_same(read_volume(series, None, preloader.decoder()), body())
    assert len(decoded) == decoded_again
