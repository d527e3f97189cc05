"""The daemon's memory. Each method is one transaction, on disk before it returns."""

import sqlite3
from collections.abc import Iterator, Set
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from appliance.errors import InputError
from appliance.imaging.series import Series
from appliance.results.files import FILE_MODE
from appliance.results.result import Result, Verdict
from appliance.service.schema import migrate
from appliance.service.state import LEDGER_NAME
from appliance.service.status import State, connect_read_only


class Ledger:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def unfinished(self) -> dict[str, int]:
        """The ids, by key, of the series that are owed a result."""
        query = "SELECT key, id FROM series WHERE state NOT IN (?, ?) ORDER BY id"
        return dict(self._connection.execute(query, (State.DONE, State.FAILED)))

    def has_judged(self, key: str, stamps: Set[bytes]) -> bool:
        """Whether none of these files is new. Fewer files are no news: someone is clearing the inbox."""
        query = "SELECT stamps FROM inputs JOIN series ON id = series_id WHERE key = ?"
        row = self._connection.execute(query, (key,)).fetchone()
        return row is not None and stamps <= msgspec.msgpack.decode(row[0], type=set[bytes])

    def revision(self, series_id: int) -> int:
        """How many results the series has had."""
        query = "SELECT coalesce(max(revision), 0) FROM results WHERE series_id = ?"
        return int(self._connection.execute(query, (series_id,)).fetchone()[0])

    def suspected_slices(self, series_id: int) -> int:
        """How many slices the current result rests on if it is `suspected`, and otherwise 0."""
        query = "SELECT json FROM results WHERE series_id = ? ORDER BY revision DESC LIMIT 1"
        row = self._connection.execute(query, (series_id,)).fetchone()
        result = msgspec.json.decode(row[0], type=Result) if row else None
        return result.slices if result and result.verdict is Verdict.SUSPECTED else 0

    def receive(self, series: Series) -> int:
        """Note that files of the series have just arrived, and return its id."""
        names = ("key", "study_uid", "series_uid", "accession", "slices", "phantom")
        values = {name: getattr(series, name) for name in names} | {"state": State.RECEIVING, "now": _now()}
        # Not an upsert, which would use up an id at every call.
        update = """
            UPDATE series SET accession = :accession, slices = :slices, state = :state, failure = NULL,
                last_file_at = :now
            WHERE key = :key"""
        insert = """
            INSERT INTO series
                (key, study_uid, series_uid, accession, slices, phantom, state, first_file_at, last_file_at)
            VALUES (:key, :study_uid, :series_uid, :accession, :slices, :phantom, :state, :now, :now)"""
        with self._connection as db:
            if not db.execute(update, values).rowcount:
                db.execute(insert, values)
            return int(db.execute("SELECT id FROM series WHERE key = :key", values).fetchone()[0])

    def set_state(self, series_id: int, state: State) -> None:
        with self._connection as db:
            db.execute("UPDATE series SET state = ?1 WHERE id = ?2 AND state != ?1", (state, series_id))

    def begin_analysis(self, series_id: int) -> int:
        """Return how many earlier analyses in a row never ended, as when one takes the process down."""
        with self._connection as db:
            (attempts,) = db.execute("SELECT attempts FROM series WHERE id = ?", (series_id,)).fetchone()
            update = "UPDATE series SET state = ?, attempts = attempts + 1 WHERE id = ?"
            db.execute(update, (State.RUNNING, series_id))
        return int(attempts)

    def end_analysis(self, series_id: int) -> None:
        with self._connection as db:
            update = "UPDATE series SET state = ?, attempts = 0 WHERE id = ?"
            db.execute(update, (State.RECEIVING, series_id))

    def publish(self, series_id: int, result: Result, stamps: Set[bytes], state: State) -> None:
        """Make this the series' current result."""
        insert = """
            INSERT INTO results (series_id, revision, verdict, last_file_at, published_at, json)
            SELECT id, ?, ?, last_file_at, ?, ? FROM series WHERE id = ?"""
        text = msgspec.json.encode(result).decode()
        with self._connection as db:
            db.execute(insert, (self.revision(series_id) + 1, result.verdict, _now(), text, series_id))
            self._conclude(series_id, stamps, state, failure=None)

    def uphold(self, series_id: int, stamps: Set[bytes]) -> None:
        """Let the current result stand for these files too."""
        with self._connection:
            self._conclude(series_id, stamps, State.DONE, failure=None)

    def fail(self, series_id: int, reason: str, stamps: Set[bytes]) -> None:
        """Give up on the series until a file arrives that is not among `stamps`."""
        with self._connection:
            self._conclude(series_id, stamps, State.FAILED, failure=reason)

    def forget(self, series_id: int) -> None:
        with self._connection as db:
            db.execute("DELETE FROM series WHERE id = ?", (series_id,))

    def _conclude(self, series_id: int, stamps: Set[bytes], state: State, failure: str | None) -> None:
        update = "UPDATE series SET state = ?, failure = ?, attempts = 0 WHERE id = ?"
        self._connection.execute(update, (state, failure, series_id))
        packed = msgspec.msgpack.encode(sorted(stamps))
        self._connection.execute("REPLACE INTO inputs VALUES (?, ?)", (series_id, packed))


@contextmanager
def open_ledger(state: Path) -> Iterator[Ledger]:
    """Create or upgrade the ledger. The caller holds the state folder's lock."""
    path = state / LEDGER_NAME
    try:
        path.touch(mode=FILE_MODE)  # SQLite would make it world-readable; its WAL files copy this mode.
    except OSError as error:
        raise InputError(f"{path} cannot be written ({error.strerror}); check its permissions.") from error
    try:
        # The last connection to close deletes the WAL files, unless it is read-only. They must stay:
        # a user who may only read the folder cannot make them, and cannot open the ledger without them.
        with closing(connect_read_only(state)) as keeper, closing(sqlite3.connect(path)) as connection:
            migrate(connection)
            connection.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;"
            )
            connection.execute("SELECT count(*) FROM series").fetchall()
            keeper.execute("SELECT count(*) FROM series").fetchall()
            yield Ledger(connection)
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # The main file alone now holds everything.
    except sqlite3.Error as error:
        raise InputError(f"{path} cannot be used ({error}); check the disk, or restore the file.") from error


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
