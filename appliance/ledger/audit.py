"""Who did what. It names series by number, and so holds nothing that identifies a patient."""

import sqlite3
from collections.abc import Iterator, Sequence
from datetime import datetime

import msgspec

from appliance.ledger.database import as_json, timestamp


class AuditEntry(msgspec.Struct, frozen=True):
    at: datetime
    user: str
    action: str
    series: Sequence[int]
    detail: str | None = None


def record(db: sqlite3.Connection, entry: AuditEntry) -> bool:
    """Records the entry and returns True, unless it is the very one that was recorded last."""
    insert = """
        INSERT INTO audit (at, user, action, series, detail) SELECT ?1, ?2, ?3, ?4, ?5
        WHERE NOT EXISTS (
            SELECT 1 FROM (SELECT * FROM audit ORDER BY id DESC LIMIT 1)
            WHERE (at, user, action, series, detail) IS (?1, ?2, ?3, ?4, ?5))"""
    values = timestamp(entry.at), entry.user, entry.action, as_json(entry.series), entry.detail
    return bool(db.execute(insert, values).rowcount)


def series_of(db: sqlite3.Connection, result_id: int) -> tuple[int, ...]:
    """The id of the result's series, or nothing if that has been deleted."""
    return tuple(row[0] for row in db.execute("SELECT series_id FROM results WHERE id = ?", (result_id,)))


def read_audit(db: sqlite3.Connection) -> Iterator[AuditEntry]:
    """Yields every entry, the oldest first."""
    query = "SELECT at, user, action, series, detail FROM audit ORDER BY id"
    for at, user, action, series, detail in db.execute(query):
        yield AuditEntry(datetime.fromisoformat(at), user, action, tuple(msgspec.json.decode(series)), detail)
