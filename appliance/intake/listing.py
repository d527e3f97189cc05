"""The regular files under a folder. It runs every second over the whole inbox, hence strings, not `Path`."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Version(NamedTuple):
    """Changes whenever a file is written, replaced or given other permissions."""

    size: int
    modified_ns: int
    changed_ns: int

    @classmethod
    def of(cls, status: os.stat_result) -> "Version":
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def list_files(root: Path) -> tuple[dict[str, Version], OSError | None]:
    """Each file's version by its path, and the last fault that hid a folder.

    A link could lead out of the folder and a FIFO would block its reader, so both are left out.
    """
    files, folders, fault = {}, [str(root)], None
    while folders:
        folder = folders.pop()
        try:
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


def _statuses(folder: str) -> Iterator[tuple[str, os.stat_result]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                yield entry.path, entry.stat(follow_symlinks=False)
