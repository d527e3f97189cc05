"""The daemon's memory of series and their results. Each method is one transaction."""

import sqlite3
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass, field
from datetime import UTC, datetime
from types import SimpleNamespace

import msgspec

from appliance.domain.about import About
from appliance.domain.history import Arrived, Event, History, Judged, Subscriber, Updated
from appliance.domain.images import Images
from appliance.domain.result import Quality, Result, Verdict, result_for
from appliance.domain.states import SeriesState, Transfer
from appliance.imaging.series import Series
from appliance.imaging.study import KEYWORDS
from appliance.ledger import histories
from appliance.ledger.database import UNFINISHED, move, timestamp, transaction

_STAMPS = msgspec.msgpack.Decoder(frozenset[bytes])
_WITHOUT_RESULT = "NOT EXISTS (SELECT 1 FROM results WHERE series_id = series.id)"


@dataclass(frozen=True)
class Known:
    """What the ledger knows of a series' files. Each file is known by its stamp."""

    seen: frozenset[bytes] = frozenset()
    #: Those that the latest analysis or failure covers.
    judged: frozenset[bytes] = frozenset()
    accession: str = ""
    #: Whether its images have since come under a corrected identity.
    replaced: bool = False


@dataclass
class Unfinished:
    """A series that is yet to get its result. The ledger keeps `state` in step with the row."""

    id: int
    state: SeriesState
    #: How many results it has had.
    revisions: int
    #: As of its latest result, for files whose association the receiver has forgotten.
    transfer: Transfer = Transfer.UNKNOWN


