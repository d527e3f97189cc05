"""Takes a DICOM file apart as far as its pixel data, or as far as it can be read."""

import re
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from io import BytesIO
from typing import BinaryIO

from pydicom.datadict import keyword_dict
from pydicom.uid import DeflatedExplicitVRLittleEndian, ExplicitVRBigEndian, ImplicitVRLittleEndian

from appliance.imaging.elements import UNDEFINED_LENGTH, Elements, ExcessError, MalformedError, Parser

PREAMBLE_BYTES = 128
MAGIC = b"DICM"
MAX_INFLATED_BYTES = 1 << 30
#: Implicit VR Little Endian, but for the pixels, which are big endian.
GE_PRIVATE = "1.2.840.113619.5.2"
PHILIPS_PRIVATE = "1.3.46.670589.33.1.4.1"

_PIXEL_DATA = keyword_dict["PixelData"]
#: Where Philips keeps pixels in its own compression, also in files that state a public syntax.
_PHILIPS_PIXEL_DATA = 0x07A1100A
_META_GROUP = b"\x02\0"
#: Without a preamble, a file opens with an early element of group 2 or group 8, in either byte order.
_BARE_LITTLE_ENDIAN = re.compile(rb"(DICM)?[\x02\x08]\0[\0-\x20]\0([A-Z]{2}|.\0\0\0)", re.DOTALL)
_BARE_BIG_ENDIAN = re.compile(rb"\0\x08\0[\0-\x20][A-Z]{2}")


@dataclass
class Outline:
    """What one pass over a file found."""

    elements: Elements = field(default_factory=Elements)
    syntax: str = ImplicitVRLittleEndian
    #: Where the pixel data's value starts in `open_body`'s stream, if the file gets that far.
    pixel_offset: int | None = None
    #: The value's length in bytes; None if it is a run of compressed fragments.
    pixel_length: int | None = None
    #: The bytes that the pixel data takes up, compressed or not, if it is whole.
    pixel_bytes: int = 0
    #: Whether everything that the file announces is there.
    whole: bool = False
    #: The limit that kept the file from being read, in words that complete "a file ...".
    excess: str | None = None


def is_dicom(head: bytes) -> bool:
    """Whether a file that starts with these bytes is a DICOM file or a bare data set."""
    bare = _BARE_LITTLE_ENDIAN.match(head) or _BARE_BIG_ENDIAN.match(head)
    return head.startswith(MAGIC, PREAMBLE_BYTES) or bool(bare)


def is_private(syntax: str) -> bool:
    return not syntax.startswith("1.2.840.10008.")


def outline(file: BinaryIO) -> Outline:
    """Damage never raises: what came before it is returned."""
    found = Outline()
    with suppress(MalformedError, zlib.error):
        try:
            _read_body(open_body(file, found), found)
        except ExcessError as error:
            found.excess = str(error)
    return found


def open_body(file: BinaryIO, found: Outline) -> BinaryIO:
    """Reads the file meta information into `found`, and returns a stream at the first element after it."""
    file.seek(0)
    head = file.read(PREAMBLE_BYTES + len(MAGIC))
    if not head.startswith(MAGIC, PREAMBLE_BYTES):
        file.seek(len(MAGIC) if head.startswith(MAGIC) else 0)
    parser = Parser(file, little_endian=True)
    implicit = parser.is_implicit()
    heads = parser.heads(implicit=implicit)
    while _peek(file, len(_META_GROUP)) == _META_GROUP:
        tag, length = next(heads, (0, UNDEFINED_LENGTH))
        found.elements[tag] = parser.value(length, implicit=implicit)
    found.syntax = found.elements.code("TransferSyntaxUID") or ImplicitVRLittleEndian
    if found.syntax == DeflatedExplicitVRLittleEndian:
        return BytesIO(zlib.decompressobj(-zlib.MAX_WBITS).decompress(file.read(), MAX_INFLATED_BYTES))
    if _BARE_BIG_ENDIAN.match(_peek(file, 6)):
        found.syntax = ExplicitVRBigEndian
    return file


def _read_body(body: BinaryIO, found: Outline) -> None:
    elements = found.elements
    elements.little_endian = found.syntax != ExplicitVRBigEndian
    parser = Parser(body, little_endian=elements.little_endian)
    implicit = elements.implicit = parser.is_implicit()
    tag = None
    for tag, length in parser.heads(implicit=implicit):
        if tag == _PIXEL_DATA:
            found.pixel_offset = body.tell()
            found.pixel_length = None if length == UNDEFINED_LENGTH else length
            parser.skip(length, implicit=True)
            found.pixel_bytes, found.whole = body.tell() - found.pixel_offset, True
            return
        elements[tag] = parser.value(length, implicit=implicit)
    found.whole = tag is not None
    if _PHILIPS_PIXEL_DATA in elements:
        found.syntax = PHILIPS_PRIVATE
    if is_private(found.syntax) and found.syntax != GE_PRIVATE and elements.raw("Rows"):
        # The pixels lie in a private element. The image is still placed, so that its series names the syntax.
        found.pixel_offset = body.tell()


def _peek(stream: BinaryIO, count: int) -> bytes:
    start = stream.tell()
    ahead = stream.read(count)
    stream.seek(start)
    return ahead
