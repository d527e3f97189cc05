"""A study has one current verdict, and only a change in it is announced. The caller commits."""

import logging
import sqlite3
from collections.abc import Sequence
from uuid import uuid4

import msgspec
from msgspec.structs import replace

from appliance.delivery.destination import Destination
from appliance.domain.identity import is_unique
from appliance.domain.result import Replaced, Result, Verdict
from appliance.ledger.database import timestamp
from appliance.reports.wording import NO_FILES

log = logging.getLogger(__name__)

#: From the lowest.
RANKS = (Verdict.SKIPPED, Verdict.NOT_ASSESSABLE, Verdict.NOT_DETECTED, Verdict.SUSPECTED)

_STANDING = "SELECT results.* FROM studies JOIN results ON results.id = result_id WHERE key = ?"
_OF_OTHER_SERIES = """
    SELECT results.* FROM series JOIN results ON series_id = series.id
    WHERE study = ? AND series.id != ?
        AND revision = (SELECT max(revision) FROM results WHERE series_id = series.id)"""


def record(
    db: sqlite3.Connection,
    series_id: int,
    result: Result,
    evidence: bytes | None,
    destinations: Sequence[Destination],
) -> None:
    series = db.execute("SELECT * FROM series WHERE id = ?", (series_id,)).fetchone()
    standing = db.execute(_STANDING, (series["study"],)).fetchone()
    others = db.execute(_OF_OTHER_SERIES, (series["study"], series_id)).fetchall()
    rival = max(others, key=lambda row: RANKS.index(row["verdict"]), default=None)
    lead = RANKS.index(result.verdict) - (RANKS.index(rival["verdict"]) if rival else -1)
    misfiled = _under_another_patient(db, series)
    if standing and standing["series_id"] != series_id and lead <= 0 and not misfiled:
        _insert(db, series_id, result, evidence)
        return
    if rival and lead < 0:
        # Another series now stands for the study, and its result is issued afresh.
        _insert(db, series_id, result, evidence)
        series_id, evidence = rival["series_id"], rival["evidence"]
        result = replace(decode(rival["json"]), id=uuid4().hex, files={})
    before = decode(standing["json"]) if standing and standing["verdict"] != Verdict.SKIPPED else None
    if before and not misfiled and _says_the_same(before, result):
        # What went out stays the study's result, and is what a later correction names.
        _insert(db, series_id, result, evidence)
        return
    result = replace(result, replaces=misfiled or (before and _replaced(before)))
    _announce(db, series["study"], _insert(db, series_id, result, evidence), result, destinations)


def enqueue(db: sqlite3.Connection, result_id: int, destination: Destination) -> None:
    insert = """
        INSERT INTO deliveries (result_id, study, destination, needs_files, state, note)
        SELECT results.id, study, ?1, ?2, iif(?2 AND held NOTNULL, 'held', 'pending'), iif(?2, held, NULL)
        FROM results JOIN series ON series.id = series_id WHERE results.id = ?3
        RETURNING note, (SELECT series_id FROM results WHERE id = ?3)"""
    for note, series_id in db.execute(
        insert, (destination.name, destination.needs_files, result_id)
    ).fetchall():
        if note:
            log.warning("Series %d is held back from %s: %s.", series_id, destination.name, note)


def decode(text: str) -> Result:
    return msgspec.json.decode(text, type=Result)


def _announce(
    db: sqlite3.Connection, study: str, result_id: int, result: Result, destinations: Sequence[Destination]
) -> None:
    upsert = """
        INSERT INTO studies (key, result_id, verdict) VALUES (?1, ?2, ?3)
        ON CONFLICT (key) DO UPDATE SET result_id = ?2, verdict = ?3,
            acknowledged_by = iif(verdict = ?3, acknowledged_by, NULL),
            acknowledged_at = iif(verdict = ?3, acknowledged_at, NULL)"""
    db.execute(upsert, (study, result_id, result.verdict))
    if result.verdict is not Verdict.SKIPPED or result.replaces:
        for destination in destinations:
            if destination.wants(result):
                enqueue(db, result_id, destination)


def _says_the_same(earlier: Result, later: Result) -> bool:
    """A result whose images could not be made has not said it all."""
    fields = ("verdict", "reason", "limitations", "findings", "accession")
    return NO_FILES not in earlier.warnings and all(getattr(earlier, f) == getattr(later, f) for f in fields)


def _under_another_patient(db: sqlite3.Connection, series: sqlite3.Row) -> Replaced | None:
    """What went out for these images before the patient was corrected, if it rested on this series.

    A scout that is sent again ahead of the angiogram must not seem to withdraw the angiogram's verdict.
    """
    if not is_unique(series["series_uid"]):
        return None
    mark = """
        UPDATE series SET replaced_by = :id
        WHERE series_uid = :series_uid AND study != :study AND replaced_by ISNULL
            AND (id < :id OR id = :replaced_by)
            AND (study_uid = :study_uid AND held ISNULL
                OR (patient_name, patient_id) != (:patient_name, :patient_id))
        RETURNING id, study"""
    marked = db.execute(mark, dict(series)).fetchall()
    if marked:
        db.execute("UPDATE series SET replaced_by = NULL WHERE id = ?", (series["id"],))
    for earlier_id, study in marked:
        standing = db.execute(_STANDING, (study,)).fetchone()
        if standing is None or standing["verdict"] == Verdict.SKIPPED:
            continue
        if standing["series_id"] == earlier_id:
            hold = "UPDATE deliveries SET state = 'held', note = ? WHERE study = ? AND state = 'pending'"
            db.execute(hold, ("the patient was corrected before it was sent", study))
            return replace(_replaced(decode(standing["json"])), other_patient=True)
    return None


def _replaced(result: Result) -> Replaced:
    return Replaced(id=result.id, verdict=result.verdict, finished_at=result.finished_at)


def _insert(db: sqlite3.Connection, series_id: int, result: Result, evidence: bytes | None) -> int:
    insert = """
        INSERT INTO results (series_id, revision, verdict, last_file_at, published_at, json, evidence)
        SELECT id, (SELECT count(*) + 1 FROM results WHERE series_id = ?1), ?2, last_file_at, ?3, ?4, ?5
        FROM series WHERE id = ?1"""
    text = msgspec.json.encode(result).decode()
    return int(db.execute(insert, (series_id, result.verdict, timestamp(), text, evidence)).lastrowid or 0)
