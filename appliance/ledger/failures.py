"""The destinations that are not taking their results."""

import sqlite3
from typing import NamedTuple

from appliance.ledger.database import OPEN


class Failing(NamedTuple):
    destination: str
    #: Why the latest attempt failed.
    cause: str
    waiting: int


def failing_destinations(db: sqlite3.Connection) -> list[Failing]:
    query = f"""
        SELECT destination, note, count(*), max(iif(note NOTNULL, coalesce(tried_at, ''), NULL)) AS failed_at
        FROM deliveries WHERE {OPEN} GROUP BY destination HAVING failed_at NOTNULL"""
    return [Failing(*row[:3]) for row in db.execute(query)]
