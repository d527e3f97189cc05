"""The hot folder, and the daemon's own folders that are read along with it. A rescan is the truth."""

import hashlib
import logging
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from appliance.imaging.files import read_headers
from appliance.imaging.header import Header
from appliance.imaging.series import Series, group_series
from appliance.intake.listing import Pace, Version, list_files

log = logging.getLogger(__name__)

#: The stamp of a series with no half-written file. It is news when the last such file is gone.
WHOLE = b"whole"
#: A broken file that was there this long before a series began is no part of it.
UNRELATED_AFTER_NS = 60 * 10**9


class File(NamedTuple):
    """One DICOM object of a series."""

    #: False for one that was recalled from the archive.
    live: bool
    changed_ns: int
    stamp: bytes
    header: Header


@dataclass(frozen=True)
class Arrival:
    """A series as one rescan saw it. Two are equal only if no file was touched between them."""

    series: Series
    versions: frozenset[tuple[Path, Version]]
    #: What a result rests on: one for each file, and `WHOLE`. They survive a rename and a restart.
    stamps: frozenset[bytes]
    #: When its oldest file came.
    began_ns: int
    #: The oldest first.
    files: tuple[File, ...]

    @property
    def whole(self) -> bool:
        return WHOLE in self.stamps

    @property
    def identified(self) -> bool:
        """False if it holds only beginnings of files, which may yet turn out to be any series'."""
        return any(header.key for header in self.series.headers)


