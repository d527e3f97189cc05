"""Finds one patient's rows, and removes them so that no byte of them is left in the ledger's files."""

import sqlite3
from collections.abc import Sequence
from typing import NamedTuple

from appliance.domain.identity import Patient
from appliance.errors import InputError
from appliance.ledger.audit import AuditEntry, record
from appliance.ledger.database import OPEN, as_json, patient_of, transaction

_AMONG = "IN (SELECT value FROM json_each(?))"


class PatientSeries(NamedTuple):
    id: int
    key: str
    patient: Patient
    study_uid: str
    series_uid: str
    accession: str


class Sent(NamedTuple):
    """What one destination has been sent of one study."""

    destination: str
    accession: str
    study_uid: str
    #: How many results have reached it, or may have, and how many had yet to go.
    reached: int
    waiting: int


def series_of_patient(db: sqlite3.Connection, patient_id: str, issuer: str | None) -> list[PatientSeries]:
    """Their series, and those that hold their images under an identity that was corrected to theirs."""
    query = """
        WITH RECURSIVE
            named AS (
                SELECT id, replaced_by FROM series WHERE patient_id = ?1 AND coalesce(?2, issuer) = issuer),
            theirs (id) AS (
                SELECT id FROM named WHERE replaced_by ISNULL
                UNION SELECT series.id FROM series JOIN theirs ON replaced_by = theirs.id)
        SELECT * FROM series WHERE id IN (SELECT id FROM named UNION SELECT id FROM theirs) ORDER BY id"""
    return [
        PatientSeries(
            row["id"], row["key"], patient_of(row), row["study_uid"], row["series_uid"], row["accession"]
        )
        for row in db.execute(query, (patient_id, issuer))
    ]


def patient_ids(db: sqlite3.Connection) -> set[str]:
    return {patient_id for (patient_id,) in db.execute("SELECT DISTINCT patient_id FROM series")}


def sent_of(db: sqlite3.Connection, series: Sequence[PatientSeries]) -> list[Sent]:
    query = f"""
        SELECT destination, json_extract(json, '$.accession'), study_uid,
            sum(reached OR deliveries.state = 'sending') AS went, sum(deliveries.{OPEN}) AS waiting
        FROM deliveries JOIN results ON results.id = result_id JOIN series ON series.id = series_id
        WHERE series.id {_AMONG} GROUP BY 1, 2, 3 HAVING went OR waiting"""
    return [Sent(*row) for row in db.execute(query, (as_json([each.id for each in series]),))]


def delete_series(db: sqlite3.Connection, entry: AuditEntry) -> None:
    """Deletes the entry's series with all that rests on them, and records it in the audit."""
    # A series that was corrected by way of one of these stays corrected.
    relink = """
        UPDATE series SET replaced_by = (SELECT replaced_by FROM series WHERE id = ?1)
        WHERE replaced_by = ?1"""
    with transaction(db):
        db.executemany(relink, [(series_id,) for series_id in entry.series])
        db.execute(f"DELETE FROM series WHERE id {_AMONG}", (as_json(entry.series),))
        record(db, entry)


def scrub(db: sqlite3.Connection) -> None:
    """Writes the ledger anew and empties its log. Both can hold old copies of rows that were deleted."""
    db.execute("VACUUM")
    if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        raise InputError(
            "A program is holding the ledger open, so old rows remain; close it and run this again."
        )
