"""The daemon's memory of series and their results. Each method is one transaction."""

import sqlite3
from collections.abc import Sequence, Set
from dataclasses import dataclass
from types import SimpleNamespace

import msgspec

from appliance.delivery.destination import Destination
from appliance.domain.result import Result, Verdict, result_for
from appliance.imaging.identity import why_held
from appliance.imaging.series import Series
from appliance.intake.inbox import WHOLE
from appliance.ledger import studies
from appliance.ledger.database import timestamp
from appliance.ledger.entries import State


@dataclass(frozen=True)
class Unreported:
    """A result whose files are still to be written."""

    id: int
    series_id: int
    key: str
    result: Result
    evidence: bytes | None


class Ledger:
    def __init__(self, connection: sqlite3.Connection, destinations: Sequence[Destination] = ()) -> None:
        self._db = connection
        self._destinations = destinations

    def unfinished(self) -> dict[str, int]:
        """The ids, by key, of the series that are owed a result."""
        query = "SELECT key, id FROM series WHERE state IN (?, ?, ?) ORDER BY id"
        return dict(self._db.execute(query, (State.RECEIVING, State.QUEUED, State.RUNNING)))

    def unreported(self) -> list[Unreported]:
        query = """
            SELECT results.id, series_id, key, json, evidence
            FROM results JOIN series ON series.id = series_id WHERE NOT reported ORDER BY results.id"""
        return [
            Unreported(row_id, series_id, key, studies.decode(text), evidence)
            for row_id, series_id, key, text, evidence in self._db.execute(query)
        ]

    def has_judged(self, key: str, stamps: Set[bytes]) -> bool:
        """Whether none of these files is new. Fewer files are no news: someone is clearing the inbox."""
        query = "SELECT stamps FROM inputs JOIN series ON id = series_id WHERE key = ?"
        row = self._db.execute(query, (key,)).fetchone()
        judged = msgspec.msgpack.decode(row[0], type=set[bytes]) if row else set()
        return stamps <= judged or stamps - {WHOLE} < judged - {WHOLE}

    def revision(self, series_id: int) -> int:
        """How many results the series has had."""
        query = "SELECT coalesce(max(revision), 0) FROM results WHERE series_id = ?"
        return int(self._db.execute(query, (series_id,)).fetchone()[0])

    def current(self, series_id: int) -> Result | None:
        query = "SELECT json FROM results WHERE series_id = ? ORDER BY revision DESC LIMIT 1"
        row = self._db.execute(query, (series_id,)).fetchone()
        return studies.decode(row[0]) if row else None

    def receive(self, series: Series) -> int:
        """Note that files of the series have just arrived, and return its id."""
        changing = {
            "study": series.study_key,
            **{
                name: getattr(series, name)
                for name in ("study_uid", "series_uid", "accession", "slices", "phantom")
            },
            "patient_name": series.study.patient_name,
            "patient_id": series.study.text["PatientID"],
            "scanned_at": series.study.scanned_at,
            "held": why_held(series.study_uid),
            "state": State.RECEIVING,
            "failure": None,
            "last_file_at": timestamp(),
        }
        values = changing | {"key": series.key, "first_file_at": changing["last_file_at"]}
        # Not an upsert, which would use up an id at every call.
        update = f"UPDATE series SET {', '.join(f'{name} = :{name}' for name in changing)} WHERE key = :key"
        insert = f"INSERT INTO series ({', '.join(values)}) VALUES (:{', :'.join(values)})"
        with self._db as db:
            if not db.execute(update, values).rowcount:
                db.execute(insert, values)
            return int(db.execute("SELECT id FROM series WHERE key = :key", values).fetchone()[0])

    def key_of(self, series_id: int) -> str | None:
        """None for a series that is gone, or has come again under another patient."""
        row = self._db.execute(
            "SELECT key FROM series WHERE id = ? AND replaced_by ISNULL", (series_id,)
        ).fetchone()
        return str(row[0]) if row else None

    def reopen(self, series_id: int) -> None:
        """Owe a finished series a result again."""
        with self._db as db:
            update = "UPDATE series SET state = ?, failure = NULL, last_file_at = ? WHERE id = ?"
            db.execute(update, (State.QUEUED, timestamp(), series_id))

    def set_state(self, series_id: int, state: State) -> None:
        with self._db as db:
            db.execute("UPDATE series SET state = ?1 WHERE id = ?2 AND state != ?1", (state, series_id))

    def begin_analysis(self, series_id: int) -> int:
        """Return how many earlier analyses in a row never ended, as when the power fails."""
        update = "UPDATE series SET state = ?, attempts = attempts + 1 WHERE id = ? RETURNING attempts - 1"
        with self._db as db:
            return int(db.execute(update, (State.RUNNING, series_id)).fetchall()[0][0])

    def end_analysis(self, series_id: int) -> None:
        with self._db as db:
            db.execute("UPDATE series SET attempts = 0 WHERE id = ?", (series_id,))

    def publish(
        self, series_id: int, result: Result, evidence: bytes | None, stamps: Set[bytes], state: State
    ) -> None:
        """Make this the series' current result, and announce it if it is news for the study."""
        with self._db:
            self._conclude(series_id, stamps, state, failure=None)
            studies.record(self._db, series_id, result, evidence, self._destinations)

    def uphold(self, series_id: int, stamps: Set[bytes]) -> None:
        """Let the current result stand for these files too."""
        with self._db:
            self._conclude(series_id, stamps, State.DONE, failure=None)

    def fail(self, series_id: int, reason: str, stamps: Set[bytes], *, model: str, backend: str) -> None:
        """Give up until a file arrives that is not among `stamps`. Silence must not pass for a result."""
        with self._db as db:
            self._conclude(series_id, stamps, State.FAILED, failure=reason)
            current = self.current(series_id)
            if not (current and current.verdict is Verdict.SUSPECTED):
                row = db.execute("SELECT * FROM series WHERE id = ?", (series_id,)).fetchone()
                series = SimpleNamespace(**dict(row) | {"phantom": bool(row["phantom"])})
                result = result_for(
                    series, Verdict.NOT_ASSESSABLE, reason=reason, model=model, backend=backend
                )
                studies.record(db, series_id, result, None, self._destinations)

    def report(self, result_id: int, result: Result) -> None:
        """Note the result's files. If it has none, nothing can go to a PACS."""
        with self._db as db:
            text = msgspec.json.encode(result).decode()
            db.execute("UPDATE results SET reported = 1, json = ? WHERE id = ?", (text, result_id))
            if "key_images" not in result.files:
                hold = "UPDATE deliveries SET state = 'held', note = ? WHERE result_id = ? AND needs_files"
                db.execute(hold, ("its images could not be made; retry the series", result_id))

    def forget_files(self, series_id: int) -> None:
        """So that the series is analysed again if they come back."""
        with self._db as db:
            db.execute("DELETE FROM inputs WHERE series_id = ?", (series_id,))

    def forget(self, series_id: int) -> None:
        with self._db as db:
            db.execute("DELETE FROM series WHERE id = ?", (series_id,))

    def _conclude(self, series_id: int, stamps: Set[bytes], state: State, failure: str | None) -> None:
        update = "UPDATE series SET state = ?, failure = ?, attempts = 0 WHERE id = ?"
        self._db.execute(update, (state, failure, series_id))
        packed = msgspec.msgpack.encode(sorted(stamps))
        self._db.execute("REPLACE INTO inputs VALUES (?, ?)", (series_id, packed))
