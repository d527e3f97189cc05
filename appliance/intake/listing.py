"""The regular files under a folder. It runs every second over the whole inbox, hence strings, not `Path`."""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

#: The share of a core that listing an idle inbox may take.
IDLE_SHARE = 0.01
#: A listing that takes less than this is never put off. It covers about 3,000 files.
CHEAP_S = 0.02
#: Nor is any put off this soon after a change, since a file that grows does not change its folder.
ALERT_S = 3.0


class Version(NamedTuple):
    """Changes whenever a file is written, replaced or given other permissions."""

    size: int
    modified_ns: int
    changed_ns: int

    @classmethod
    def of(cls, status: os.stat_result) -> Version:
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


class Pace:
    """Puts off the listing of a very large inbox while nothing suggests that it has changed."""

    def __init__(self) -> None:
        #: The version of each folder when it was last listed, for `list_files` to fill.
        self.folders: dict[str, Version] = {}
        self._due_at = self._changed_at = self._began_cpu_s = 0.0

    def hurry(self) -> None:
        """Says that something may have changed. Any thread may call it."""
        self._changed_at = time.monotonic()

    def begin(self) -> bool:
        """Whether to list now. If so, call `end` afterwards."""
        now = time.monotonic()
        if self._changed_at + ALERT_S < now < self._due_at and self._folders_are_unchanged():
            return False
        self.folders, self._began_cpu_s = {}, time.thread_time()
        return True

    def end(self, *, changed: bool) -> None:
        cost_s = time.thread_time() - self._began_cpu_s
        self._due_at = 0.0 if changed or cost_s < CHEAP_S else time.monotonic() + cost_s / IDLE_SHARE
        if changed:
            self.hurry()

    def _folders_are_unchanged(self) -> bool:
        try:
            return all(_folder_version(folder) == version for folder, version in self.folders.items())
        except OSError:
            return False


def list_files(
    root: Path, listed: dict[str, Version] | None = None
) -> tuple[dict[str, Version], OSError | None]:
    """Each file's version by its path, and the last fault that hid a folder. The folders go into `listed`.

    A link could lead out of the folder and a FIFO would block its reader, so both are left out.
    """
    files, folders, fault = {}, [str(root)], None
    while folders:
        folder = folders.pop()
        try:
            if listed is not None:
                listed[folder] = _folder_version(folder)
            for path, status in _statuses(folder):
                if stat.S_ISDIR(status.st_mode):
                    folders.append(path)
                elif stat.S_ISREG(status.st_mode):
                    files[path] = Version.of(status)
        except OSError as error:
            # A subfolder that has just been renamed is no fault; the next listing finds it.
            if folder == str(root) or not isinstance(error, FileNotFoundError):
                fault = error
    return files, fault


def _folder_version(folder: str) -> Version:
    return Version.of(os.stat(folder))  # noqa: PTH116


def _statuses(folder: str) -> Iterator[tuple[str, os.stat_result]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                yield entry.path, entry.stat(follow_symlinks=False)
