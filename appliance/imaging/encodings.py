"""Decodes one frame's stored values from each transfer syntax that is read.

The codecs are imagecodecs', because they release the GIL and pydicom's plugins do not. So plain threads use
every core, with no fork beside a CUDA context and no pixels copied between processes.
"""

import struct
from collections.abc import Callable
from contextlib import suppress
from io import BytesIO
from typing import Any, NamedTuple

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from pydicom import config, uid
from pydicom.encaps import get_frame

from appliance.imaging.outline import GE_PRIVATE, PHILIPS_PRIVATE, is_private
from appliance.imaging.slices import PixelData, Slice

ENCAPSULATED_UNCOMPRESSED = "1.2.840.10008.1.2.1.98"
#: What a codec raises for a stream that is damaged.
FAULTS = (ValueError, IndexError, RuntimeError, struct.error)

#: Those that pydicom does not name.
_NAMES = {
    PHILIPS_PRIVATE: "Philips' private compression",
    "1.2.840.10008.1.2.4.110": "JPEG XL Lossless",
    "1.2.840.10008.1.2.4.111": "JPEG XL JPEG Recompression",
    "1.2.840.10008.1.2.4.112": "JPEG XL",
    "1.2.840.10008.1.2.8.1": "Deflated Image Frame Compression",
}
_JPEG_FRAME_MARKERS = {*range(0xC0, 0xD0), 0xF7} - {0xC4, 0xC8, 0xCC}
_RLE_HEADER = struct.Struct("<3L52x")
_MAX_RLE_PADDING, _LONGEST_RLE_RUN = 3, 128


class Stored(NamedTuple):
    """A frame's values as bit patterns, before their sign is extended."""

    values: NDArray[Any]
    #: How many of the low bits count. The highest of them is the sign, if the pixels are signed.
    bits: int


def is_supported(pixels: PixelData) -> bool:
    """Pixel data of a defined length is uncompressed whatever a public syntax says, as files misstate it."""
    if pixels.length is None:
        return pixels.syntax in _CODECS
    return pixels.syntax == GE_PRIVATE or not is_private(pixels.syntax)


def name_of(syntax: str) -> str:
    known = uid.UID(syntax, config.IGNORE)
    if name := _NAMES.get(syntax) or (known.name if known.name != syntax else None):
        return name
    return f"the {'private ' if is_private(syntax) else ''}transfer syntax {syntax[:64]}"


def decode_frame(content: bytes, image: Slice) -> Stored:
    """`content` is the whole file. Raises one of FAULTS if the frame is damaged."""
    pixels = image.pixels
    if pixels.length is None:
        fragments = BytesIO(content)
        fragments.seek(pixels.offset)
        stream = get_frame(fragments, image.frame, number_of_frames=pixels.frames)
        values, bits = _CODECS[pixels.syntax](stream, image)
    else:
        values, bits = _native(content, image)
    return Stored(values.reshape(image.plane.shape_yx), bits)


def _native(content: bytes, image: Slice) -> Stored:
    pixels, (rows, columns) = image.pixels, image.plane.shape_yx
    width = pixels.bits_allocated // 8
    size = width * rows * columns
    spare = (pixels.length or 0) - size * pixels.frames
    # A few spare bytes are a writer's padding; a row or more means that the matrix is misstated.
    if not 0 <= spare < width * columns or image.frame >= pixels.frames:
        raise ValueError("the pixel data does not fit the stated matrix")
    order = ">" if pixels.syntax in (uid.ExplicitVRBigEndian, GE_PRIVATE) else "<"
    values = np.frombuffer(content, f"{order}u{width}", rows * columns, pixels.offset + size * image.frame)
    return Stored(values, pixels.bits_stored)


def _uncompressed(stream: bytes, image: Slice) -> Stored:
    return Stored(np.frombuffer(stream, "<u2"), image.pixels.bits_stored)


