"""Backs the state folder up into one tar file, and restores it. The daemon may run during both.

The ledger is copied first, so every file that it names exists by then. The manifest is written last, so a
backup that was cut short has none.
"""

import io
import os
import shutil
import tarfile
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import IO, Any

import msgspec

from appliance.errors import InputError
from appliance.intake.listing import list_files
from appliance.ledger import audit, copies
from appliance.ledger.database import open_database
from appliance.service.monitoring.health import read_health
from appliance.state import DRAFTS_NAME, LEDGER_NAME, RECEIVED_NAME, RESULTS_NAME, SCANS_NAME, Loan
from appliance.storage import FOLDER_MODE, make_private_folder, open_private, sync_folder

FORMAT = 1
MANIFEST_NAME = "backup.json"
STAGING_NAME = "restoring"
#: In the order in which files move, so that one which moves during a backup is not missed.
FOLDERS = (RECEIVED_NAME, SCANS_NAME, RESULTS_NAME)
#: A tar keeps a time as a fraction, and the ledger knows a scan's file by its exact time.
_TIME_HEADER = "CLOTWATCH.mtime_ns"


class Manifest(msgspec.Struct, frozen=True):
    format: int
    made_at: datetime
    files: int


@dataclass(frozen=True)
class Restored:
    manifest: Manifest
    #: How often a patient was erased since the backup was made. Those patients may be back.
    erasures_since: int


def back_up(state: Path, file: Path, *, scans: bool = True) -> Manifest:
    """Without `scans`, the archived scans are left out. A backup that fails leaves `file` as it was."""
    target, beat = Path(os.path.realpath(file)), read_health(state).beat
    for folder in (state, *([beat.watched] if beat and beat.watched else [])):
        if target.is_relative_to(os.path.realpath(folder)):
            raise InputError("The backup would lie in the state folder or the inbox; put it on another disk.")
    if not target.parent.is_dir() or (target.exists() and not target.is_file()):
        raise InputError(f"{file} cannot be written; name a file in a folder that exists.")
    with TemporaryDirectory(prefix=f".{target.name}.", dir=target.parent) as drafts:
        made_at, ledger, draft = datetime.now(UTC), Path(drafts, LEDGER_NAME), Path(drafts, "backup")
        copies.snapshot(state, ledger)
        with open(draft, "xb", opener=partial(os.open, mode=0o600)) as stream:
            with tarfile.open(fileobj=stream, mode="w", format=tarfile.PAX_FORMAT) as archive:
                count = int(_add(archive, ledger, LEDGER_NAME))
                for path in _files_of(state, scans=scans):
                    count += _add(archive, path, str(path.relative_to(state)))
                manifest = Manifest(FORMAT, made_at, count)
                entry, content = tarfile.TarInfo(MANIFEST_NAME), msgspec.json.encode(manifest)
                entry.size, entry.mtime = len(content), made_at.timestamp()
                archive.addfile(entry, io.BytesIO(content))
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    sync_folder(target.parent)
    return manifest


def restore(state: Path, file: Path, user: str, confirm: Callable[[int], None]) -> Restored:
    """Nothing changes until the whole backup has been read and checked.

    `confirm` is told how many newer results would be forgotten, if any, and may raise to keep them.
    """
    if not file.is_file():
        raise InputError(f"{file} is not a file; name one that `clotwatch backup` wrote.")
    make_private_folder(state)
    staged = state / DRAFTS_NAME / STAGING_NAME
    with closing(Loan(state)) as loan:
        try:
            shutil.rmtree(staged, ignore_errors=True)
            manifest = _unpack(file, staged, state)
            copies.prepare(staged, partial(_relocate, state))
            if newer := copies.results_not_in(staged, state):
                confirm(newer)
            os.sync()
            with loan.ledger():
                _move_in(staged, state, loan)
                copies.put_back(staged, state)
                with open_database(state) as db:
                    since = [
                        e for e in audit.read_audit(db) if e.action == "erase" and e.at > manifest.made_at
                    ]
                    detail = f"the backup of {manifest.made_at:%Y-%m-%d %H:%M:%S} UTC"
                    audit.record(db, audit.AuditEntry(datetime.now(UTC), user, "restore", [], detail))
        finally:
            shutil.rmtree(staged, ignore_errors=True)
    return Restored(manifest, len(since))


