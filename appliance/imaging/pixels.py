"""Turns one slice's stored pixels into Hounsfield units.

The codecs are imagecodecs', because they release the GIL and pydicom's plugins do not. So plain threads use
every core, with no fork beside a CUDA context and no pixels copied between processes.
"""

import struct
from collections.abc import Callable
from functools import lru_cache
from io import BytesIO

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from pydicom import uid
from pydicom.encaps import get_frame

from appliance.imaging import zips
from appliance.imaging.elements import Elements, open_body
from appliance.imaging.header import fingerprint
from appliance.imaging.slices import PixelData, Slice
from appliance.imaging.volume import AIR_HU, MAX_HU

Hounsfield = NDArray[np.int16]
Stored = NDArray[np.uint16]
Shape = tuple[int, int]

#: No CT scale reaches higher, so a value past this is negative padding in pixels labelled unsigned.
MAX_EXTENDED_HU = 32767


class SliceError(Exception):
    """A slice yields no pixels. The message completes "the slices are ...", then says what to do."""

    def __init__(self, state: str, remedy: str = "send the series again") -> None:
        super().__init__(state, remedy)
        self.state, self.remedy = state, remedy


class Decoder:
    """Decodes slices on any thread, and keeps the latest files so that each is loaded once."""

    def __init__(self) -> None:
        self._load = lru_cache(maxsize=4)(load_file)

    def decode(self, image: Slice, out: Hounsfield | None = None) -> Hounsfield:
        pixels = image.pixels
        if image.rescale is None:
            raise SliceError("without rescale tags", "export the series with its Rescale Slope and Intercept")
        if pixels.bits_allocated != 16:
            raise SliceError("not stored as 16-bit grey values", "send the scanner's original images")
        if not pixels.whole and pixels.frames == 1:
            raise SliceError("truncated")
        table = _hounsfield_table(pixels.bits_stored, pixels.signed, *image.rescale)
        # Every index is in range, and `wrap` is the mode that writes straight into `out`.
        hu = np.take(table, _stored(self._load(pixels), image), out=out, mode="wrap")
        if pixels.padding:
            _clear_padding(hu, table[list(pixels.padding)])
        return hu


def load_file(pixels: PixelData) -> bytes:
    """The bytes that `pixels.offset` counts in."""
    try:
        if not pixels.path.is_file():
            content = b""
        else:
            content = (
                zips.open_zip(pixels.path).read(pixels.member) if pixels.member else pixels.path.read_bytes()
            )
    except zips.FAULTS as error:
        raise SliceError("in a damaged zip archive") from error
    except OSError as error:
        raise SliceError(f"unreadable ({error.strerror})") from error
    if fingerprint(content) != pixels.fingerprint:
        raise SliceError("in a file that was changed or removed during reading")
    if pixels.syntax == uid.DeflatedExplicitVRLittleEndian:
        return open_body(BytesIO(content), Elements()).read()
    return content


def _stored(content: bytes, image: Slice) -> Stored:
    pixels = image.pixels
    if pixels.length is None and pixels.syntax not in _CODECS:
        raise SliceError("in a compression that is not supported", "send the series uncompressed")
    try:
        stored = _decompressed(content, image) if pixels.length is None else _native(content, image)
        return stored.reshape(image.plane.shape_yx)
    except (ValueError, IndexError, RuntimeError, struct.error) as error:
        raise SliceError("undecodable" if pixels.whole else "truncated") from error


def _native(content: bytes, image: Slice) -> Stored:
    pixels, (rows, columns) = image.pixels, image.plane.shape_yx
    size = 2 * rows * columns
    spare = (pixels.length or 0) - size * pixels.frames
    # A few spare bytes are a writer's padding; a row or more means that the matrix is misstated.
    if not 0 <= spare < 2 * columns or image.frame >= pixels.frames:
        raise ValueError("the pixel data does not fit the stated matrix")
    dtype = ">u2" if pixels.syntax == uid.ExplicitVRBigEndian else "<u2"
    return np.frombuffer(content, dtype, rows * columns, pixels.offset + size * image.frame)


def _decompressed(content: bytes, image: Slice) -> Stored:
    fragments = BytesIO(content)
    fragments.seek(image.pixels.offset)
    stream = get_frame(fragments, image.frame, number_of_frames=image.pixels.frames)
    return _CODECS[image.pixels.syntax](stream, image.plane.shape_yx)


def _jpeg(stream: bytes, shape: Shape) -> Stored:
    # libjpeg makes up the rest of a stream that ends early.
    if b"\xff\xd9" not in stream[-16:]:
        raise ValueError("the stream has no end marker")
    return imagecodecs.jpeg8_decode(stream, out=np.empty(shape, np.uint16))


def _jpeg_ls(stream: bytes, shape: Shape) -> Stored:
    return imagecodecs.jpegls_decode(stream, out=np.empty(shape, np.uint16))


def _jpeg_2000(stream: bytes, shape: Shape) -> Stored:
    # OpenJPEG allocates whatever the stream's size marker asks for.
    columns, rows = struct.unpack_from(">II", stream, stream.index(b"\xff\x4f\xff\x51") + 8)
    if (rows, columns) != shape:
        raise ValueError("the stream does not fit the stated matrix")
    return imagecodecs.jpeg2k_decode(stream).astype(np.uint16, copy=False)


def _rle(stream: bytes, shape: Shape) -> Stored:
    decoded = imagecodecs.dicomrle_decode(stream, "<u2", out=bytearray(2 * shape[0] * shape[1]))
    return np.frombuffer(decoded, "<u2")


_CODECS: dict[str, Callable[[bytes, Shape], Stored]] = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, _jpeg),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, _jpeg_ls),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, _jpeg_2000),
    uid.RLELossless: _rle,
}


@lru_cache(maxsize=16)
def _hounsfield_table(bits_stored: int, signed: bool, slope: float, intercept: float) -> Hounsfield:
    """HU for each 16-bit pattern, so that one pass masks, extends the sign, rescales and clips."""
    stored = np.arange(1 << 16) & ((1 << bits_stored) - 1)
    if signed:
        stored -= (stored >> (bits_stored - 1)) << bits_stored
    hu = np.rint(stored * slope + intercept)
    hu[hu > MAX_EXTENDED_HU] = AIR_HU
    return np.asarray(hu.clip(AIR_HU, MAX_HU), np.int16)


def _clear_padding(hu: Hounsfield, bounds_hu: Hounsfield) -> None:
    """Make air of the padding that reaches a row's ends. Inside the body the same value is tissue."""
    if bounds_hu.max() > AIR_HU:
        padded = (hu >= bounds_hu.min()) & (hu <= bounds_hu.max())
        hu[np.logical_and.accumulate(padded, axis=1)] = AIR_HU
        hu[:, ::-1][np.logical_and.accumulate(padded[:, ::-1], axis=1)] = AIR_HU
