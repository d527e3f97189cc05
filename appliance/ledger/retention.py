"""What retention needs to know before it deletes a scan or a study."""

import sqlite3
from collections.abc import Iterator
from datetime import datetime

from appliance.ledger.database import OPEN, UNACKNOWLEDGED, UNFINISHED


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


def series_with_key(db: sqlite3.Connection, key: str) -> tuple[int, str] | None:
    """The series' id and its study's key."""
    row = db.execute("SELECT id, study FROM series WHERE key = ?", (key,)).fetchone()
    return (row[0], row[1]) if row else None


def last_files(db: sqlite3.Connection, study: str) -> dict[str, datetime]:
    """When a file last came for each of the study's series, by key."""
    rows = db.execute("SELECT key, last_file_at FROM series WHERE study = ?", (study,))
    return {key: datetime.fromisoformat(at) for key, at in rows}


def oldest_studies(db: sqlite3.Connection) -> Iterator[tuple[str, datetime]]:
    """Each study's key and the time of its result. The ledger may be changed between any two."""
    query = """
        SELECT result_id, key, published_at FROM studies JOIN results ON results.id = result_id
        WHERE result_id > ? ORDER BY result_id LIMIT 1"""
    after = 0
    while row := db.execute(query, (after,)).fetchone():
        after, study, published_at = row
        yield study, datetime.fromisoformat(published_at)


def delete_study(db: sqlite3.Connection, study: str) -> None:
    """Deletes its series, and with them its results, deliveries and reviews."""
    db.execute("DELETE FROM series WHERE study = ?", (study,))