def _files_of(state: Path, *, scans: bool) -> Iterator[Path]:
    for name in FOLDERS:
        files, fault = list_files(state / name) if scans or name != SCANS_NAME else ({}, None)
        if fault and not isinstance(fault, FileNotFoundError):
            raise fault
        yield from map(Path, sorted(files))


def _add(archive: tarfile.TarFile, path: Path, name: str) -> bool:
    """Returns False for a file that has been archived or pruned since it was listed."""
    try:
        content = path.open("rb")
    except FileNotFoundError:
        return False
    with content:
        entry = archive.gettarinfo(arcname=name, fileobj=content)
        entry.pax_headers = {_TIME_HEADER: str(os.fstat(content.fileno()).st_mtime_ns)}
        archive.addfile(entry, content)
    return True


def _unpack(file: Path, staged: Path, state: Path) -> Manifest:
    """Leaves out the files that the state folder still has. None is ever changed but a `result.json`."""
    count, manifest = 0, None
    with suppress(tarfile.TarError, msgspec.DecodeError, KeyError, ValueError), tarfile.open(file) as archive:
        for entry in archive:
            name = PurePosixPath(entry.name)
            content = archive.extractfile(entry) if entry.isfile() else None
            if content and entry.name == MANIFEST_NAME:
                manifest = msgspec.json.decode(content.read(1 << 16), type=Manifest)
            elif not content or not _belongs(name):
                break
            else:
                count += 1
                if entry.name == LEDGER_NAME or name.suffix == ".json" or not (state / name).exists():
                    _write(staged / name, content, int(entry.pax_headers[_TIME_HEADER]), state)
    if manifest and manifest.format > FORMAT:
        raise InputError(f"{file} is from a later release; upgrade Clotwatch.")
    if not manifest or manifest.files != count or not (staged / LEDGER_NAME).exists():
        raise InputError(f"{file} is cut short, or is no backup of Clotwatch's; nothing was changed.")
    return manifest


def _belongs(name: PurePosixPath) -> bool:
    parts = name.parts
    return parts == (LEDGER_NAME,) or (len(parts) > 1 and parts[0] in FOLDERS and ".." not in parts)


def _write(path: Path, content: IO[bytes], modified_ns: int, state: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb", opener=open_private) as file:
        if path.suffix == ".json":
            _relocate(state, result := msgspec.json.decode(content.read()))
            file.write(msgspec.json.format(msgspec.json.encode(result)))
        else:
            shutil.copyfileobj(content, file)
    os.utime(path, ns=(modified_ns, modified_ns))


def _relocate(state: Path, result: dict[str, Any]) -> bool:
    """Points a result's paths into this state folder. Returns whether they lay in another."""

    def moved(path: str) -> str:
        return str(state.absolute() / RESULTS_NAME / path.rpartition(f"/{RESULTS_NAME}/")[2])

    old = result.get("files", {})
    new = {
        kind: moved(paths) if isinstance(paths, str) else list(map(moved, paths))
        for kind, paths in old.items()
    }
    result["files"] = new
    return bool(new != old)


def _move_in(staged: Path, state: Path, loan: Loan) -> None:
    for name in FOLDERS:
        for path in map(Path, list_files(staged / name)[0]):
            relative = path.relative_to(staged)
            for folder in (state / parent for parent in reversed(relative.parents[:-1])):
                if not folder.is_dir():
                    folder.mkdir(FOLDER_MODE)
                    loan.give_to_owner(folder)
            loan.give_to_owner(path)
            path.replace(state / relative)
    os.sync()
