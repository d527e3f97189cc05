"""Copies of the whole ledger: into a backup, back from one, and out of a file that has been deleted."""

import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from appliance.errors import InputError
from appliance.ledger.database import as_json, connect, open_database, reading, transaction
from appliance.ledger.erasure import scrub
from appliance.ledger.schema import schema_version
from appliance.state import DRAFTS_NAME, LEDGER_NAME
from appliance.storage import FILE_MODE, sync_folder

_FILES = (f"{LEDGER_NAME}-wal", f"{LEDGER_NAME}-shm", LEDGER_NAME)


def ledger_inodes(state: Path) -> dict[str, int]:
    """These change only if one of an open ledger's files is deleted or replaced."""
    inodes = {}
    for name in _FILES:
        with suppress(OSError):
            inodes[name] = (state / name).stat().st_ino
    return inodes


def rescue(db: sqlite3.Connection, state: Path) -> None:
    """Writes a deleted ledger again from the connection, which can still read it. Close that afterwards."""
    if not (state / LEDGER_NAME).exists():
        _copy(db, draft := state / DRAFTS_NAME / LEDGER_NAME)
        _remove(state)
        draft.replace(state / LEDGER_NAME)
        sync_folder(state)


def snapshot(state: Path, path: Path) -> None:
    """Copies the ledger as it is at one moment, at the version that it has, without holding up the daemon."""
    if not (state / LEDGER_NAME).exists():
        raise InputError(f"{state} holds no ledger; give the daemon's --state.")
    try:
        with closing(connect(state, "ro")) as db:
            schema_version(db)
            _copy(db, path)
    except sqlite3.Error as error:
        raise InputError(
            f"The ledger cannot be copied ({error}); check the disks and permissions."
        ) from error


def prepare(staged: Path, relocate: Callable[[dict[str, object]], bool]) -> None:
    """Checks and upgrades the ledger in a folder. `relocate` edits a result, and says whether it did."""
    with open_database(staged) as db, transaction(db):
        if db.execute("PRAGMA integrity_check(1)").fetchone()[0] != "ok":
            raise InputError("The ledger in the backup is damaged; restore another backup.")
        after = 0
        while row := db.execute("SELECT id, json FROM results WHERE id > ? ORDER BY id", (after,)).fetchone():
            after, result = row[0], msgspec.json.decode(row[1])
            if relocate(result):
                db.execute("UPDATE results SET json = ? WHERE id = ?", (as_json(result), after))


def results_not_in(staged: Path, state: Path) -> int:
    """How many of the state folder's results the staged ledger lacks. A damaged ledger has none to lose."""
    if _is_damaged(state):
        return 0
    with reading(staged) as backup, reading(state) as db:
        uids = [{uid for (uid,) in each.execute("SELECT uid FROM results")} for each in (db, backup)]
    return len(uids[0] - uids[1])


def put_back(staged: Path, state: Path) -> None:
    """Replaces the state folder's ledger in one transaction. Its audit is kept, and no id is used again."""
    if _is_damaged(state):
        _remove(state)
    with open_database(state) as db, open_database(staged) as backup:
        with transaction(backup):
            entries = "SELECT at, user, action, series, detail FROM audit ORDER BY id"
            known = set(map(tuple, backup.execute(entries)))
            newer = (entry for entry in map(tuple, db.execute(entries)) if entry not in known)
            backup.executemany("INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?)", newer)
            counters = "SELECT name, seq FROM sqlite_sequence"
            highest = dict(sorted(map(tuple, (*backup.execute(counters), *db.execute(counters)))))
            backup.execute("DELETE FROM sqlite_sequence")
            backup.executemany("INSERT INTO sqlite_sequence VALUES (?, ?)", highest.items())
        backup.backup(db)
        scrub(db)


def _is_damaged(state: Path) -> bool:
    if not (state / LEDGER_NAME).exists():
        return True
    try:
        with closing(connect(state, "ro")) as db:
            return bool(db.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok")
    except sqlite3.DatabaseError as error:
        return error.sqlite_errorcode in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def _copy(db: sqlite3.Connection, path: Path) -> None:
    path.unlink(missing_ok=True)
    path.touch(FILE_MODE)
    with closing(sqlite3.connect(path)) as copy:
        db.backup(copy)


def _remove(state: Path) -> None:
    """The log goes first: left behind, it would be replayed into the next ledger."""
    for name in _FILES:
        (state / name).unlink(missing_ok=True)