@dataclass(frozen=True)
class Ledger:
    db: sqlite3.Connection
    subscribers: Sequence[Subscriber] = ()
    now: Callable[[], datetime] = field(default=lambda: datetime.now(UTC))

    def unfinished(self) -> dict[str, Unfinished]:
        """Returns the series that have no final result yet, by key, in order of arrival."""
        rows = self.db.execute(f"SELECT key FROM series WHERE {UNFINISHED} ORDER BY id").fetchall()
        return {key: self._unfinished(key) for (key,) in rows}

    def known(self, key: str) -> Known:
        query = """
            SELECT seen, judged, accession, replaced_by NOTNULL FROM series JOIN inputs ON series_id = id
            WHERE key = ?"""
        if row := self.db.execute(query, (key,)).fetchone():
            return Known(_STAMPS.decode(row[0]), _STAMPS.decode(row[1]), row[2], bool(row[3]))
        return Known()

    def key_of(self, series_id: int) -> str | None:
        """Returns the series' key, or None if it is gone or has come again under a corrected identity."""
        query = "SELECT key FROM series WHERE id = ? AND replaced_by ISNULL"
        row = self.db.execute(query, (series_id,)).fetchone()
        return str(row[0]) if row else None

    def receive(self, series: Series, images: Images, stamps: Set[bytes], sender: str = "") -> Unfinished:
        """Notes that files of the series have just arrived. `images` are those among them that are new."""
        patient, now = series.study.patient, timestamp(self.now())
        changing = {
            "patient_name": patient.name,
            "patient_id": patient.id,
            **{name: getattr(patient, name) for name in ("issuer", "birth_date", "sex")},
            "scanned_at": series.study.scanned_at,
            "scanner": series.headers[0].scanner,
            "phantom": series.phantom,
            "slices": series.slices,
            "failure": None,
            "last_file_at": now,
        }
        # Files that are only found again, in the archive or after a restart, say nothing of how they came.
        if not stamps <= (seen := self.known(series.key).seen):
            changing |= {"sender": sender, "transfer": Transfer.UNKNOWN}
        # Files that are cut short may not have said these yet. Once it has a result, they are the policy's.
        filing = {name: getattr(series, name) for name in ("study_uid", "series_uid", "accession")}
        filing["study"] = series.study_key
        values = changing | filing | {"key": series.key, "state": SeriesState.RECEIVING, "first_file_at": now}
        insert = f"INSERT INTO series ({', '.join(values)}) VALUES (:{', :'.join(values)})"
        header = msgspec.msgpack.encode(dict(zip(KEYWORDS, series.study.values, strict=True)))
        with transaction(self.db) as db:
            # An upsert would use up an id at every call.
            if db.execute(_update(changing), values).rowcount:
                db.execute(f"{_update(filing)} AND {_WITHOUT_RESULT}", values)
            else:
                row_id = db.execute(insert, values).lastrowid
                db.execute("INSERT INTO inputs (series_id) VALUES (?)", (row_id,))
            row = self._unfinished(series.key)
            update = "UPDATE inputs SET seen = ?, header = ? WHERE series_id = ?"
            db.execute(update, (_packed(seen | stamps), header, row.id))
            self._move(row, SeriesState.RECEIVING)
            self._apply(row.id, Arrived(row.id, images))
        return row

    def note_broken_transfer(self, key: str) -> None:
        """Its result stands, but a later analysis must know (rule 8)."""
        with transaction(self.db) as db:
            db.execute("UPDATE series SET transfer = ? WHERE key = ?", (Transfer.BROKEN, key))

    def reopen(self, key: str, transfer: Transfer | None = None) -> Unfinished:
        """Queues a finished series for another analysis. Give `transfer` if that has changed."""
        update = """
            UPDATE series SET failure = NULL, last_file_at = ?, transfer = coalesce(?, transfer)
            WHERE key = ?"""
        with transaction(self.db) as db:
            db.execute(update, (timestamp(self.now()), transfer, key))
            self._move(row := self._unfinished(key), SeriesState.QUEUED)
        return row

    def set_state(self, series: Unfinished, state: SeriesState) -> None:
        self._move(series, state)

    def begin_analysis(self, series: Unfinished) -> int:
        """Marks the series as running. Returns how many analyses in a row never ended, as in a power cut."""
        update = "UPDATE series SET attempts = attempts + 1 WHERE id = ? RETURNING attempts - 1"
        with transaction(self.db) as db:
            self._move(series, SeriesState.RUNNING)
            return int(db.execute(update, (series.id,)).fetchall()[0][0])

    def end_analysis(self, series: Unfinished) -> None:
        self.db.execute("UPDATE series SET attempts = 0 WHERE id = ?", (series.id,))

    def judge(
        self,
        series: Unfinished,
        event: Judged,
        evidence: bytes | None,
        stamps: Set[bytes],
        state: SeriesState,
        failure: str | None = None,
    ) -> Result:
        """Puts a result before the policy. Returns the series' result, which may still be an earlier one."""
        with transaction(self.db) as db:
            self._move(series, state)
            update = "UPDATE series SET failure = ?, transfer = ?, attempts = 0 WHERE id = ?"
            db.execute(update, (failure, event.transfer, series.id))
            db.execute("UPDATE inputs SET judged = ? WHERE series_id = ?", (_packed(stamps), series.id))
            result = self._apply(series.id, event, evidence).series[series.id].result
        assert result is not None
        return result

    def fail(self, series: Unfinished, reason: str, stamps: Set[bytes], about: About) -> None:
        """Gives up until a file arrives that is not among `stamps`. Silence must not pass for a result."""
        row = self.db.execute("SELECT * FROM series WHERE id = ?", (series.id,)).fetchone()
        result = result_for(
            SimpleNamespace(**dict(row) | {"phantom": bool(row["phantom"])}),
            Verdict.NOT_ASSESSABLE,
            reason=reason,
            quality=Quality(incomplete=True),
            model=about.model,
            backend=about.backend,
        )
        event = Judged(series.id, result, transfer=series.transfer)
        self.judge(series, event, None, stamps, SeriesState.FAILED, failure=reason)

    def forget(self, series: Unfinished) -> bool:
        """Removes a row whose files turned out to be another series', unless anything rests on it."""
        delete = f"""
            DELETE FROM series WHERE id = ?1 AND {_WITHOUT_RESULT}
                AND NOT EXISTS (SELECT 1 FROM series WHERE replaced_by = ?1)
            RETURNING study"""
        with transaction(self.db) as db:
            studies = db.execute(delete, (series.id,)).fetchall()
            for (study,) in studies:
                self.apply(study, Updated())
        return bool(studies)

    def apply(self, study: str, event: Event, evidence: bytes | None = None) -> History:
        with transaction(self.db) as db:
            return histories.apply(db, study, event, self.subscribers, timestamp(self.now()), evidence)

    def _apply(self, series_id: int, event: Event, evidence: bytes | None = None) -> History:
        (study,) = self.db.execute("SELECT study FROM series WHERE id = ?", (series_id,)).fetchone()
        return self.apply(study, event, evidence)

    def _move(self, series: Unfinished, state: SeriesState) -> None:
        move(self.db, series.id, series.state, state)
        series.state = state

    def _unfinished(self, key: str) -> Unfinished:
        query = """
            SELECT id, state, (SELECT coalesce(max(revision), 0) FROM results WHERE series_id = series.id),
                transfer
            FROM series WHERE key = ?"""
        row_id, state, revisions, transfer = self.db.execute(query, (key,)).fetchone()
        return Unfinished(row_id, SeriesState(state), revisions, Transfer(transfer))


def _update(columns: Iterable[str]) -> str:
    return f"UPDATE series SET {', '.join(f'{name} = :{name}' for name in columns)} WHERE key = :key"


def _packed(stamps: Set[bytes]) -> bytes:
    return msgspec.msgpack.encode(sorted(stamps))