class Inbox:
    """Remembers each file's header, so that a rescan reads only what has changed."""

    def __init__(self, folder: Path, received: Path | None = None) -> None:
        self._folder = folder
        self._received = [received] if received else []
        self._recalled: set[Path] = set()
        self._listing: dict[str, Version] = {}
        self._versions: dict[Path, Version] = {}
        self._headers: dict[Path, list[Header]] = {}
        self._arrivals: dict[str, Arrival] = {}
        self._unreadable: set[Path] = set()
        self.pace = Pace()
        self.reachable = True

    @property
    def unreadable(self) -> int:
        """How many files the system will not let it read."""
        return len(self._unreadable)

    def rescan(self) -> dict[str, Arrival]:
        """Every series in the folder by its key, in order of arrival."""
        if self.pace.begin():
            listing = self._list()
            self.pace.end(changed=(changed := listing != self._listing))
            if changed or self._unreadable:
                self._update(listing)
        return self._arrivals

    def recall(self, folders: Iterable[Path]) -> bool:
        """Read these folders of archived files too, in place of any before. True if that is a change."""
        before, self._recalled = self._recalled, set(folders)
        if before != self._recalled:
            self.pace.hurry()
        return before != self._recalled

    def _list(self) -> dict[str, Version]:
        listing, fault = list_files(self._folder, self.pace.folders)
        if fault and self.reachable:
            log.error("The inbox, or a folder in it, cannot be read (%s).", fault.strerror)
        elif not fault and not self.reachable:
            log.info("The whole inbox can be read again.")
        self.reachable = not fault
        for folder in (*self._received, *self._recalled):
            listing |= list_files(folder, self.pace.folders)[0]
        return listing

    def _update(self, listing: dict[str, Version]) -> None:
        differing = {name for name, _ in listing.items() ^ self._listing.items()}
        self._listing, touched = listing, set()
        for path in {*map(Path, differing), *self._unreadable}:
            before = self._headers.pop(path, []), self._versions.pop(path, None)
            headers, version = [], listing.get(str(path))
            if version:
                self._versions[path] = version
                if headers := self._read(path):
                    self._headers[path] = headers
            else:
                self._unreadable.discard(path)
            if (headers, version) != before:
                touched |= {header.family for header in (*before[0], *headers)}
        if touched:
            self._arrivals = self._group(touched)

    def _read(self, path: Path) -> list[Header]:
        """A file that cannot be read is tried at every rescan, and never stops the others."""
        headers = []
        try:
            headers = read_headers(path)
            if not any(header.key for header in headers):
                # Tells a fault of the share or its permissions, which may pass, from one of the file.
                os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
        except Exception as error:
            if not self._unreadable and not isinstance(error, FileNotFoundError):
                log.error("Files in the inbox cannot be read (%s).", type(error).__name__)
            self._unreadable.add(path)
        else:
            self._unreadable.discard(path)
        return headers

    def _group(self, touched: set[str | None]) -> dict[str, Arrival]:
        """Whole series of other families stay as they are, so a full inbox does not slow a new arrival."""
        settled = {
            key: arrival
            for key, arrival in self._arrivals.items()
            if arrival.whole and arrival.series.headers[0].family not in touched
        }
        families = {arrival.series.headers[0].family for arrival in settled.values()}
        families -= {a.series.headers[0].family for key, a in self._arrivals.items() if key not in settled}
        settled = {key: a for key, a in settled.items() if a.series.headers[0].family in families}
        headers = [h for found in self._headers.values() for h in found if h.family not in families]
        samples = [header for arrival in settled.values() for header in _sample(arrival.series)]
        found = group_series([*self._less_resent(headers), *samples])
        fresh = {s.key: self._arrival(self._without_old_strays(s)) for s in found if s.key not in settled}
        return dict(sorted((settled | fresh).items(), key=lambda item: item[1].began_ns))

    def _less_resent(self, headers: list[Header]) -> list[Header]:
        """A slice that is sent again takes the place of its archived copy. One of another pass does not.

        Without any unique UID, what comes may be the next patient's, and is never joined to the archive.
        """

        def places(header: Header) -> set[object]:
            return {(header.key, image.pass_tags, image.position_lps) for image in header.slices}

        if not self._recalled:
            return headers
        fresh = {
            place for h in headers if h.whole and h.path.parent not in self._recalled for place in places(h)
        }
        unsure = {h.key for h in headers if h.anonymous and h.key and h.path.parent not in self._recalled}
        return [
            h
            for h in headers
            if not (
                h.path.parent in self._recalled and (h.key in unsure or (h.slices and places(h) <= fresh))
            )
        ]

    def _without_old_strays(self, series: Series) -> Series:
        """Or one broken file in a shared folder would count against every scan to come."""
        own = [self._versions[header.path].changed_ns for header in series.headers if header.key]
        since_ns = min(own, default=0) - UNRELATED_AFTER_NS
        return _only(
            series, [h for h in series.headers if h.key or self._versions[h.path].changed_ns > since_ns]
        )

    def _without_later_strays(self, series: Series, earlier: Arrival) -> Series:
        """A file that has not yet named its series joins every one in its folder.

        Unless it came along with files of this series, it is left out: in a shared folder, the next
        patient's transfer would otherwise hold up this one's result for as long as it lasts.
        """
        own = {(header.path, self._versions[header.path]) for header in series.headers if header.key}
        if not own or not own <= earlier.versions:
            return series
        known = set(earlier.series.files)
        return _only(series, [header for header in series.headers if header.path in known])

    def _arrival(self, series: Series) -> Arrival:
        if earlier := self._arrivals.get(series.key):
            series = self._without_later_strays(series, earlier)
        versions = frozenset((path, self._versions[path]) for path in series.files)
        if earlier and (earlier.versions, earlier.series) == (versions, series):
            return earlier
        # A stray may be anyone's, so it reopens no one's series, not even after a restart.
        own = [header for header in series.headers if header.key] or series.headers
        files = sorted(map(self._file, own), key=lambda file: file[:3])
        stamps = {file.stamp for file in files}
        if all(header.whole for header in series.headers):
            stamps.add(WHOLE)
        began_ns = min(version.changed_ns for _, version in versions)
        return Arrival(series, versions, frozenset(stamps), began_ns, tuple(files))

    def _file(self, header: Header) -> File:
        version, live = self._versions[header.path], header.path.parent not in self._recalled
        return File(live, version.changed_ns, _stamp(header, version), header)


def _sample(series: Series) -> list[Header]:
    """Enough of a series to keep a stray beside it from passing for another.

    It takes two positions: lone slices of several series would be joined, as one scan with scattered UIDs.
    """
    first = series.headers[0]
    places = {image.position_lps for image in first.slices}
    apart = (h for h in series.headers if h.key == first.key and {s.position_lps for s in h.slices} - places)
    return [first, *islice(apart, 1)]


def _only(series: Series, headers: list[Header]) -> Series:
    return replace(
        series, headers=tuple(headers), files=tuple(dict.fromkeys(header.path for header in headers))
    )


def _stamp(header: Header, version: Version) -> bytes:
    """Ledgers keep these: a change to the recipe would have every series in an inbox analysed again."""
    # Anonymisers may give every image the same UID, and archives every file the same time.
    positions = [[round(mm * 100) for mm in image.position_lps] for image in header.slices]
    identity = f"{header.instance_uid} {positions} {version.size} {version.modified_ns}"
    return hashlib.blake2b(identity.encode(errors="replace"), digest_size=8).digest()
