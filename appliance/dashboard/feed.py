"""What the dashboard shows, read from the state folder. Every query is bounded, however long the ledger."""

import shutil
import sqlite3
from dataclasses import dataclass
from datetime import datetime
from enum import Enum
from pathlib import Path

import msgspec

from appliance.domain.result import Result, Verdict
from appliance.ledger import figures
from appliance.ledger.database import reading
from appliance.ledger.entries import DELIVERY, Entry, select_entries
from appliance.service import requests
from appliance.service.monitoring.health import Health, read_health
from appliance.state import LEDGER_NAME, REQUESTS_NAME

MAX_ROWS = 100
_UNACKNOWLEDGED = "studies.verdict = 'suspected' AND acknowledged_at IS NULL"


class Filter(Enum):
    """Each is a condition on a study."""

    ALL = "1"
    SUSPECTED = "studies.verdict = 'suspected'"
    NOT_ASSESSABLE = "studies.verdict = 'not_assessable'"
    NOT_DETECTED = "studies.verdict = 'not_detected'"
    UNDELIVERED = "studies.key IN (SELECT study FROM deliveries WHERE state IN ('pending', 'held'))"

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")


class Waiting(msgspec.Struct, frozen=True):
    id: int
    accession: str
    state: str
    slices: int
    first_file_at: datetime


class Study(msgspec.Struct, frozen=True, kw_only=True):
    key: str
    result_id: int
    series_id: int
    failed_series_id: int | None
    result: Result
    patient_name: str
    patient_id: str
    scanned_at: str
    replaced_by: int | None
    acknowledged_by: str | None
    acknowledged_at: datetime | None
    #: The least advanced of its deliveries: pending, held or sent.
    delivery: str | None

    @property
    def needs_acknowledging(self) -> bool:
        return self.result.verdict is Verdict.SUSPECTED and self.acknowledged_by is None


class Delivery(msgspec.Struct, frozen=True):
    destination: str
    state: str
    attempts: int
    tried_at: datetime | None
    note: str | None


@dataclass(frozen=True)
class Work:
    queue: list[Waiting]
    queued: int
    studies: list[Study]
    unacknowledged: int
    #: Rises with each new suspected study, whatever is searched for.
    latest_alert: int
    pending: int
    held: int
    latency: figures.Latency


@dataclass(frozen=True)
class Pulse:
    health: Health
    free_gb: float
    #: Changes when there may be other work to show.
    version: object


def read_pulse(state: Path) -> Pulse:
    """It does not open the ledger, and so costs next to nothing."""
    files = (state / LEDGER_NAME, state / f"{LEDGER_NAME}-wal", state / REQUESTS_NAME)
    version = [(status.st_mtime_ns, status.st_size) for status in (f.stat() for f in files if f.exists())]
    return Pulse(read_health(state), shutil.disk_usage(state).free / 1e9, version)


def read_work(state: Path, search: str, shown: Filter) -> Work:
    # First, so that an acknowledgement is in one place or the other.
    asked = {r.target: r for r in requests.waiting(state) if r.action is requests.Action.ACKNOWLEDGE}
    with reading(state) as db:
        unfinished = "FROM series WHERE state IN ('receiving', 'queued', 'running')"
        queue = db.execute(f"SELECT * {unfinished} ORDER BY state != 'running', id LIMIT {MAX_ROWS}")
        pinned = _studies(db, f"{_UNACKNOWLEDGED} AND {shown.value}", search)
        rest = _studies(db, f"NOT ({_UNACKNOWLEDGED}) AND {shown.value}", search)
        latest = "SELECT coalesce(max(result_id), 0) FROM studies WHERE "
        studies = [_as_asked(study, asked.get(study.result_id)) for study in pinned + rest]
        return Work(
            queue=[msgspec.convert(dict(row), Waiting) for row in queue],
            queued=db.execute(f"SELECT count(*) {unfinished}").fetchone()[0],
            studies=sorted(studies, key=lambda study: (not study.needs_acknowledging, -study.result_id)),
            unacknowledged=figures.count_unacknowledged(db)
            - sum(study.result_id in asked for study in pinned),
            latest_alert=db.execute(latest + _UNACKNOWLEDGED).fetchone()[0],
            pending=sum(figures.count_deliveries(db, "pending").values()),
            held=sum(figures.count_deliveries(db, "held").values()),
            latency=figures.read_latency(db),
        )


def read_details(state: Path, study: Study) -> tuple[list[Entry], list[Delivery]]:
    with reading(state) as db:
        series = list(select_entries(db, "SELECT id FROM series WHERE study = ?", study.key))
        deliveries = db.execute("SELECT * FROM deliveries WHERE study = ? ORDER BY id", (study.key,))
        return series, [msgspec.convert(dict(row), Delivery) for row in deliveries]


def _studies(db: sqlite3.Connection, condition: str, search: str) -> list[Study]:
    matches = """
        AND studies.key IN (SELECT study FROM series WHERE lower(:search) = 'series ' || id OR instr(
            lower(accession || ' ' || patient_name || ' ' || patient_id || ' ' || scanned_at), lower(:search)
        ))"""
    query = f"""
        SELECT studies.*, series_id, json, patient_name, patient_id, scanned_at, replaced_by,
            (SELECT max(id) FROM series WHERE study = studies.key AND +state = 'failed') AS failed_series_id,
            {DELIVERY} AS delivery
        FROM (SELECT * FROM studies WHERE {condition} {matches if search else ""}
            ORDER BY result_id DESC LIMIT {MAX_ROWS}) AS studies
        JOIN results ON results.id = result_id JOIN series ON series.id = series_id"""
    rows = db.execute(query, {"search": search})
    return [msgspec.convert({**row, "result": msgspec.json.decode(row["json"])}, Study) for row in rows]


def _as_asked(study: Study, request: requests.Request | None) -> Study:
    if request is None or study.acknowledged_by:
        return study
    return msgspec.structs.replace(study, acknowledged_by=request.by, acknowledged_at=request.at)
