"""Reads DICOM data elements, whose values stay bytes until they are asked for.

That is several times quicker than a pydicom `Dataset`, survives a file that ends anywhere, and never
validates, so a bad name cannot reach a log. The tests hold it to what pydicom reads.
"""

import os
import struct
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from io import BytesIO
from typing import BinaryIO

from pydicom.charset import convert_encodings, decode_bytes
from pydicom.datadict import keyword_dict
from pydicom.valuerep import EXPLICIT_VR_LENGTH_32, TEXT_VR_DELIMS

#: Nested ones included. An Enhanced CT holds up to some 200 for each frame.
MAX_ELEMENTS = 2_000_000
MAX_NESTING = 32
#: The standard allows a name 194 characters, and other identifiers 64 or fewer.
MAX_TEXT_BYTES = 1024
#: Larger values are documents or raw data, and are stepped over.
MAX_VALUE_BYTES = 64 << 20

UNDEFINED_LENGTH = 0xFFFFFFFF
ITEM, ITEM_END, SEQUENCE_END = 0xFFFEE000, 0xFFFEE00D, 0xFFFEE0DD
_LONG_VRS = {vr.encode() for vr in EXPLICIT_VR_LENGTH_32}
#: No attribute is this large, and arithmetic on anything smaller cannot overflow.
_ABSURD = 1e12


class MalformedError(Exception):
    """The elements break off or contradict one another."""


class ExcessError(MalformedError):
    """The elements are past a limit. The message completes "a file ..."."""


class Elements(dict[int, bytes]):
    """Values by tag, read by keyword. What is absent or malformed reads as empty."""

    implicit = False
    little_endian = True
    _inherited: Elements | None = None

    def __missing__(self, tag: int) -> bytes:
        return b"" if self._inherited is None else self._inherited[tag]

    def overridden_by(self, values: Mapping[int, bytes]) -> Elements:
        """These elements with some replaced, as a frame's own replace its file's. Nothing is copied."""
        merged = Elements(values)
        merged.implicit, merged.little_endian, merged._inherited = self.implicit, self.little_endian, self
        return merged

    def is_too_long(self, keyword: str) -> bool:
        return len(self[keyword_dict[keyword]]) > MAX_TEXT_BYTES

    def raw(self, keyword: str) -> bytes:
        """The value as it is stored. One that is too long is cut, and marked so that it equals no other."""
        value = self[keyword_dict[keyword]]
        return value if len(value) <= MAX_TEXT_BYTES else b"%b...%08x" % (value[:48], zlib.crc32(value))

    def code(self, keyword: str) -> str:
        """A value that must be ASCII, such as a UID or a code string, with anything unprintable replaced."""
        code = self.raw(keyword).strip(b" \0").decode("ascii", "replace")
        return code if code.isprintable() else "".join(c if c.isprintable() else "\ufffd" for c in code)

    def text(self, keyword: str) -> str:
        """A value in the file's character set, unchanged but for its padding. Escape it to show it."""
        value = self.raw(keyword).strip(b" \0")
        if not value.isascii() or b"\x1b" in value:
            with suppress(ValueError, LookupError):
                encodings = convert_encodings(self.code("SpecificCharacterSet").split("\\"))
                return decode_bytes(value, encodings, TEXT_VR_DELIMS)
        return value.decode("ascii", "replace")

    def numbers(self, keyword: str) -> tuple[float, ...]:
        """The values of a decimal or an integer string."""
        if not (value := self.raw(keyword)):
            return ()
        try:
            # Some exporters write decimals in their locale.
            numbers = tuple(map(float, value.strip(b" \0").replace(b",", b".").split(b"\\")))
        except ValueError:
            return ()
        return numbers if all(abs(number) < _ABSURD for number in numbers) else ()

    def number(self, keyword: str) -> float | None:
        return next(iter(self.numbers(keyword)), None)

    def word(self, keyword: str) -> int | None:
        """The 16 bits of a US or SS value, which files often label with the wrong one of the two."""
        value = self.raw(keyword)
        return int.from_bytes(value[:2], "little" if self.little_endian else "big") if value else None

    def binary(self, keyword: str, form: str) -> float | None:
        """The first value of a binary element, whose type `form` gives in the letters of `struct`."""
        try:
            return float(struct.unpack_from("><"[self.little_endian] + form, self.raw(keyword))[0])
        except struct.error:
            return None

    def sequence(self, keyword: str) -> Iterator[Elements]:
        """The items of a sequence. Raises `MalformedError` on reaching one that is damaged."""
        if value := self[keyword_dict[keyword]]:
            parser = Parser(BytesIO(value), little_endian=self.little_endian)
            yield from parser.items(len(value), implicit=self.implicit)


