"""The appliance's own faults that each destination has been told of, so that it hears of their end too."""

import sqlite3
from collections.abc import Mapping

from appliance.ledger.database import transaction


def read_told(db: sqlite3.Connection, destination: str) -> dict[str, str]:
    """What each fault was said to be, by its key."""
    return dict(db.execute("SELECT key, problem FROM faults_told WHERE destination = ?", (destination,)))


def save_told(db: sqlite3.Connection, destination: str, told: Mapping[str, str]) -> None:
    with transaction(db):
        db.execute("DELETE FROM faults_told WHERE destination = ?", (destination,))
        db.executemany("INSERT INTO faults_told VALUES (?, ?, ?)", [(destination, *f) for f in told.items()])
