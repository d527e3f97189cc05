"""The hot folder. It is only ever read, and a rescan is the truth about it."""

import hashlib
import logging
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from appliance.imaging.header import Header, read_header
from appliance.imaging.series import Series, group_series

log = logging.getLogger(__name__)

#: The stamp of a series with no half-written file. It is news when the last such file is gone.
WHOLE = b"whole"


class Version(NamedTuple):
    """Changes whenever a file is written, replaced or given other permissions."""

    size: int
    modified_ns: int
    changed_ns: int


@dataclass(frozen=True)
class Arrival:
    """A series as one rescan saw it. Two are equal only if no file was touched between them."""

    series: Series
    versions: frozenset[tuple[Path, Version]]
    #: What a result rests on: one for each file, and `WHOLE`. They survive a rename and a restart.
    stamps: frozenset[bytes]

    @property
    def whole(self) -> bool:
        return WHOLE in self.stamps

    @property
    def identified(self) -> bool:
        """False if it holds only beginnings of files, which may yet turn out to be any series'."""
        return any(header.key for header in self.series.headers)


class Inbox:
    """Remembers each file's header, so that a rescan reads only what has changed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._versions: dict[Path, Version] = {}
        self._headers: dict[Path, Header] = {}
        self._arrivals: dict[str, Arrival] = {}
        self._unreadable: set[Path] = set()
        self._reachable = True

    def rescan(self) -> dict[str, Arrival]:
        """Every series in the folder by its key, in order of arrival."""
        versions = dict(sorted(self._list(), key=lambda item: item[1].changed_ns))
        self._unreadable &= versions.keys()
        stale = {path for path, _ in versions.items() ^ self._versions.items()} | self._unreadable
        fresh = {path: self._read(path) if path in versions else None for path in stale}
        if versions != self._versions or any(fresh[path] != self._headers.get(path) for path in stale):
            known = self._headers | fresh
            self._versions = versions
            self._headers = {path: header for path in versions if (header := known.get(path))}
            self._arrivals = self._group()
        return self._arrivals

    def _list(self) -> list[tuple[Path, Version]]:
        faults: list[OSError] = []
        files = list(_regular_files(self._folder, faults))
        if faults and self._reachable:
            log.error("The inbox, or a folder in it, cannot be read (%s).", faults[0].strerror)
        elif not faults and not self._reachable:
            log.info("The whole inbox can be read again.")
        self._reachable = not faults
        return files

    def _read(self, path: Path) -> Header | None:
        """A file that cannot be read is tried at every rescan, and never stops the others."""
        header = None
        try:
            header = read_header(path)
            if not (header and header.key):
                # Tells a fault of the share or its permissions, which may pass, from one of the file.
                os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
        except Exception as error:
            if not self._unreadable and not isinstance(error, FileNotFoundError):
                log.error("Files in the inbox cannot be read (%s).", type(error).__name__)
            self._unreadable.add(path)
        else:
            self._unreadable.discard(path)
        return header

    def _group(self) -> dict[str, Arrival]:
        found = group_series(self._headers.values())
        found.sort(key=lambda series: min(self._versions[path].changed_ns for path in series.files))
        return {series.key: self._arrival(series) for series in found}

    def _arrival(self, series: Series) -> Arrival:
        versions = frozenset((path, self._versions[path]) for path in series.files)
        earlier = self._arrivals.get(series.key)
        if earlier and (earlier.versions, earlier.series) == (versions, series):
            return earlier
        # A file that breaks off before it names its series may be anyone's, so it reopens no one's.
        own = [header for header in series.headers if header.key] or series.headers
        stamps = {_stamp(header, self._versions[header.path]) for header in own}
        if all(header.whole for header in series.headers):
            stamps.add(WHOLE)
        return Arrival(series, versions, frozenset(stamps))


def _regular_files(root: Path, faults: list[OSError]) -> Iterator[tuple[Path, Version]]:
    """A link could lead out of the folder and a FIFO would block its reader, so neither is followed."""
    folders = [root]
    while folders:
        folder = folders.pop()
        try:
            for path, status in _statuses(folder):
                if stat.S_ISDIR(status.st_mode):
                    folders.append(path)
                elif stat.S_ISREG(status.st_mode):
                    yield path, Version(status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        except OSError as error:
            # A subfolder that has just been renamed is no fault; the next rescan finds it.
            if folder == root or not isinstance(error, FileNotFoundError):
                faults.append(error)


def _statuses(folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
    for path in folder.iterdir():
        with suppress(FileNotFoundError):
            yield path, path.lstat()


def _stamp(header: Header, version: Version) -> bytes:
    """Ledgers keep these: a change to the recipe would have every series in an inbox analysed again."""
    # Anonymisers may give every image the same UID, and archives every file the same time.
    positions = [[round(mm * 100) for mm in image.position_lps] for image in header.slices]
    identity = f"{header.instance_uid} {positions} {version.size} {version.modified_ns}"
    return hashlib.blake2b(identity.encode(errors="replace"), digest_size=8).digest()