class Parser:
    """Reads elements from a stream's position on, within the limits above."""

    def __init__(self, stream: BinaryIO, *, little_endian: bool) -> None:
        self._stream, self._little_endian, self._elements_left = stream, little_endian, MAX_ELEMENTS
        self._byte_order = "><"[little_endian]
        start = stream.tell()
        self.size = stream.seek(0, os.SEEK_END)
        stream.seek(start)

    def is_implicit(self) -> bool:
        """Looks at the next element, because files do misstate their transfer syntax."""
        ahead = self._stream.read(6)
        self._stream.seek(-len(ahead), os.SEEK_CUR)
        return not (ahead[4:].isalpha() and ahead[4:].isupper())

    def heads(self, *, implicit: bool) -> Iterator[tuple[int, int]]:
        """Each element's tag and length. The caller takes its value, or leaves off."""
        read, unpack = self._stream.read, struct.Struct(f"{self._byte_order}HHL").unpack
        unpack_short = struct.Struct(f"{self._byte_order}6xH").unpack
        while head := read(8):
            self._elements_left -= 1
            if self._elements_left < 0:
                raise ExcessError(f"is past the limit of {MAX_ELEMENTS:,} data elements")
            try:
                group, number, length = unpack(head)
                # Items have no VR, and some writers lapse into implicit VR in the middle of a file.
                if not implicit and group != 0xFFFE and b"AA" <= (vr := head[4:6]) <= b"ZZ":
                    length = unpack(head[:4] + read(4))[2] if vr in _LONG_VRS else unpack_short(head)[0]
            except struct.error as error:
                raise MalformedError from error
            if not (group or number or length):
                raise MalformedError  # Zeros are space that a copy has reserved and not yet filled.
            yield group << 16 | number, length

    def value(self, length: int, *, implicit: bool, depth: int = 0) -> bytes:
        """The value whose head was just read. That of a sequence is its items, still encoded."""
        stream = self._stream
        if length <= MAX_TEXT_BYTES:
            if len(value := stream.read(length)) < length:
                raise MalformedError
            return value
        start = stream.tell()
        self.skip(length, implicit=implicit, depth=depth)
        length = stream.tell() - start
        if length > MAX_VALUE_BYTES:
            return b""
        stream.seek(start)
        return stream.read(length)

    def skip(self, length: int, *, implicit: bool, depth: int = 0) -> None:
        """Steps over a value. One of undefined length is a sequence, an item or compressed pixel data."""
        if length != UNDEFINED_LENGTH:
            if self._stream.seek(length, os.SEEK_CUR) > self.size:
                raise MalformedError
            return
        if depth > 2 * MAX_NESTING:
            raise ExcessError(f"is past the limit of {MAX_NESTING} sequences within one another")
        for tag, inner in self.heads(implicit=implicit):
            if tag in (ITEM_END, SEQUENCE_END):
                return
            # The items of a sequence that was relabelled UN stay in implicit VR.
            within = implicit or (tag == ITEM and inner == UNDEFINED_LENGTH and self.is_implicit())
            self.skip(inner, implicit=within, depth=depth + 1)
        raise MalformedError

    def items(self, end: int, *, implicit: bool) -> Iterator[Elements]:
        for tag, length in self.heads(implicit=True):
            if tag == SEQUENCE_END:
                return
            if tag != ITEM:
                raise MalformedError
            item = Elements()
            item.implicit, item.little_endian = implicit or self.is_implicit(), self._little_endian
            if length:
                self._fill(item, min(self._stream.tell() + length, end))
            yield item

    def _fill(self, item: Elements, end: int) -> None:
        for tag, length in self.heads(implicit=item.implicit):
            if tag == ITEM_END:
                return
            item[tag] = self.value(length, implicit=item.implicit)
            if self._stream.tell() >= end:
                return
