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
        study_uid     TEXT NOT NULL,
        series_uid    TEXT NOT NULL,
        accession     TEXT NOT NULL,
        slices        INTEGER NOT NULL,
        phantom       INTEGER NOT NULL,
        state         TEXT NOT NULL,
        failure       TEXT,
        attempts      INTEGER NOT NULL DEFAULT 0,  -- analyses begun since the last one that ended
        first_file_at TEXT NOT NULL,
        last_file_at  TEXT NOT NULL
    );
    CREATE INDEX series_by_state ON series (state);
    CREATE INDEX series_by_study ON series (study_uid);

    -- Rows are only added. A series' current result is the one with its highest revision.
    CREATE TABLE results (
        id           INTEGER PRIMARY KEY AUTOINCREMENT,
        series_id    INTEGER NOT NULL REFERENCES series ON DELETE CASCADE,
        revision     INTEGER NOT NULL,
        verdict      TEXT NOT NULL,
        last_file_at TEXT NOT NULL,
        published_at TEXT NOT NULL,
        json         TEXT NOT NULL,
        UNIQUE (series_id, revision)
    );
    CREATE INDEX results_by_verdict ON results (verdict, id);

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
