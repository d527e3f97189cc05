"""Reading the ledger, beside a running daemon or without one. Imports no numerics."""

import sqlite3
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import msgspec

from appliance.domain.result import NOTICE, SCHEMA_VERSION, Quality, Result, Verdict
from appliance.domain.states import SeriesState
from appliance.ledger.database import OPEN, decode_result, reading


class Entry(msgspec.Struct, frozen=True, kw_only=True):
    """One series, with its latest result."""

    id: int
    study_uid: str
    series_uid: str
    accession: str
    slices: int
    phantom: bool
    state: SeriesState
    failure: str | None
    last_file_at: datetime
    result: Result | None
    #: How many results the series has had, and the verdict of the one before the latest.
    revision: int
    supersedes: Verdict | None
    #: The series that has the same images under another patient name or ID.
    replaced_by: int | None = None
    #: That of the best of the study's series, which is what is delivered.
    study_verdict: Verdict | None = None
    acknowledged_by: str | None = None
    acknowledged_at: datetime | None = None
    #: Of the study's verdict: pending, held or sent.
    delivery: str | None = None

    def as_json(self) -> dict[str, object]:
        """The result's fields, empty while there is no result, and those of the ledger."""
        own = msgspec.structs.asdict(self)
        result, failure, own["series"] = own.pop("result"), own.pop("failure"), own.pop("id")
        fields = _NO_RESULT | own | (msgspec.structs.asdict(result) if result else {})
        return fields | ({"reason": failure} if failure else {})


_NO_RESULT: dict[str, object] = dict.fromkeys(Result.__struct_fields__) | {
    **dict.fromkeys(("limitations", "findings", "warnings"), ()),
    "quality": Quality(),
    "timings_ms": {},
    "files": {},
    "notice": NOTICE,
    "schema_version": SCHEMA_VERSION,
}

#: The least advanced of a study's deliveries.
DELIVERY = f"""(
    SELECT iif({OPEN}, 'pending', state) FROM deliveries WHERE study = studies.key AND state != 'superseded'
    ORDER BY NOT {OPEN}, result_id DESC, state LIMIT 1)"""
#: A series whose verdict is out is `running` until its files are written too.
_ENTRIES = f"""
    SELECT series.id, study_uid, series_uid, accession, slices, phantom, failure, series.last_file_at,
        replaced_by, iif(state IN ('done', 'failed') AND NOT latest.reported, 'running', state) AS state,
        latest.json, coalesce(latest.revision, 0) AS revision, earlier.verdict AS supersedes,
        studies.verdict AS study_verdict, acknowledged_by, acknowledged_at, {DELIVERY} AS delivery
    FROM series
    LEFT JOIN results AS latest ON latest.series_id = series.id
        AND latest.revision = (SELECT max(revision) FROM results WHERE series_id = series.id)
    LEFT JOIN results AS earlier ON earlier.series_id = series.id AND earlier.revision = latest.revision - 1
    LEFT JOIN studies ON studies.key = study
    WHERE series.id IN ({{}})
    ORDER BY series.id
"""


def _select(db: sqlite3.Connection, ids: str, *arguments: object) -> Iterator[Entry]:
    """The series that the query `ids` picks, in order of arrival."""
    for row in db.execute(_ENTRIES.format(ids), arguments):
        fields = dict(zip(row.keys(), row, strict=True))
        text = fields.pop("json")
        yield msgspec.convert(fields | {"result": text and decode_result(text)}, Entry, strict=False)


def entries_of_study(db: sqlite3.Connection, study: str) -> list[Entry]:
    return list(_select(db, "SELECT id FROM series WHERE study = ?", study))


def iterate_entries(state: Path, last: int | None = None) -> Iterator[Entry]:
    with reading(state) as db:
        yield from _select(db, "SELECT id FROM series ORDER BY id DESC LIMIT ?", last or -1)


def read_entries(state: Path) -> list[Entry]:
    return list(iterate_entries(state))
