"""Creates the ledger's tables, or brings those of an earlier release up to date."""

import sqlite3

from appliance.domain.corrections import CORRECTED
from appliance.domain.result import finding_id
from appliance.ledger.schema import APPLICATION_ID, TABLES, VERSION, schema_version

_TABLES_OF_1 = ("inputs", "deliveries", "studies", "results", "series")
_INDEXES_OF_1 = (
    *("series_by_state", "series_by_study", "series_by_uid", "results_unreported", "studies_by_verdict"),
    *("studies_unacknowledged", "deliveries_by_result", "deliveries_by_study", "deliveries_by_state"),
)
_KEPT_OF_SERIES = """
    id, key, study, study_uid, series_uid, accession, patient_name, patient_id, scanned_at, slices, phantom,
    state, failure, attempts, replaced_by, first_file_at, last_file_at"""

#: The old tables are set aside, the new ones made, and every row copied under the id that it had.
FROM_1 = f"""
    {"".join(f"DROP INDEX {index};" for index in _INDEXES_OF_1)}
    {"".join(f"ALTER TABLE {table} RENAME TO old_{table};" for table in _TABLES_OF_1)}
    {TABLES}
    INSERT INTO sqlite_sequence SELECT substr(name, 5), seq FROM sqlite_sequence WHERE name GLOB 'old_*';

    INSERT INTO series ({_KEPT_OF_SERIES}) SELECT {_KEPT_OF_SERIES} FROM old_series;
    INSERT INTO inputs (series_id, seen, judged)
    SELECT id, coalesce(stamps, x'90'), coalesce(stamps, x'90')
    FROM old_series LEFT JOIN old_inputs ON series_id = id;

    INSERT INTO results
    SELECT id, json_extract(json, '$.id'), series_id, revision, verdict, json_extract(json, '$.model'),
        json_extract(json, '$.model_version'), last_file_at, published_at, reported, json, evidence
    FROM old_results;
    INSERT INTO findings
    SELECT old_results.id, key + 1,
        finding_id(
            json_extract(value, '$.point_mm[0]'),
            json_extract(value, '$.point_mm[1]'),
            json_extract(value, '$.point_mm[2]')
        ),
        json_extract(value, '$.side'), json_extract(value, '$.level'),
        json_extract(value, '$.volume_ml'), json_extract(value, '$.score')
    FROM old_results, json_each(old_results.json, '$.findings');

    INSERT INTO studies
    SELECT old_studies.key, result_id, old_studies.verdict, published_at,
        iif(replaced_by NOTNULL, '{CORRECTED}', NULL), acknowledged_by, acknowledged_at
    FROM old_studies JOIN results ON results.id = result_id JOIN series ON series.id = series_id;

    -- A failed attempt may have arrived, unless its note shows that there was no connection.
    INSERT INTO deliveries (
        id, result_id, study, destination, purpose, conveys, replaces, state, reached, attempts, note,
        created_at, tried_at
    )
    SELECT this.id, result_id, study, destination,
        iif(this.id = min(this.id) OVER (PARTITION BY result_id, destination) OR NOT
            max(state = 'sent') OVER (PARTITION BY result_id, destination ORDER BY this.id
                ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), 'result', 'resend'),
        uid, json_extract(json, '$.replaces'), state,
        state = 'sent' OR (tried_at NOTNULL AND NOT (
            note LIKE '%cannot be reached%' OR note LIKE '%rejected%' OR note LIKE '%answered%'
            OR note IN ('Connection refused', 'No route to host', 'Name or service not known'))),
        attempts, note, published_at, tried_at
    FROM old_deliveries AS this JOIN results ON results.id = result_id;

    {"".join(f"DROP TABLE old_{table};" for table in _TABLES_OF_1)}
"""


def upgrade(connection: sqlite3.Connection) -> None:
    """Brings the ledger to this release's version, in one transaction."""
    if (version := schema_version(connection)) == VERSION:
        return
    connection.create_function("finding_id", 3, finding_id)
    stamp = f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION};"
    with connection:
        connection.executescript(f"BEGIN IMMEDIATE; {FROM_1 if version else TABLES} {stamp} COMMIT;")
