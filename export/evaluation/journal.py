"""Keeps each case's score as it is reached, so that an interrupted evaluation goes on where it stopped."""

from collections.abc import Iterable
from contextlib import suppress
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

import msgspec

from appliance.storage import make_private_folder, write_atomically
from engines.model import Model


class Journal[Entry]:
    def __init__(self, out: Path, kind: type[Entry]) -> None:
        self._folder, self._kind, self._release = out / "journal", kind, version("clotwatch")
        make_private_folder(self._folder)

    def key(self, model: Model, names: Iterable[str], files: Iterable[Path]) -> str:
        """It changes with the release, the model, its threshold, and any of the files."""
        digest = sha256(repr((self._release, model.version, sorted(names))).encode())
        for file in sorted(files):
            with suppress(OSError):
                status = file.stat()
                # Mending a file's permissions changes its mode or its owner, and not its time.
                stamp = status.st_size, status.st_mtime_ns, status.st_mode, status.st_uid, status.st_gid
                digest.update(repr((file.name, stamp)).encode())
        return digest.hexdigest()[:32]

    def get(self, key: str) -> Entry | None:
        try:
            return msgspec.msgpack.decode((self._folder / key).read_bytes(), type=self._kind)
        except FileNotFoundError, msgspec.DecodeError:
            return None

    def put(self, key: str, entry: Entry) -> None:
        write_atomically(self._folder / key, msgspec.msgpack.encode(entry))
