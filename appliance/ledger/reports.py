"""The results whose images and reports are still to be written."""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from appliance.domain.history import Updated
from appliance.domain.result import Result
from appliance.imaging.header import Header
from appliance.imaging.series import Series
from appliance.imaging.study import KEYWORDS, Study
from appliance.ledger.database import OPEN, as_json, decode_result, transaction
from appliance.ledger.ledger import Ledger


@dataclass(frozen=True)
class Unreported:
    id: int
    series_id: int
    key: str
    result: Result
    evidence: bytes | None
    #: Whether it is still its series' current result, its study's, or on its way to a destination.
    needed: bool
    #: Whether more files of the series may be on their way.
    arriving: bool


def unreported(ledger: Ledger) -> list[Unreported]:
    """Lists the results whose files are still to be written, the oldest first."""
    query = f"""
        SELECT results.id, series_id, key, json, evidence,
            revision IS (SELECT max(revision) FROM results WHERE series_id = series.id)
                OR EXISTS (SELECT 1 FROM studies WHERE result_id = results.id)
                OR EXISTS (SELECT 1 FROM deliveries WHERE result_id = results.id AND {OPEN}),
            state = 'receiving'
        FROM results JOIN series ON series.id = series_id WHERE NOT reported ORDER BY results.id"""
    return [
        Unreported(row_id, series_id, key, decode_result(text), evidence, bool(needed), bool(arriving))
        for row_id, series_id, key, text, evidence, needed, arriving in ledger.db.execute(query)
    ]


def unreported_keys(ledger: Ledger) -> set[str]:
    query = "SELECT key FROM results JOIN series ON series.id = series_id WHERE NOT reported"
    return {key for (key,) in ledger.db.execute(query)}


def is_current(ledger: Ledger, report: Unreported) -> bool:
    """Whether it is its series' latest result."""
    query = "SELECT id FROM results WHERE series_id = ? ORDER BY revision DESC LIMIT 1"
    row = ledger.db.execute(query, (report.series_id,)).fetchone()
    return bool(row and row[0] == report.id)


def series_without_files(ledger: Ledger, report: Unreported) -> Series | None:
    """Rebuilds enough of the series to file a summary page under its patient, if that was recorded."""
    query = "SELECT header FROM inputs WHERE series_id = ? AND header NOTNULL"
    if not (row := ledger.db.execute(query, (report.series_id,)).fetchone()):
        return None
    values, result = msgspec.msgpack.decode(row[0], type=dict[str, bytes]), report.result
    header = Header(Path(), study=Study(tuple(values.get(keyword, b"") for keyword in KEYWORDS)))
    identifiers = result.study_uid, result.series_uid, result.accession
    return Series(report.key, *identifiers, result.slices, (), result.phantom, (header,))


def forget_files(ledger: Ledger, report: Unreported) -> None:
    """Has the series analysed again if its files come back."""
    ledger.db.execute("UPDATE inputs SET judged = x'90' WHERE series_id = ?", (report.series_id,))


def mark_reported(ledger: Ledger, report: Unreported, result: Result) -> None:
    """Records the result with the paths of its files. Without key images, nothing can go to a PACS."""
    update = """
        UPDATE results SET reported = 1, json = ? WHERE id = ?
        RETURNING (SELECT study FROM series WHERE series.id = series_id)"""
    with transaction(ledger.db) as db:
        for (study,) in db.execute(update, (as_json(result), report.id)).fetchall():
            ledger.apply(study, Updated())
