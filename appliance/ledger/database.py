"""Connections to the ledger."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from appliance.errors import InputError
from appliance.ledger.schema import migrate, schema_version
from appliance.state import LEDGER_NAME
from appliance.storage import FILE_MODE


def connect(state: Path, mode: str = "rw") -> sqlite3.Connection:
    """One for each thread. A transaction is on disk before it ends."""
    connection = sqlite3.connect(f"{(state / LEDGER_NAME).absolute().as_uri()}?mode={mode}", 30, uri=True)
    connection.row_factory = sqlite3.Row
    connection.executescript(
        "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON;"
    )
    return connection


@contextmanager
def open_database(state: Path) -> Iterator[sqlite3.Connection]:
    """Create or upgrade the ledger. The caller holds the state folder's lock."""
    path = state / LEDGER_NAME
    try:
        if not path.exists():
            path.touch(mode=FILE_MODE)  # SQLite would make it world-readable; its WAL files copy this mode.
    except OSError as error:
        raise InputError(f"{path} cannot be written ({error.strerror}); check its permissions.") from error
    try:
        # The last connection to close deletes the WAL files, unless it is read-only. They must stay:
        # a user who may only read the folder cannot make them, and cannot open the ledger without them.
        with closing(connect(state, "ro")) as keeper, closing(connect(state)) as connection:
            migrate(connection)
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("SELECT count(*) FROM series").fetchall()
            keeper.execute("SELECT count(*) FROM series").fetchall()
            yield connection
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # The main file alone now holds everything.
    except sqlite3.Error as error:
        raise InputError(f"{path} cannot be used ({error}); check the disk, or restore the file.") from error


@contextmanager
def reading(state: Path) -> Iterator[sqlite3.Connection]:
    """Beside a running daemon or without one. A folder that no daemon has used reads as an empty ledger."""
    try:
        with closing(_connect_to_read(state)) as connection:
            yield connection
    except PermissionError as error:
        raise InputError(f"{state} is closed to you; ask to join the group that owns it.") from error
    except OSError as error:
        raise InputError(
            f"{state} cannot be opened ({error.strerror}); give the daemon's --state."
        ) from error
    except (sqlite3.Error, msgspec.DecodeError) as error:
        raise InputError(
            f"The ledger in {state} cannot be read ({error}); check its permissions, or restore it."
        ) from error


def _connect_to_read(state: Path) -> sqlite3.Connection:
    if state / LEDGER_NAME in state.iterdir():
        connection = connect(state, "ro")
        if schema_version(connection):
            return connection
        connection.close()
    empty = sqlite3.connect(":memory:")
    empty.row_factory = sqlite3.Row
    migrate(empty)
    return empty


def timestamp(moment: datetime | None = None) -> str:
    """As the ledger keeps times, so that they sort as text."""
    return (moment or datetime.now(UTC)).isoformat(timespec="milliseconds")
