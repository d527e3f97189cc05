"""However the pixels are stored, the volume is the same."""

import shutil
import subprocess

import imagecodecs
import numpy as np
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate, generate_frames

from appliance.errors import UnreadableSeriesError
from appliance.imaging.outline import GE_PRIVATE
from appliance.imaging.series import find_series
from appliance.imaging.volume import AIR_HU, MAX_HU
from tests.appliance.imaging.scans import (
    SHAPE,
    assert_same,
    body,
    compress,
    cut,
    edit,
    join_frames,
    read,
    read_header,
    write,
)

DCMTK = {
    "implicit": "dcmconv +ti",
    "big-endian": "dcmconv +tb",
    "deflate": "dcmconv +td",
    "no-meta-header": "dcmconv +ti -F",
    "rle": "dcmcrle",
    "jpeg-lossless": "dcmcjpeg +e1",
    "jpeg-lossless-in-fragments": "dcmcjpeg +el +fs 1 -ot",
    "jpeg-ls": "dcmcjpls",
}
ENCODERS = {
    uid.JPEG2000Lossless: lambda a: imagecodecs.jpeg2k_encode(a, codecformat="j2k", reversible=True),
    uid.HTJ2KLossless: lambda a: imagecodecs.htj2k_encode(a, reversible=True),
    uid.JPEGLSLossless: lambda a: imagecodecs.jpegls_encode(a.view(np.uint16)),
    uid.JPEGLosslessSV1: lambda a: imagecodecs.jpeg8_encode(
        a.view(np.uint16), lossless=True, bitspersample=16
    ),
}
SIGNED = {"PixelRepresentation": 1, "BitsStored": 16, "HighBit": 15, "RescaleIntercept": 0}


def convert(files, form):
    command = DCMTK[form].split()
    if not shutil.which(command[0]):
        pytest.skip("needs Debian's dcmtk")
    for file in files:
        subprocess.run([*command, file, file.with_suffix(".new")], check=True)
        file.with_suffix(".new").replace(file)
    return files


def store(files, pixels, **attributes):
    return edit(files, lambda image, z: setattr(image, "PixelData", pixels[z].tobytes()), **attributes)


@pytest.mark.parametrize("form", DCMTK)
def test_transfer_syntax_reads_alike_and_shows_truncation(tmp_path, form):
    volume = body(shape=(4, 32, 40))
    files = convert(write(tmp_path, volume), form)
    assert_same(read(tmp_path), volume)
    assert read_header(files[2]).whole
    cut(files[2], -20)
    assert not read_header(files[2]).whole
    assert read(tmp_path).defects == ("slice 3 is truncated (2.5 mm); send the series again",)


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("syntax", ENCODERS, ids=lambda syntax: syntax.keyword)
def test_compressed_pixels_of_either_sign(tmp_path, syntax, signed):
    files = store(write(tmp_path), body().hu, **SIGNED) if signed else write(tmp_path)
    compress(files, syntax, ENCODERS[syntax])
    assert_same(read(tmp_path), body())


@pytest.mark.parametrize("syntax", ENCODERS, ids=lambda syntax: syntax.keyword)
def test_broken_stream_in_a_whole_file_is_a_defect(tmp_path, syntax):
    files, encode = write(tmp_path), ENCODERS[syntax]
    compress(files[4:5], syntax, lambda pixels: encode(pixels)[:300])
    compress(files[5:6], syntax, lambda pixels: encode(np.tile(pixels, 2)))
    assert read(tmp_path).defects == ("slices 5 to 6 are undecodable (5 mm); send the series again",)


def test_unknown_compression_is_named(tmp_path):
    compress(write(tmp_path), uid.MPEG2MPML, lambda pixels: pixels.tobytes())
    with pytest.raises(UnreadableSeriesError, match="not supported; send the series uncompressed"):
        read(tmp_path)


@pytest.mark.parametrize("sop_class", [uid.EnhancedCTImageStorage, uid.LegacyConvertedEnhancedCTImageStorage])
def test_multi_frame_uses_per_frame_positions(tmp_path, sop_class):
    join_frames(write(tmp_path), sop_class)
    assert find_series([tmp_path])[0].slices == SHAPE[0]
    assert_same(read(tmp_path), body())


