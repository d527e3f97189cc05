"""Moves the files of finished series out of the inbox, once they are safely in the state folder."""

import errno
import hashlib
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from appliance.intake.inbox import Arrival
from appliance.intake.listing import Version
from appliance.state import RECEIVED_NAME
from appliance.storage import make_private_folder, open_private, sync_folder


class Archive:
    def __init__(self, scans: Path, drafts: Path, roots: Sequence[Path], after_s: float) -> None:
        """Only files under `roots` are moved, when their series has been finished for `after_s`."""
        self._scans, self._drafts, self._roots, self._after_s = scans, drafts, roots, after_s
        self._finished_since: dict[str, tuple[Arrival, float]] = {}
        #: Files that were dealt with and may still be there, as in an inbox that cannot be written.
        self._stay: set[tuple[Path, Version]] = set()

    def sweep(self, arrivals: Mapping[str, Arrival], needed: set[str], now: float) -> Iterator[None]:
        """Pauses after each file, so that the caller can break off for a new scan."""
        earlier = self._finished_since
        self._finished_since = {
            key: earlier[key] if key in earlier and earlier[key][0] is arrival else (arrival, now)
            for key, arrival in arrivals.items()
            if key not in needed
        }
        due = {key for key, (_, since) in self._finished_since.items() if now - since >= self._after_s}
        # A zip may hold several series, and goes only when all are due.
        holders: dict[tuple[Path, Version], set[str]] = {}
        for key, arrival in arrivals.items() if due else ():
            judged = {header.path for header in arrival.series.headers if header.key and header.whole}
            for file in arrival.versions:
                if file[0] in judged:
                    holders.setdefault(file, set()).add(key)
        self._stay &= holders.keys() if due else self._stay
        for file, keys in holders.items():
            if keys <= due and file not in self._stay:
                self._move(*file, keys)
                self._stay.add(file)
                yield

    def _move(self, path: Path, version: Version, keys: set[str]) -> None:
        root = next((root for root in self._roots if path.is_relative_to(root)), None)
        if root is None or not os.access(path.parent, os.W_OK):
            return
        try:
            for key in keys:
                self._copy(path, version, self._scans / key)
            if Version.of(path.lstat()) == version:
                path.unlink()
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise
            return
        # A folder at the top of the inbox may be where a scanner has been told to write.
        kept = 1 if root == self._scans.with_name(RECEIVED_NAME) else 2
        with suppress(OSError):
            for folder in path.relative_to(root).parents[:-kept]:
                (root / folder).rmdir()

    def _copy(self, path: Path, version: Version, folder: Path) -> None:
        """Under its checksum, so that no copy replaces another. Its time is part of what the ledger knows."""
        draft = self._drafts / "archiving"
        with open(path, "rb", opener=_no_link) as source, open(draft, "w+b", opener=open_private) as copy:
            shutil.copyfileobj(source, copy)
            copy.seek(0)
            name = hashlib.file_digest(copy, "sha256").hexdigest()[:32]
            os.utime(copy.fileno(), ns=(version.modified_ns,) * 2)
            os.fsync(copy.fileno())
        make_private_folder(folder)
        draft.replace(folder / f"{name}{'.zip' if path.suffix.lower() == '.zip' else '.dcm'}")
        sync_folder(folder)


def _no_link(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)
