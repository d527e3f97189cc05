"""Reads the files in a zip archive where they lie. Nothing is unpacked, so no name in it becomes a path."""

import lzma
import zlib
from functools import lru_cache
from pathlib import Path
from zipfile import BadZipFile, ZipFile

MAX_MEMBERS = 50_000
MAX_EXPANDED_BYTES = 16 << 30
#: CT shrinks to about half, and a generated image to a tenth. Small archives may shrink further.
MAX_EXPANSION = 100
SMALL_BYTES = 64 << 20

#: RuntimeError is what a password or an unknown compression raises.
FAULTS = (BadZipFile, EOFError, KeyError, RuntimeError, ValueError, lzma.LZMAError, zlib.error)


def is_zip(path: Path, head: bytes) -> bool:
    """Office documents are zips too, hence the suffix."""
    return path.suffix.lower() in (".zip", "") and head.startswith(b"PK\3\4")


def open_zip(path: Path) -> ZipFile:
    """Shared between threads, and not to be closed."""
    status = path.stat()
    return _open(path, status.st_size, status.st_ctime_ns)


def past_limits(archive: ZipFile) -> str | None:
    """By the sizes that it states, which are also the most that is ever read."""
    members = archive.infolist()
    packed, expanded = sum(m.compress_size for m in members), sum(m.file_size for m in members)
    if len(members) > MAX_MEMBERS:
        return f"holds {len(members):,} files, past the limit of {MAX_MEMBERS:,}"
    if expanded > min(MAX_EXPANDED_BYTES, max(MAX_EXPANSION * packed, SMALL_BYTES)):
        limit = f"{MAX_EXPANDED_BYTES >> 30} GiB or {MAX_EXPANSION} times its size"
        return f"expands to {expanded >> 20:,} MiB, past the limit of {limit}"
    return None


@lru_cache(maxsize=1)
def _open(path: Path, *_version: int) -> ZipFile:
    return ZipFile(path)
