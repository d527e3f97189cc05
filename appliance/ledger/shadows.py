"""What a shadow model made of each series. The study policy never reads it, so none of it is delivered."""

import sqlite3
from dataclasses import dataclass
from itertools import groupby

from appliance.domain.result import Result
from appliance.domain.states import Transfer
from appliance.ledger.database import as_json, decode_result

_CURRENT = "results.revision = (SELECT max(revision) FROM results AS later WHERE later.series_id = series.id)"


@dataclass(frozen=True)
class Unshadowed:
    """A series' current result, to which the shadow model has yet to give its own."""

    result_id: int
    series_id: int
    key: str
    revision: int
    slices: int


@dataclass(frozen=True)
class ShadowedStudy:
    key: str
    series_id: int
    live: Result
    #: One for each of its series.
    shadows: tuple[Result, ...]


def unshadowed(db: sqlite3.Connection, version: str, after: int) -> tuple[list[Unshadowed], int]:
    """Those among the results whose ids are above `after`, oldest first; and the highest id there is."""
    query = f"""
        SELECT results.id, series.id, key, revision, json_extract(json, '$.slices')
        FROM results JOIN series ON series.id = series_id
        WHERE results.id > ? AND verdict != 'skipped' AND {_CURRENT} AND NOT EXISTS (
            SELECT 1 FROM shadow_results AS shadow
            WHERE (shadow.series_id, shadow.model_version) = (series.id, ?)
            AND shadow.revision = results.revision)
        ORDER BY results.id"""
    (highest,) = db.execute("SELECT coalesce(max(id), 0) FROM results").fetchone()
    return [Unshadowed(*row) for row in db.execute(query, (after, version))], highest


def transfer_of(db: sqlite3.Connection, series: Unshadowed) -> Transfer:
    row = db.execute("SELECT transfer FROM series WHERE key = ?", (series.key,)).fetchone()
    return Transfer(row[0]) if row else Transfer.UNKNOWN


def record(db: sqlite3.Connection, series: Unshadowed, result: Result) -> None:
    """Nothing is recorded of a series that was erased or pruned meanwhile."""
    insert = "INSERT OR REPLACE INTO shadow_results SELECT id, ?, ?, ?, ?, ? FROM series WHERE key = ?"
    values = result.model, result.model_version, series.revision, result.verdict, as_json(result), series.key
    db.execute(insert, values)


def shadow_models(db: sqlite3.Connection) -> list[tuple[str, str]]:
    """The name and version of each, the latest last."""
    query = "SELECT model, model_version FROM shadow_results GROUP BY model_version ORDER BY max(rowid)"
    return [(name, version) for name, version in db.execute(query)]


def read_shadowed(db: sqlite3.Connection, version: str) -> list[ShadowedStudy]:
    """The studies of which this shadow model has judged every series that was not skipped."""
    query = f"""
        SELECT study, live.series_id, live.json, shadow.json
        FROM series
        JOIN results ON results.series_id = series.id AND {_CURRENT}
        JOIN studies ON studies.key = study
        JOIN results AS live ON live.id = studies.result_id
        LEFT JOIN shadow_results AS shadow
            ON (shadow.series_id, shadow.model_version, shadow.revision) = (series.id, ?, results.revision)
        WHERE results.verdict != 'skipped' AND replaced_by ISNULL ORDER BY live.series_id"""
    found = []
    selected: list[sqlite3.Row] = db.execute(query, (version,)).fetchall()
    for (key, series_id, live), rows in groupby(selected, lambda row: row[:3]):
        shadows = [row[3] for row in rows]
        if all(shadows):
            found.append(
                ShadowedStudy(key, series_id, decode_result(live), tuple(map(decode_result, shadows)))
            )
    return found
