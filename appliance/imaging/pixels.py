"""Turns one slice's stored pixels into Hounsfield units."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from io import BytesIO
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import uid

from appliance.imaging import containers, encodings
from appliance.imaging.containers import ContainerError, Source
from appliance.imaging.header import fingerprint
from appliance.imaging.outline import Outline, open_body
from appliance.imaging.slices import PixelData, Slice
from appliance.imaging.stack import MAX_MATRIX
from appliance.imaging.volume import AIR_HU, MAX_HU

Hounsfield = NDArray[np.int16]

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
        self._from_tars: dict[Source, bytes] = {}
        self.load = lru_cache(maxsize=4)(partial(load_file, at_hand=self._from_tars))

    def expect(self, images: Iterable[Slice]) -> None:
        """Takes the images that lie in a tar out of it in one pass, in place of one pass for each."""
        tars: dict[Path, set[Source]] = defaultdict(set)
        for source in {image.pixels.source for image in images} - self._from_tars.keys():
            if source.is_in_tar:
                tars[source.path].add(source)
        for sources in tars.values():
            self._from_tars.update(dict.fromkeys(sources, b""))
            with suppress(ContainerError, OSError):  # It was sound when its headers were read, so it changed.
                self._from_tars.update(containers.read_together(sources))

    def decode(self, image: Slice, out: Hounsfield | None = None) -> Hounsfield:
        pixels = image.pixels
        if not encodings.is_supported(pixels):
            name = encodings.name_of(pixels.syntax)
            raise SliceError(f"in {name}, which is not supported", "send the series uncompressed")
        if pixels.bits_allocated != 16 and (pixels.bits_allocated != 32 or pixels.length is None):
            raise SliceError("not stored as 16-bit grey values", "send the scanner's original images")
        if max(image.plane.shape_yx) > MAX_MATRIX:
            raise SliceError("past the limit of the matrix", "send the scanner's original images")
        if image.rescale is None:
            raise SliceError("without rescale tags", "export the series with its Rescale Slope and Intercept")
        if not pixels.whole and pixels.frames == 1:
            raise SliceError("truncated")
        try:
            values, bits = encodings.decode_frame(self.load(pixels), image)
        except encodings.FAULTS as error:
            raise SliceError("undecodable" if pixels.whole else "truncated") from error
        if pixels.bits_allocated == 32:
            return np.asarray(np.positive(_hounsfield(values, bits, pixels.signed, *image.rescale), out=out))
        table = _hounsfield_table(bits, pixels.signed, *image.rescale)
        # Every index is in range, and `wrap` is the mode that writes straight into `out`.
        hu = np.take(table, values, out=out, mode="wrap")
        if pixels.padding:
            _clear_padding(hu, table[list(pixels.padding)])
        return hu


def load_file(pixels: PixelData, at_hand: Mapping[Source, bytes] = MappingProxyType({})) -> bytes:
    """The bytes that `pixels.offset` counts in."""
    try:
        content = at_hand[pixels.source] if pixels.source in at_hand else containers.read(pixels.source)
    except ContainerError as error:
        raise SliceError("in a damaged archive") from error
    except OSError as error:
        raise SliceError(f"unreadable ({error.strerror})") from error
    if fingerprint(content) != pixels.fingerprint:
        raise SliceError("in a file that was changed or removed during reading")
    if pixels.syntax != uid.DeflatedExplicitVRLittleEndian:
        return content
    try:
        return open_body(BytesIO(content), Outline()).read()
    except zlib.error as error:
        raise SliceError("undecodable") from error


def clip_hounsfield(hu: NDArray[Any]) -> Hounsfield:
    """Attenuation of any type, in the range and the type of a volume."""
    return np.asarray(np.rint(hu).clip(AIR_HU, MAX_HU), np.int16)


def _hounsfield(
    patterns: NDArray[Any], bits: int, signed: bool, slope: float, intercept: float
) -> Hounsfield:
    stored = patterns.astype(np.int64) & ((1 << bits) - 1)
    if signed:
        stored -= (stored >> (bits - 1)) << bits
    hu = stored * slope + intercept
    return clip_hounsfield(np.where(hu > MAX_EXTENDED_HU, AIR_HU, hu))


@lru_cache(maxsize=16)
def _hounsfield_table(bits: int, signed: bool, slope: float, intercept: float) -> Hounsfield:
    """HU for each 16-bit pattern, so that one pass masks, extends the sign, rescales and clips."""
    return _hounsfield(np.arange(1 << 16), bits, signed, slope, intercept)


def _clear_padding(hu: Hounsfield, bounds_hu: Hounsfield) -> None:
    """Makes air of the padding that reaches a row's ends. Inside the body the same value is tissue."""
    if bounds_hu.max() > AIR_HU:
        padded = (hu >= bounds_hu.min()) & (hu <= bounds_hu.max())
        hu[np.logical_and.accumulate(padded, axis=1)] = AIR_HU
        hu[:, ::-1][np.logical_and.accumulate(padded[:, ::-1], axis=1)] = AIR_HU