def _jpeg(stream: bytes, image: Slice) -> Stored:
    # libjpeg makes up the rest of a stream that ends early.
    if b"\xff\xd9" not in stream[-16:]:
        raise ValueError("the stream has no end marker")
    out = _room_for(_jpeg_precision(stream, image), image)
    return Stored(imagecodecs.jpeg8_decode(stream, out=out), image.pixels.bits_stored)


def _jpeg_ls(stream: bytes, image: Slice) -> Stored:
    """The stream has no sign of its own, so that of signed pixels is its highest bit."""
    precision, pixels = _jpeg_precision(stream, image), image.pixels
    values = imagecodecs.jpegls_decode(stream, out=_room_for(precision, image))
    return Stored(values, precision if pixels.signed else pixels.bits_stored)


def _jpeg_2000(stream: bytes, image: Slice) -> Stored:
    """The stream's precision overrules Bits Stored, and Pixel Representation the stream's sign."""
    start = stream.index(b"\xff\x4f\xff\x51") + 8
    columns, rows, tile_columns, tile_rows, components, depth = struct.unpack_from(
        ">II8xII8xHB", stream, start
    )
    precision = (depth & 0x7F) + 1
    # OpenJPEG allocates whatever the stream asks for, and some kilobytes for each tile.
    if (rows, columns) != image.plane.shape_yx or components != 1 or precision > 16:
        raise ValueError("the stream does not fit the stated matrix")
    if tile_columns < min(columns, 16) or tile_rows < min(rows, 16):
        raise ValueError("the stream's tiles are too small")
    return Stored(imagecodecs.jpeg2k_decode(stream).astype(np.uint16, copy=False), precision)


def _rle(stream: bytes, image: Slice) -> Stored:
    """Each segment is decoded alone, since writers pad them and the padding may decode to further bytes."""
    segments, first, second = _RLE_HEADER.unpack_from(stream)
    if segments != 2:
        raise ValueError("the stream does not hold two bytes for each pixel")
    rows, columns = image.plane.shape_yx
    high, low = (_unpack_bits(part, rows * columns) for part in (stream[first:second], stream[second:]))
    return Stored(high.astype(np.uint16) << 8 | low, image.pixels.bits_stored)


def _unpack_bits(segment: bytes, count: int) -> NDArray[np.uint8]:
    for padding in range(_MAX_RLE_PADDING + 1):
        # Padding may read as the start of a run that never comes.
        with suppress(imagecodecs.PackbitsError):
            room = bytearray(count + _MAX_RLE_PADDING * _LONGEST_RLE_RUN)
            decoded = imagecodecs.packbits_decode(segment[: len(segment) - padding], out=room)
            return np.frombuffer(decoded, np.uint8, count)
    raise ValueError("the segment does not fit the stated matrix")


def _jpeg_precision(stream: bytes, image: Slice) -> int:
    """Reads the frame header of JPEG or JPEG-LS, and makes sure that it agrees with the DICOM header."""
    at = 2
    while (marker := stream[at + 1]) not in _JPEG_FRAME_MARKERS:
        at += 1 if marker == 0xFF else 2 + int.from_bytes(stream[at + 2 : at + 4], "big")
    precision, rows, columns, components = struct.unpack_from(">BHHB", stream, at + 4)
    if (rows, columns) != image.plane.shape_yx or components != 1 or not 2 <= precision <= 16:
        raise ValueError("the stream does not fit the stated matrix")
    return int(precision)


def _room_for(precision: int, image: Slice) -> NDArray[Any]:
    return np.empty(image.plane.shape_yx, np.uint16 if precision > 8 else np.uint8)


_CODECS: dict[str, Callable[[bytes, Slice], Stored]] = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, _jpeg),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, _jpeg_ls),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, _jpeg_2000),
    uid.RLELossless: _rle,
    ENCAPSULATED_UNCOMPRESSED: _uncompressed,
}
