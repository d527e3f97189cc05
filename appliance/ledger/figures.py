"""How the service is doing, in numbers that name no one. Imports no numerics."""

import sqlite3
from dataclasses import dataclass
from math import ceil
from typing import Literal

import msgspec

from appliance.ledger.database import OPEN, UNACKNOWLEDGED

#: The results that latency is taken over.
RECENT = 100
BUDGET_S = 60


@dataclass(frozen=True)
class Latency:
    #: From the last file to the verdict, the oldest first.
    seconds: list[float]
    #: By stage. `wait` is all that is not analysis: the quiet time, the queue, and a verdict held back.
    stages: dict[str, list[float]]


def read_latency(db: sqlite3.Connection) -> Latency:
    query = """
        SELECT (julianday(published_at) - julianday(last_file_at)) * 86400,
            json_extract(json, '$.timings_ms') AS timings
        FROM results WHERE revision NOTNULL AND verdict != 'skipped' AND timings != '{}'
        ORDER BY id DESC LIMIT ?"""
    latency = Latency([], {})
    for seconds, timings in reversed(db.execute(query, (RECENT,)).fetchall()):
        stages = {stage: ms / 1000 for stage, ms in msgspec.json.decode(timings).items()}
        latency.seconds.append(max(seconds, sum(stages.values())))
        for stage, taken in {"wait": latency.seconds[-1] - sum(stages.values()), **stages}.items():
            latency.stages.setdefault(stage, []).append(taken)
    return latency


def quantile(values: list[float], share: float) -> float:
    return sorted(values)[ceil(share * len(values)) - 1]


def count_series(db: sqlite3.Connection) -> dict[str, int]:
    return dict(db.execute("SELECT state, count(*) FROM series GROUP BY state"))


def count_studies(db: sqlite3.Connection) -> dict[str, int]:
    return dict(db.execute("SELECT verdict, count(*) FROM studies GROUP BY verdict"))


def count_deliveries(db: sqlite3.Connection, state: Literal["pending", "held"]) -> dict[str, int]:
    """Counts deliveries by destination. One that is being sent counts as pending."""
    condition = OPEN if state == "pending" else "state = 'held'"
    return dict(db.execute(f"SELECT destination, count(*) FROM deliveries WHERE {condition} GROUP BY 1"))


def count_unacknowledged(db: sqlite3.Connection) -> int:
    return int(db.execute(f"SELECT count(*) FROM studies WHERE {UNACKNOWLEDGED}").fetchone()[0])
