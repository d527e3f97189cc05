"""The ledger's tables, and the steps that bring a ledger of any earlier release up to date."""

import sqlite3

from appliance.errors import InputError

#: "CLOT": tells a ledger from any other SQLite file.
APPLICATION_ID = 0x434C4F54

# Step n takes a ledger from version n to n + 1. A released step is never edited: append another.
# Times are ISO 8601 in UTC. Ids are never reused, as logs and other tables refer to them.
MIGRATIONS = (
    """
    CREATE TABLE series (
        id            INTEGER PRIMARY KEY AUTOINCREMENT,
        key           TEXT NOT NULL UNIQUE,
        study         TEXT NOT NULL,  -- its study's key
        study_uid     TEXT NOT NULL,
        series_uid    TEXT NOT NULL,
        accession     TEXT NOT NULL,
        patient_name  TEXT NOT NULL,
        patient_id    TEXT NOT NULL,
        scanned_at    TEXT NOT NULL,  -- by the scanner's clock, or empty
        slices        INTEGER NOT NULL,
        phantom       INTEGER NOT NULL,
        held          TEXT,  -- why its results must not go to a PACS
        replaced_by   INTEGER,  -- the series that has its images under another patient
        state         TEXT NOT NULL,
        failure       TEXT,
        attempts      INTEGER NOT NULL DEFAULT 0,  -- analyses begun since the last one that ended
        first_file_at TEXT NOT NULL,
        last_file_at  TEXT NOT NULL
    );
    CREATE INDEX series_by_state ON series (state);
    CREATE INDEX series_by_study ON series (study);
    CREATE INDEX series_by_uid ON series (series_uid);

    -- A series' current result is the one with its highest revision.
    CREATE TABLE results (
        id           INTEGER PRIMARY KEY AUTOINCREMENT,
        series_id    INTEGER NOT NULL REFERENCES series ON DELETE CASCADE,
        revision     INTEGER NOT NULL,
        verdict      TEXT NOT NULL,
        last_file_at TEXT NOT NULL,
        published_at TEXT NOT NULL,
        reported     INTEGER NOT NULL DEFAULT 0,  -- whether its files have been written, or given up
        json         TEXT NOT NULL,
        evidence     BLOB,  -- its outlines; null if the series gave no volume
        UNIQUE (series_id, revision)
    );
    CREATE INDEX results_unreported ON results (id) WHERE NOT reported;

    -- A study's one current verdict.
    CREATE TABLE studies (
        key             TEXT PRIMARY KEY,
        result_id       INTEGER NOT NULL UNIQUE REFERENCES results ON DELETE CASCADE,
        verdict         TEXT NOT NULL,
        acknowledged_by TEXT,
        acknowledged_at TEXT
    );
    CREATE INDEX studies_by_verdict ON studies (verdict, result_id);
    CREATE INDEX studies_unacknowledged ON studies (verdict, result_id) WHERE acknowledged_at IS NULL;

    -- The outbox.
    CREATE TABLE deliveries (
        id          INTEGER PRIMARY KEY AUTOINCREMENT,
        result_id   INTEGER NOT NULL REFERENCES results ON DELETE CASCADE,
        study       TEXT NOT NULL,
        destination TEXT NOT NULL,
        needs_files INTEGER NOT NULL,
        state       TEXT NOT NULL,  -- pending, sent or held
        attempts    INTEGER NOT NULL DEFAULT 0,
        tried_at    TEXT,
        note        TEXT  -- why it is held, or why the last attempt failed
    );
    CREATE INDEX deliveries_by_result ON deliveries (result_id);
    CREATE INDEX deliveries_by_study ON deliveries (study);
    CREATE INDEX deliveries_by_state ON deliveries (state, destination);

    -- The files that the latest result or failure rests on; apart, to keep listings quick.
    CREATE TABLE inputs (
        series_id INTEGER PRIMARY KEY REFERENCES series ON DELETE CASCADE,
        stamps    BLOB NOT NULL  -- a MessagePack array
    );
    """,
)


def schema_version(connection: sqlite3.Connection) -> int:
    """The ledger's version, 0 while it is empty. A file that this release cannot use is refused."""
    application, version, tables = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if tables and application != APPLICATION_ID:
        raise InputError("The state folder holds another program's database; give another --state.")
    if version > len(MIGRATIONS):
        raise InputError(f"The ledger has version {version}, from a later release; upgrade Clotwatch.")
    return int(version)


def migrate(connection: sqlite3.Connection) -> None:
    """Apply the missing steps, each wholly or not at all."""
    for version in range(schema_version(connection), len(MIGRATIONS)):
        connection.executescript(
            f"""
            BEGIN IMMEDIATE;
            {MIGRATIONS[version]}
            PRAGMA application_id = {APPLICATION_ID};
            PRAGMA user_version = {version + 1};
            COMMIT;
            """
        )
