"""Reads the files in a zip, a tar or a compressed file where they lie.

Nothing is unpacked, so no name in an archive becomes a path.
"""

import bz2
import errno
import gzip
import io
import lzma
import os
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO, Any, BinaryIO, cast

MAX_MEMBERS = 50_000
MAX_EXPANDED_BYTES = 16 << 30
#: CT shrinks to about half, and a generated image to a tenth. Small archives may shrink further.
MAX_EXPANSION = 100
SMALL_BYTES = 64 << 20

_OPENERS: dict[str, Callable[..., Any]] = {".tar": open, ".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_ZIP_METHODS = {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA}
_ZIP_METHOD_NAMES = {9: "Deflate64", 93: "Zstandard", 95: "XZ", 98: "PPMd"}
_ZIP_ENCRYPTED = 1
_CHUNK_BYTES = 8192
_FAULTS = (
    *(zipfile.BadZipFile, tarfile.TarError, lzma.LZMAError, zlib.error),
    *(EOFError, LookupError, RuntimeError, ValueError, OverflowError),
)
_UNPACK = "unpack it and send its files"
DAMAGED = "the archive is cut short or damaged; send it again, or its files"


class ContainerError(Exception):
    """An archive cannot be read. The message says why, and what to do."""


@dataclass(frozen=True, slots=True)
class Source:
    """Where a file lies: on the disk, or in an archive on the disk."""

    path: Path
    #: The usual suffix of the format that holds it, such as ".zip" or ".gz"; empty for a plain file.
    packing: str = ""
    #: Its number in the archive, whose names need not differ; None if it is alone in its file.
    member: int | None = None

    @property
    def is_in_tar(self) -> bool:
        """A tar has no index, so its members are best read together."""
        return self.member is not None and self.packing != ".zip"


@dataclass(frozen=True)
class Member:
    source: Source
    name: str
    size: int
    #: It can be read only until the next member is asked for.
    content: IO[bytes]
    #: Whether it is a compressed file that breaks off.
    cut_short: bool = False

    def open(self) -> BinaryIO:
        return cast(BinaryIO, io.BufferedReader(_OnDemand(self.content, self.size), _CHUNK_BYTES))


class _OnDemand(io.RawIOBase):
    """Inflates a member only as far as it is read, and only once, so stepping over its pixels is free."""

    def __init__(self, content: IO[bytes], size: int) -> None:
        self._content, self._size = content, size
        self._inflated, self._position = bytearray(), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        end = min(self._position + len(buffer), self._size)
        if self._position < end > len(self._inflated):
            with _naming_damage():
                self._inflated += self._content.read(end - len(self._inflated))
        part = self._inflated[self._position : end]
        buffer[: len(part)] = part
        self._position += len(part)
        return len(part)


def members(path: Path, packing: str) -> Iterator[Member]:
    """The files in a container. Raises `ContainerError`, or `OSError` for a fault of the disk."""
    with _naming_damage():
        if packing == ".zip":
            yield from _zip_members(path)
            return
        limit = _expansion_limit(path.stat().st_size)
        with _OPENERS[packing](path, "rb") as stream:
            is_tar = packing == ".tar" or _is_tar_header(_start_of(stream, tarfile.BLOCKSIZE)[0])
            stream.seek(0)
            if is_tar:
                yield from _tar_members(path, packing, _Limited(stream, limit), limit)
            else:
                content, cut_short = _start_of(stream, limit + 1)
                _check_expansion(len(content), limit)
                yield Member(Source(path, packing), path.stem, len(content), io.BytesIO(content), cut_short)


def read(source: Source) -> bytes:
    """One whole file; empty if it is no longer there."""
    if not source.path.is_file():
        return b""
    if not source.packing:
        return source.path.read_bytes()
    if source.packing != ".zip":
        return read_together([source]).get(source, b"")
    with _naming_damage():
        archive = _open_zip(source.path)
        return archive.read(archive.infolist()[source.member or 0])


def read_together(sources: Collection[Source]) -> dict[Source, bytes]:
    """Several files of one container, in one pass over it."""
    first, contents = next(iter(sources)), {}
    for member in members(first.path, first.packing):
        if member.source in sources:
            with _naming_damage():
                contents[member.source] = member.content.read()
        if len(contents) == len(sources):
            break
    return contents


@contextmanager
def _naming_damage() -> Iterator[None]:
    try:
        yield
    except (*_FAULTS, OSError) as error:
        # gzip and bz2 raise an OSError with no number, and a zip's bad offset makes a seek fail.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        raise ContainerError(DAMAGED) from error


def _zip_members(path: Path) -> Iterator[Member]:
    archive = _open_zip(path)
    entries = archive.infolist()
    _check_count(len(entries))
    # The sizes that a zip states are also the most that is ever read.
    _check_expansion(sum(entry.file_size for entry in entries), _expansion_limit(path.stat().st_size))
    for number, entry in enumerate(entries):
        if entry.filename.endswith("/"):
            continue
        if entry.flag_bits & _ZIP_ENCRYPTED:
            raise ContainerError(f"the zip archive is encrypted; {_UNPACK}")
        if entry.compress_type not in _ZIP_METHODS:
            method = _ZIP_METHOD_NAMES.get(entry.compress_type, f"method {entry.compress_type}")
            raise ContainerError(f"the zip archive is compressed with {method}, which is not read; {_UNPACK}")
        with archive.open(entry) as content:
            yield Member(Source(path, ".zip", number), entry.filename, entry.file_size, content)


def _tar_members(path: Path, packing: str, stream: _Limited, limit: int) -> Iterator[Member]:
    # Without `ignore_zeros`, tarfile would end in silence at a bad header, and never reach gzip's checksum.
    with tarfile.open(fileobj=cast(IO[bytes], stream), mode="r:", ignore_zeros=True) as archive:
        expanded = end = 0
        for number, entry in enumerate(archive):
            expanded, end = expanded + entry.size, archive.offset
            _check_count(number + 1)
            _check_expansion(expanded, limit)
            if entry.isfile() and (content := archive.extractfile(entry)):
                yield Member(Source(path, packing, number), entry.name, entry.size, content)
        if stream.tell() < end + tarfile.BLOCKSIZE:
            raise EOFError("the blocks of zeros that end a tar are missing")


class _Limited:
    """A stream that refuses to be read past a limit, whatever length a header in it states."""

    def __init__(self, stream: IO[bytes], limit: int) -> None:
        self._stream, self._limit = stream, limit
        self.tell, self.seekable = stream.tell, stream.seekable

    def read(self, count: int) -> bytes:
        _check_expansion(self.tell() + count if count >= 0 else self._limit + 1, self._limit)
        return self._stream.read(count)

    def seek(self, position: int, whence: int = os.SEEK_SET) -> int:
        _check_expansion(position, self._limit)
        if position < self.tell():
            raise ValueError("a header points backwards")
        return self._stream.seek(position, whence)


def _start_of(stream: io.BufferedIOBase, most: int) -> tuple[bytes, bool]:
    """What a compressed stream gives, and whether it broke off. A cut slice still names its series."""
    content = io.BytesIO()
    with suppress(EOFError):
        while chunk := stream.read1(min(most - content.tell(), 1 << 20)):
            content.write(chunk)
        return content.getvalue(), False
    return content.getvalue(), True


def _is_tar_header(block: bytes) -> bool:
    try:
        tarfile.TarInfo.frombuf(block, "ascii", "replace")
    except tarfile.HeaderError:
        return False
    return True


def _expansion_limit(packed_bytes: int) -> int:
    return min(MAX_EXPANDED_BYTES, max(MAX_EXPANSION * packed_bytes, SMALL_BYTES))


def _check_expansion(expanded_bytes: int, limit: int) -> None:
    if expanded_bytes > limit:
        raise ContainerError(
            f"the archive expands past the limit of {MAX_EXPANDED_BYTES >> 30} GiB or {MAX_EXPANSION} times "
            "its size; send one study at a time"
        )


def _check_count(count: int) -> None:
    if count > MAX_MEMBERS:
        raise ContainerError(
            f"the archive is past the limit of {MAX_MEMBERS:,} files; send one study at a time"
        )


def _open_zip(path: Path) -> zipfile.ZipFile:
    """It is shared between threads, and must not be closed."""
    status = path.stat()
    return _open_zip_version(path, status.st_size, status.st_ctime_ns)


@lru_cache(maxsize=1)
def _open_zip_version(path: Path, *_version: int) -> zipfile.ZipFile:
    return zipfile.ZipFile(path)