@pytest.mark.filterwarnings("ignore:The end of the encapsulated pixel data")
@pytest.mark.parametrize("form", ["implicit", "big-endian", "deflate", "rle", "jpeg-lossless-in-fragments"])
def test_multi_frame_in_other_syntaxes(tmp_path, form):
    (file,) = convert([join_frames(write(tmp_path))], form)
    assert_same(read(tmp_path), body())
    cut(file, -300)
    assert read(tmp_path).defects == ("slice 11 is truncated (2.5 mm); send the series again",)


def test_twelve_signed_bits_under_stray_high_bits(tmp_path):
    stored = ((body().hu - 1024) & 0x0FFF) | 0x5000
    store(write(tmp_path), stored, PixelRepresentation=1, RescaleIntercept=1024)
    assert_same(read(tmp_path), body())


def test_each_slice_is_rescaled_by_its_own_tags(tmp_path):
    def rescale(image, z):
        image.RescaleSlope, image.RescaleIntercept = 0.5 ** (z % 3), -100 * z
        image.PixelData = ((body().hu[z] + 100 * z) * 2 ** (z % 3)).astype("<i2").tobytes()

    edit(write(tmp_path), rescale, **SIGNED)
    assert_same(read(tmp_path), body())


def test_extended_scale_is_clipped(tmp_path):
    store(write(tmp_path), np.where(body().hu == MAX_HU, np.int16(30000), body().hu), **SIGNED)
    assert_same(read(tmp_path), body())


@pytest.mark.parametrize(
    ("padding", "signed", "tag"),
    [
        (-2000, 1, None),
        (-3024, 1, ("SS", -3024)),
        (-2000, 1, ("US", 63536)),
        (-2000, 0, None),
        (-2000, 0, ("SS", -2000)),
        (32767, 1, ("SS", 32767)),
        (1024, 1, ("SS", 1024)),  # Water, which must stay water inside the body.
    ],
)
def test_padding_becomes_air(tmp_path, padding, signed, tag):
    volume = body()
    volume.hu[:, 3:-3, [3, -4]] = (
        100  # Skin: water that touched padding of its own value would be part of it.
    )
    stored = np.where(volume.hu == AIR_HU, np.int16(padding), volume.hu - AIR_HU)
    files = store(write(tmp_path), stored, PixelRepresentation=signed, BitsStored=16, HighBit=15)
    if tag:
        edit(files, lambda image, _: image.add_new("PixelPaddingValue", *tag))
    assert_same(read(tmp_path), volume)


def test_no_damage_to_a_stream_escapes_as_an_error(tmp_path):
    rng = np.random.default_rng(0)
    files = write(tmp_path)

    def scramble(image, _):
        stream = np.frombuffer(next(generate_frames(image.PixelData)), np.uint8).copy()
        stream[rng.integers(0, len(stream), 40)] = 255
        image.PixelData = encapsulate([stream.tobytes()])

    for file, (syntax, encode) in zip(files[::3], ENCODERS.items(), strict=True):
        edit(compress([file], syntax, encode), scramble)
    volume = read(tmp_path)
    np.testing.assert_array_equal(volume.hu[1::3], body().hu[1::3])
    assert volume.defects


def test_the_private_syntax_of_ge_is_read(tmp_path):
    for file in convert(store(write(tmp_path), body().hu.astype(">i2"), **SIGNED), "implicit"):
        file.write_bytes(file.read_bytes().replace(b"1.2.840.10008.1.2\0", GE_PRIVATE.encode(), 1))
    assert_same(read(tmp_path), body())


def test_the_private_compression_of_philips_is_named(tmp_path):
    def hide_pixels(image, _):
        image.private_block(0x07A1, "ELSCINT1", create=True).add_new(0x0A, "OW", bytes(100))

    edit(write(tmp_path), hide_pixels, PixelData=None)
    with pytest.raises(UnreadableSeriesError, match="Philips' private compression"):
        read(tmp_path)
