"""What retention needs to know before it deletes a scan or a study."""

import sqlite3
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from appliance.ledger.database import OPEN, UNACKNOWLEDGED, UNFINISHED


class KeptSeries(NamedTuple):
    id: int
    study: str


def is_unfinished(db: sqlite3.Connection, study: str) -> bool:
    """Whether an analysis, a report or a delivery is still to come. A held delivery never is."""
    query = f"""
        SELECT 1 FROM series WHERE study = ?1 AND {UNFINISHED}
        UNION ALL SELECT 1 FROM series JOIN results ON series.id = series_id WHERE study = ?1 AND NOT reported
        UNION ALL SELECT 1 FROM deliveries WHERE study = ?1 AND {OPEN}"""
    return bool(db.execute(query, (study,)).fetchall())


def needs_attention(db: sqlite3.Connection, study: str) -> bool:
    """Whether a series of the study has failed, or nobody has acknowledged its `suspected`."""
    query = f"""
        SELECT 1 FROM series WHERE study = ?1 AND state = 'failed'
        UNION ALL SELECT 1 FROM studies WHERE key = ?1 AND {UNACKNOWLEDGED}"""
    return bool(db.execute(query, (study,)).fetchall())


def series_with_key(db: sqlite3.Connection, key: str) -> KeptSeries | None:
    row = db.execute("SELECT id, study FROM series WHERE key = ?", (key,)).fetchone()
    return KeptSeries(*row) if row else None


def oldest_studies(db: sqlite3.Connection) -> Iterator[tuple[str, datetime]]:
    """The study of each series, and when the series began. The ledger may be changed between any two."""
    query = "SELECT id, study, first_file_at FROM series WHERE id > ? ORDER BY id LIMIT 1"
    after = 0
    while row := db.execute(query, (after,)).fetchone():
        after, study, first_file_at = row
        yield study, datetime.fromisoformat(first_file_at)


def study_extent(db: sqlite3.Connection, study: str) -> tuple[set[str], datetime]:
    """The keys of the study's series, and the time of its last file or result."""
    query = """
        SELECT key, max(series.last_file_at, coalesce(published_at, ''))
        FROM series LEFT JOIN results ON series.id = series_id WHERE study = ?"""
    rows = db.execute(query, (study,)).fetchall()
    return {key for key, _ in rows}, datetime.fromisoformat(max(at for _, at in rows))


def delete_study(db: sqlite3.Connection, study: str) -> None:
    """Deletes its series, and with them its results, deliveries and reviews."""
    db.execute("DELETE FROM series WHERE study = ?", (study,))
