"""Connections to the ledger, and what all of its queries share."""

import sqlite3
from collections.abc import Iterator, Mapping, Set
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from appliance.domain.identity import Patient
from appliance.domain.result import Result
from appliance.domain.states import DELIVERY_TRANSITIONS, SERIES_TRANSITIONS, DeliveryState, SeriesState
from appliance.errors import InputError
from appliance.ledger.schema import VERSION, schema_version
from appliance.ledger.upgrade import upgrade
from appliance.state import LEDGER_NAME
from appliance.storage import FILE_MODE

Connection = sqlite3.Connection
#: The ledger cannot be read or written just now, as on a full disk.
LedgerError = sqlite3.OperationalError

# Conditions on a series, on a delivery and on a study.
UNFINISHED = "state IN ('receiving', 'queued', 'running')"
OPEN = "state IN ('pending', 'sending', 'recalled')"
#: An alert that is withheld has moved to the corrected patient's study.
UNACKNOWLEDGED = "studies.verdict = 'suspected' AND acknowledged_at IS NULL AND withheld ISNULL"

_TABLES: dict[type, tuple[str, Mapping[Any, Set[Any]]]] = {
    SeriesState: ("series", SERIES_TRANSITIONS),
    DeliveryState: ("deliveries", DELIVERY_TRANSITIONS),
}

decode_result = msgspec.json.Decoder(Result).decode


class StaleStateError(Exception):
    """A row was changed or removed since it was read."""


def connect(state: Path, mode: str = "rw") -> sqlite3.Connection:
    """Opens a connection, of which each thread needs its own. A transaction is on disk before it ends."""
    address = f"{(state / LEDGER_NAME).absolute().as_uri()}?mode={mode}"
    connection = sqlite3.connect(address, timeout=30, isolation_level=None, uri=True)
    connection.row_factory = sqlite3.Row
    connection.executescript(
        "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON;"
    )
    return connection


@contextmanager
def open_database(state: Path) -> Iterator[sqlite3.Connection]:
    """Creates or upgrades the ledger. The caller holds the state folder's lock."""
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
            upgrade(connection)
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("SELECT count(*) FROM series").fetchall()
            keeper.execute("SELECT count(*) FROM series").fetchall()
            yield connection
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # The main file alone now holds everything.
    except sqlite3.Error as error:
        raise InputError(f"{path} cannot be used ({error}); check the disk, or restore the file.") from error


@contextmanager
def reading(state: Path) -> Iterator[sqlite3.Connection]:
    """Opens the ledger to read, whether or not the daemon runs. An unused folder reads as an empty one."""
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
    """Opens the ledger read-only. One that the daemon has yet to upgrade is upgraded in memory."""
    copy = sqlite3.connect(":memory:", isolation_level=None)
    copy.row_factory = sqlite3.Row
    if state / LEDGER_NAME in state.iterdir():
        connection = connect(state, "ro")
        if schema_version(connection) == VERSION:
            copy.close()
            return connection
        with closing(connection):
            connection.backup(copy)
    upgrade(copy)
    return copy


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[sqlite3.Connection]:
    """Takes the write lock at once, so that what is read inside stays true. One inside another joins it."""
    if db.in_transaction:
        yield db
        return
    with db:
        db.execute("BEGIN IMMEDIATE")
        yield db


def move[State: (SeriesState, DeliveryState)](
    db: sqlite3.Connection, row_id: int, old: State, new: State
) -> None:
    """Changes the state of a series or a delivery by compare-and-set. Nothing else writes a state."""
    table, transitions = _TABLES[type(old)]
    if new is old:
        return
    if new not in transitions[old]:
        raise ValueError(f"{table} cannot go from {old} to {new}")
    update = f"UPDATE {table} SET state = ? WHERE id = ? AND state = ?"
    if not db.execute(update, (new, row_id, old)).rowcount:
        raise StaleStateError(f"row {row_id} of {table} is no longer {old}")


def as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def patient_of(row: sqlite3.Row) -> Patient:
    same = {name: row[name] for name in ("issuer", "birth_date", "sex")}
    return Patient(name=row["patient_name"], id=row["patient_id"], **same)


def timestamp(moment: datetime | None = None) -> str:
    """Writes a time as the ledger keeps it, so that times sort as text."""
    return (moment or datetime.now(UTC)).astimezone(UTC).isoformat(timespec="milliseconds")
