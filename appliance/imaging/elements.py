"""Takes a DICOM file apart as far as its pixel data, or as far as it can be read.

pydicom finds the elements, but their values stay bytes until asked for. That is several times quicker than
a `Dataset`, survives a file that ends anywhere, and never validates, so a bad name cannot reach a log.
"""

import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from io import BytesIO
from typing import Any, BinaryIO

from pydicom.charset import convert_encodings, decode_bytes
from pydicom.datadict import keyword_dict
from pydicom.dataelem import DataElement, RawDataElement
from pydicom.encaps import parse_fragments
from pydicom.filereader import data_element_generator
from pydicom.uid import DeflatedExplicitVRLittleEndian, ExplicitVRBigEndian, ImplicitVRLittleEndian
from pydicom.valuerep import TEXT_VR_DELIMS
from pydicom.values import convert_SQ

PREAMBLE_BYTES = 128
MAGIC = b"DICM"
MAX_INFLATED_BYTES = 1 << 30

_PIXEL_DATA = keyword_dict["PixelData"]
#: No attribute is this large, and arithmetic on anything smaller cannot overflow.
_ABSURD = 1e12
_UNDEFINED_LENGTH = 0xFFFFFFFF
_SEQUENCE_DELIMITER = b"\xfe\xff\xdd\xe0\0\0\0\0"


class Elements(dict[int, RawDataElement | DataElement]):
    """Elements by tag, read by keyword. What is absent or malformed reads as empty."""

    def add(self, elements: Iterable[RawDataElement | DataElement]) -> None:
        for element in elements:
            if isinstance(element, DataElement) or len(element.value or b"") == element.length:
                self[int(element.tag)] = element

    def raw(self, keyword: str) -> bytes:
        element = self.get(keyword_dict[keyword])
        return element.value if element is not None and isinstance(element.value, bytes) else b""

    def code(self, keyword: str) -> str:
        """A value in ASCII, such as a UID or a code string, with anything unprintable replaced."""
        return _printable(self.raw(keyword).decode("ascii", "replace"))

    def text(self, keyword: str) -> str:
        """A value in the file's character set, with anything unprintable replaced."""
        value = self.raw(keyword)
        if not value.isascii() or b"\x1b" in value:
            with suppress(ValueError, LookupError):
                encodings = convert_encodings(self.code("SpecificCharacterSet").split("\\"))
                return _printable(decode_bytes(value, encodings, TEXT_VR_DELIMS))
        return self.code(keyword)

    def numbers(self, keyword: str) -> tuple[float, ...]:
        try:
            # Some exporters write decimals in their locale.
            values = tuple(map(float, self.raw(keyword).strip(b" \0").replace(b",", b".").split(b"\\")))
        except ValueError:
            return ()
        return values if all(abs(value) < _ABSURD for value in values) else ()

    def number(self, keyword: str) -> float | None:
        return next(iter(self.numbers(keyword)), None)

    def word(self, keyword: str) -> int | None:
        """The 16 bits of a US or SS value, which files often label with the wrong one of the two."""
        element = self.get(keyword_dict[keyword])
        if not isinstance(element, RawDataElement) or not element.value:
            return None
        return int.from_bytes(element.value[:2], "little" if element.is_little_endian else "big")

    def sequence(self, keyword: str) -> Iterator["Elements"]:
        element = self.get(keyword_dict[keyword])
        if element is None or not element.value:
            return
        items: Any = element.value
        if isinstance(element, RawDataElement):
            items = convert_SQ(items, element.is_implicit_VR, element.is_little_endian)
        for item in items:
            yield Elements((int(tag), child) for tag, child in item.items())


@dataclass
class Outline:
    """What a pass over one file found."""

    elements: Elements = field(default_factory=Elements)
    #: Where the pixel data's value starts in `open_body`'s stream, if the file gets that far.
    pixel_offset: int | None = None
    #: The value's length in bytes; None if it is a run of compressed fragments.
    pixel_length: int | None = None
    #: Whether everything that the file announces is there.
    whole: bool = False

    @property
    def syntax(self) -> str:
        return _syntax(self.elements)


def outline(file: BinaryIO) -> Outline:
    found = Outline()
    # pydicom has no one error for a malformed file, and what came before the damage is still wanted.
    with suppress(Exception):
        _read_body(open_body(file, found.elements), found)
    return found


def open_body(file: BinaryIO, meta: Elements) -> BinaryIO:
    """Read the file meta information into `meta`, and return a stream at the first element after it."""
    file.seek(PREAMBLE_BYTES)
    if file.read(len(MAGIC)) != MAGIC:
        file.seek(0)
    meta.add(data_element_generator(file, _is_implicit(file), True, lambda tag, *_: tag >> 16 != 2))
    if _syntax(meta) == DeflatedExplicitVRLittleEndian:
        return BytesIO(zlib.decompressobj(-zlib.MAX_WBITS).decompress(file.read(), MAX_INFLATED_BYTES))
    return file


def _read_body(body: BinaryIO, found: Outline) -> None:
    def is_last(tag: int, _vr: str | None, length: int) -> bool:
        if int(tag) == _PIXEL_DATA:
            found.pixel_offset = body.tell()
            found.pixel_length = None if length == _UNDEFINED_LENGTH else length
            return True
        return not (tag or length)  # Zeros: space that a copy reserved and has not filled.

    start = body.tell()
    size = body.seek(0, os.SEEK_END)
    body.seek(start)
    little_endian = found.syntax != ExplicitVRBigEndian
    end = -1
    for element in data_element_generator(body, _is_implicit(body), little_endian, is_last):
        found.elements.add([element])
        end = element.value_tell + element.length if isinstance(element, RawDataElement) else body.tell()
    if found.pixel_offset is None:
        found.whole = end == size
    elif found.pixel_length is None:
        found.whole = _has_all_fragments(body, found.pixel_offset)
    else:
        found.whole = found.pixel_offset + found.pixel_length <= size


def _has_all_fragments(body: BinaryIO, offset: int) -> bool:
    body.seek(offset)
    _, starts = parse_fragments(body)
    body.seek(starts[-1] + 4)
    body.seek(int.from_bytes(body.read(4), "little"), os.SEEK_CUR)
    return body.read(len(_SEQUENCE_DELIMITER)) == _SEQUENCE_DELIMITER


def _is_implicit(stream: BinaryIO) -> bool:
    """Look at the next element, because files do misstate their transfer syntax."""
    start = stream.tell()
    vr = stream.read(6)[4:]
    stream.seek(start)
    return not (vr.isalpha() and vr.isupper())


def _syntax(meta: Elements) -> str:
    return meta.code("TransferSyntaxUID") or ImplicitVRLittleEndian


def _printable(text: str) -> str:
    text = text.strip(" \0")
    return text if text.isprintable() else "".join(c if c.isprintable() else "\ufffd" for c in text)
