"""The studies, the queue and the deliveries, for the dashboard. Every query is bounded."""

import sqlite3
from datetime import datetime
from enum import Enum

import msgspec

from appliance.domain.history import Purpose
from appliance.domain.identity import Patient
from appliance.domain.result import Result, Verdict
from appliance.domain.states import DeliveryState, SeriesState
from appliance.ledger.database import OPEN, UNACKNOWLEDGED, UNFINISHED, decode_result, patient_of
from appliance.ledger.entries import DELIVERY
from appliance.ledger.reviews import Judgement

MAX_ROWS = 100


class Filter(Enum):
    """The dashboard's filters, each as an SQL condition on a study."""

    ALL = "1"
    SUSPECTED = "studies.verdict = 'suspected'"
    NOT_ASSESSABLE = "studies.verdict = 'not_assessable'"
    NOT_DETECTED = "studies.verdict = 'not_detected'"
    UNDELIVERED = f"studies.key IN (SELECT study FROM deliveries WHERE state = 'held' OR {OPEN})"

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")


class QueuedSeries(msgspec.Struct, frozen=True):
    id: int
    accession: str
    state: SeriesState
    slices: int
    first_file_at: datetime


class StudyRow(msgspec.Struct, frozen=True, kw_only=True):
    key: str
    result_id: int
    series_id: int
    failed_series_id: int | None
    result: Result
    patient: Patient
    scanned_at: str
    scanner: str
    sender: str
    replaced_by: int | None
    withheld: str | None
    acknowledged_by: str | None
    acknowledged_at: datetime | None
    #: The least advanced of its deliveries: pending, held or sent.
    delivery: str | None
    #: The latest review of the study as a whole.
    judgement: Judgement | None

    @property
    def needs_acknowledging(self) -> bool:
        return self.result.verdict is Verdict.SUSPECTED and not (self.acknowledged_by or self.withheld)


class DeliveryRow(msgspec.Struct, frozen=True):
    destination: str
    purpose: Purpose
    state: DeliveryState
    attempts: int
    tried_at: datetime | None
    note: str | None


def read_queue(db: sqlite3.Connection) -> tuple[list[QueuedSeries], int]:
    """The first of the unfinished series, and how many there are."""
    query = f"SELECT * FROM series WHERE {UNFINISHED} ORDER BY state != 'running', id LIMIT {MAX_ROWS}"
    queue = [msgspec.convert(dict(row), QueuedSeries) for row in db.execute(query)]
    return queue, db.execute(f"SELECT count(*) FROM series WHERE {UNFINISHED}").fetchone()[0]


def read_studies(
    db: sqlite3.Connection, shown: Filter, search: str, *, unacknowledged: bool
) -> list[StudyRow]:
    """The latest of the unacknowledged suspected studies, or else of all the others."""
    matches = """
        AND studies.key IN (SELECT study FROM series WHERE lower(:search) IN ('#' || id, 'series ' || id)
            OR instr(
                lower(accession || ' ' || replace(patient_name, '^', ' ') || ' ' || patient_id
                    || ' ' || scanned_at),
                lower(:search)))"""
    condition = f"{'' if unacknowledged else 'NOT'} ({UNACKNOWLEDGED}) AND {shown.value}"
    query = f"""
        SELECT studies.*, series_id, json, patient_name, patient_id, issuer, birth_date, sex,
            scanned_at, scanner, sender, replaced_by, {DELIVERY} AS delivery,
            (SELECT max(id) FROM series WHERE study = studies.key AND +state = 'failed') AS failed_series_id,
            (SELECT iif(verdict = studies.verdict, judgement, NULL)
                FROM reviews JOIN results ON results.id = result_id
                WHERE study = studies.key AND finding_id ISNULL ORDER BY reviews.id DESC LIMIT 1) AS judgement
        FROM (SELECT * FROM studies WHERE {condition} {matches if search else ""}
            ORDER BY result_id DESC LIMIT {MAX_ROWS}) AS studies
        JOIN results ON results.id = studies.result_id JOIN series ON series.id = series_id"""
    return [
        msgspec.convert({**row, "result": decode_result(row["json"]), "patient": patient_of(row)}, StudyRow)
        for row in db.execute(query, {"search": search})
    ]


def latest_alert(db: sqlite3.Connection) -> int:
    """A number that rises with each new suspected result."""
    query = f"SELECT coalesce(max(result_id), 0) FROM studies WHERE {UNACKNOWLEDGED}"
    return int(db.execute(query).fetchone()[0])


def read_deliveries(db: sqlite3.Connection, study: str) -> list[DeliveryRow]:
    rows = db.execute("SELECT * FROM deliveries WHERE study = ? ORDER BY id", (study,))
    return [msgspec.convert(dict(row), DeliveryRow) for row in rows]
