"""Moves the files of finished series from where they arrived into the state folder's `scans`."""

import errno
import hashlib
import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import suppress
from dataclasses import dataclass, field
from io import BufferedIOBase
from pathlib import Path

from appliance.imaging.header import HEAD_BYTES
from appliance.imaging.outline import is_dicom
from appliance.intake.inbox import Arrival
from appliance.intake.listing import Version
from appliance.service.retention.traces import packing_of
from appliance.state import DRAFTS_NAME, RECEIVED_NAME, RESULTS_NAME, SCANS_NAME
from appliance.storage import make_private_folder, open_private, sync_folder

#: Files that are cut short are kept apart, so that they do not spoil the series if it is sent again.
DAMAGED_SUFFIX = ".damaged"
#: Where no file of a series is whole, its sender may only have paused, and they stay in the inbox this long.
UNFINISHED_S = 86_400

_File = tuple[Path, Version]


@dataclass
class _Holders:
    """The series that a file belongs to. A zip may hold several, and a broken file count against several."""

    keys: set[str] = field(default_factory=set)
    whole: bool = False
    #: Whether any file of those series is whole.
    begun: bool = False


class Archive:
    def __init__(self, state: Path, inbox: Path | None, after_s: float) -> None:
        """Files are moved once their series has been finished for `after_s`. No `inbox` leaves that alone."""
        self._state, self._received, self._inbox, self._after_s = state, state / RECEIVED_NAME, inbox, after_s
        self._finished_since: dict[str, tuple[Arrival, float]] = {}
        self._copied: set[_File] = set()
        #: As of the last sweep: how many files are due to leave the inbox and cannot.
        self.stuck = 0

    def sweep(
        self, arrivals: Mapping[str, Arrival], needed: Set[str], now: float, *, low_disk: bool = False
    ) -> Iterator[None]:
        """Pauses after each file, so that the caller can break off for a new scan.

        On a low disk, received files move at once, since only what is archived can be pruned. The inbox's
        move only from the same disk, where that takes no room.
        """
        waited_s = self._waits(arrivals, needed, now)
        inbox = self._inbox
        if inbox and low_disk and not _on_one_disk(inbox, self._state):
            inbox = None
        least_s = 0.0 if low_disk else self._after_s
        files = _files_of(arrivals) if any(waited >= least_s for waited in waited_s.values()) else {}
        self._copied &= files.keys()
        stuck = 0
        for file, holders in files.items():
            waited = min(waited_s.get(key, -1.0) for key in holders.keys)
            after_s = self._after_s if holders.begun else max(self._after_s, UNFINISHED_S)
            if file[0].is_relative_to(self._received):
                if waited >= least_s:
                    self._rename(file[0], holders)
                    yield
            elif inbox and waited >= after_s and file[0].is_relative_to(inbox):
                stuck += not self._move(file, holders, inbox)
                yield
        self.stuck = stuck

    def is_shut_out(self, arrivals: Mapping[str, Arrival]) -> bool:
        """Whether any series lies in a folder that it will not be able to empty."""
        folders = {path.parent for arrival in arrivals.values() for path in arrival.series.files}
        return self._inbox is not None and not all(os.access(folder, os.W_OK) for folder in folders)

    def tidy_received(self, is_open: Callable[[Path], bool]) -> None:
        """Removes the folder of each association that has ended and has no object left in it."""
        for folder in self._received.iterdir():
            if not is_open(folder) and not any(folder.glob("[!.]*")):
                shutil.rmtree(folder, ignore_errors=True)

    def _waits(self, arrivals: Mapping[str, Arrival], needed: Set[str], now: float) -> dict[str, float]:
        """For how long each finished series has been left alone."""
        earlier = self._finished_since
        self._finished_since = {
            key: earlier[key] if key in earlier and earlier[key][0] is arrival else (arrival, now)
            for key, arrival in arrivals.items()
            if key not in needed
        }
        return {key: now - since for key, (_, since) in self._finished_since.items()}

    def _rename(self, path: Path, holders: _Holders) -> None:
        with suppress(FileNotFoundError), path.open("rb") as file:
            path.replace(self._place(min(holders.keys), holders, _name_for(path, file)))

    def _move(self, file: _File, holders: _Holders, inbox: Path) -> bool:
        """Returns False if the file cannot be taken out of the inbox. One that has changed is left."""
        path, version = file
        try:
            if Version.of(path.lstat()) != version:
                return True
            if not os.access(path.parent, os.W_OK):
                return False
            if version.size and file not in self._copied:
                for key in holders.keys:
                    self._copy(file, key, holders)
                self._copied.add(file)
            if Version.of(path.lstat()) == version:
                path.unlink()
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise
            return isinstance(error, FileNotFoundError)
        # A folder at the top of the inbox may be where a scanner has been told to write.
        with suppress(OSError):
            for folder in path.relative_to(inbox).parents[:-2]:
                (inbox / folder).rmdir()
        return True

    def _copy(self, file: _File, key: str, holders: _Holders) -> None:
        """The copy keeps the file's time, which is part of what the ledger knows it by."""
        (path, version), draft = file, self._state / DRAFTS_NAME / "archiving"
        try:
            with open(path, "rb", opener=_no_link) as source, open(draft, "w+b", opener=open_private) as copy:
                shutil.copyfileobj(source, copy)
                copy.seek(0)
                name = _name_for(path, copy)
                os.utime(copy.fileno(), ns=(version.modified_ns,) * 2)
                os.fsync(copy.fileno())
            sync_folder(draft.replace(self._place(key, holders, name)).parent)
        finally:
            draft.unlink(missing_ok=True)

    def _place(self, key: str, holders: _Holders, name: str) -> Path:
        folder = self._state / SCANS_NAME / (key if holders.whole else key + DAMAGED_SUFFIX)
        make_private_folder(folder)
        return folder / name


def folders_of(state: Path, key: str) -> list[Path]:
    """Every folder that may hold a series' archived files and results."""
    return [state / RESULTS_NAME / key, state / SCANS_NAME / key, state / SCANS_NAME / (key + DAMAGED_SUFFIX)]


def key_of(folder: Path) -> str:
    return folder.name.removesuffix(DAMAGED_SUFFIX)


def _files_of(arrivals: Mapping[str, Arrival]) -> dict[_File, _Holders]:
    """Broken files come first: left behind for a moment, one would pass for a series of its own."""
    files: dict[_File, _Holders] = {}
    for key, arrival in arrivals.items():
        whole = {header.path for header in arrival.series.headers if header.key and header.whole}
        for file in arrival.versions:
            holders = files.setdefault(file, _Holders())
            holders.keys.add(key)
            holders.whole |= file[0] in whole
            holders.begun |= bool(whole)
    return dict(sorted(files.items(), key=lambda item: item[1].whole))


def _name_for(path: Path, content: BufferedIOBase) -> str:
    """The file's checksum, so that no file replaces a different one. Only DICOM gets the suffix .dcm."""
    suffix = ".dcm" if is_dicom(content.read(HEAD_BYTES)) else packing_of(path) or ".bin"
    content.seek(0)
    return hashlib.file_digest(content, "sha256").hexdigest()[:32] + suffix


def _on_one_disk(one: Path, other: Path) -> bool:
    try:
        return one.stat().st_dev == other.stat().st_dev
    except OSError:
        return False


def _no_link(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)
