"""Files that are never half written, and are closed to other users."""

import os
import secrets
from pathlib import Path

# The owner writes and its group reads: whatever the umask, patient data is not world-readable.
FILE_MODE = 0o640
FOLDER_MODE = 0o750


def make_private_folder(folder: Path) -> None:
    if not folder.is_dir():
        folder.mkdir(mode=FOLDER_MODE, parents=True, exist_ok=True)
        sync_folder(folder.parent)


def open_private(path: str, flags: int) -> int:
    """An `opener` for `open` that creates a file with `FILE_MODE`."""
    return os.open(path, flags, FILE_MODE)


def write_atomically(path: Path, data: bytes, drafts: Path | None = None) -> None:
    """A reader finds the old file or the new one, also after a power cut. `drafts` is on the same disk."""
    draft = (drafts or path.parent) / f".{path.name}.{secrets.token_hex(4)}"
    try:
        with open(draft, "xb", opener=open_private) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
