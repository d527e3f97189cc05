"""The ledger's tables. `upgrade` brings the ledger of an earlier release to them."""

import sqlite3

from appliance.errors import InputError

#: "CLOT" tells a ledger from any other SQLite file.
APPLICATION_ID = 0x434C4F54
VERSION = 2

# Times are ISO 8601 in UTC. Ids are never reused, as logs and the audit refer to them.
TABLES = """
    -- One row. The tick rises with every decision of the study policy.
    CREATE TABLE clock (tick INTEGER NOT NULL);
    INSERT INTO clock VALUES (0);

    CREATE TABLE series (
        id               INTEGER PRIMARY KEY AUTOINCREMENT,
        key              TEXT NOT NULL UNIQUE,  -- names its folders
        study            TEXT NOT NULL,  -- its study's key
        study_uid        TEXT NOT NULL,
        series_uid       TEXT NOT NULL,
        accession        TEXT NOT NULL,
        patient_name     TEXT NOT NULL,  -- Family^Given^Middle; release 0.1.0 kept spaces instead
        patient_id       TEXT NOT NULL,
        issuer           TEXT NOT NULL DEFAULT '',
        birth_date       TEXT NOT NULL DEFAULT '',
        sex              TEXT NOT NULL DEFAULT '',
        scanned_at       TEXT NOT NULL,  -- by the scanner's clock, or empty
        scanner          TEXT NOT NULL DEFAULT '',
        sender           TEXT NOT NULL DEFAULT '',  -- the calling AE title; empty for the inbox
        slices           INTEGER NOT NULL,
        phantom          INTEGER NOT NULL,
        state            TEXT NOT NULL,  -- a SeriesState
        transfer         TEXT NOT NULL DEFAULT 'unknown',  -- a Transfer, as it was last seen
        failure          TEXT,
        attempts         INTEGER NOT NULL DEFAULT 0,  -- analyses begun since the last one that ended
        replaced_by      INTEGER,  -- the series that has its images under a corrected identity
        former_accession TEXT,
        outdated         INTEGER NOT NULL DEFAULT 0,  -- whether a correction has come since its result
        first_file_at    TEXT NOT NULL,
        last_file_at     TEXT NOT NULL
    );
    CREATE INDEX series_by_state ON series (state);
    CREATE INDEX series_by_study ON series (study);
    CREATE INDEX series_by_study_uid ON series (study_uid);
    CREATE INDEX series_by_uid ON series (series_uid);
    CREATE INDEX series_by_heir ON series (replaced_by) WHERE replaced_by NOTNULL;

    -- What is known of a series' files, in MessagePack. It is kept apart so that listings stay quick.
    CREATE TABLE inputs (
        series_id INTEGER PRIMARY KEY REFERENCES series ON DELETE CASCADE,
        seen      BLOB NOT NULL DEFAULT x'90',  -- the stamp of every file that has arrived
        judged    BLOB NOT NULL DEFAULT x'90',  -- the stamps that the latest analysis or failure covers
        images    BLOB NOT NULL DEFAULT x'80',
        analysed  BLOB,  -- the images that the current result rests on
        header    BLOB  -- its patient and study, byte for byte, to file a result whose images are gone
    );

    -- A series' current result is the one with its highest revision.
    CREATE TABLE results (
        id            INTEGER PRIMARY KEY AUTOINCREMENT,
        uid           TEXT NOT NULL UNIQUE,  -- the `id` in its JSON
        series_id     INTEGER NOT NULL REFERENCES series ON DELETE CASCADE,
        revision      INTEGER,  -- null for one that was made for the study or for one destination
        verdict       TEXT NOT NULL,
        model         TEXT NOT NULL,
        model_version TEXT NOT NULL,
        last_file_at  TEXT NOT NULL,
        published_at  TEXT NOT NULL,
        reported      INTEGER NOT NULL DEFAULT 0,  -- whether its files have been written, or given up
        json          TEXT NOT NULL,
        evidence      BLOB,  -- its outlines; null if the series gave no volume
        UNIQUE (series_id, revision)
    );
    CREATE INDEX results_unreported ON results (id) WHERE NOT reported;

    CREATE TABLE findings (
        result_id INTEGER NOT NULL REFERENCES results ON DELETE CASCADE,
        number    INTEGER NOT NULL,  -- from 1, the most severe first
        id        TEXT NOT NULL,  -- the same in every revision that finds this embolus
        side      TEXT,  -- null if the orientation was in doubt
        level     TEXT NOT NULL,
        volume_ml REAL NOT NULL,
        score     REAL NOT NULL,
        PRIMARY KEY (result_id, number)
    ) WITHOUT ROWID;

    -- What a second model made of a series. Nothing is ever delivered from this table.
    CREATE TABLE shadow_results (
        series_id     INTEGER NOT NULL REFERENCES series ON DELETE CASCADE,
        model         TEXT NOT NULL,
        model_version TEXT NOT NULL,
        revision      INTEGER NOT NULL,  -- that of the series' own result when this was made
        verdict       TEXT NOT NULL,
        json          TEXT NOT NULL,
        PRIMARY KEY (series_id, model_version)
    );

    -- A study's one current verdict.
    CREATE TABLE studies (
        key             TEXT PRIMARY KEY,
        result_id       INTEGER NOT NULL UNIQUE REFERENCES results ON DELETE CASCADE,
        verdict         TEXT NOT NULL,
        verdict_at      TEXT NOT NULL,  -- since when it has had this verdict
        withheld        TEXT,  -- why the result must not be sent
        acknowledged_by TEXT,
        acknowledged_at TEXT
    );
    CREATE INDEX studies_by_verdict ON studies (verdict, result_id);
    CREATE INDEX studies_unacknowledged ON studies (verdict, verdict_at) WHERE acknowledged_at IS NULL;

    -- The outbox.
    CREATE TABLE deliveries (
        id          INTEGER PRIMARY KEY AUTOINCREMENT,
        result_id   INTEGER NOT NULL REFERENCES results ON DELETE CASCADE,
        study       TEXT NOT NULL,
        destination TEXT NOT NULL,
        purpose     TEXT NOT NULL,  -- a Purpose
        conveys     TEXT NOT NULL,  -- the uid of the study's result, which may be sent as a copy
        replaces    TEXT,  -- JSON: what this destination was sent before
        state       TEXT NOT NULL,  -- a DeliveryState
        reached     INTEGER NOT NULL DEFAULT 0,  -- whether any of it has arrived, or may have
        attempts    INTEGER NOT NULL DEFAULT 0,
        receipt     TEXT,  -- JSON: which of its objects have been taken
        note        TEXT,  -- why it is held, or why the last attempt failed
        created_at  TEXT NOT NULL,
        tried_at    TEXT
    );
    CREATE INDEX deliveries_by_result ON deliveries (result_id);
    CREATE INDEX deliveries_by_study ON deliveries (study);
    CREATE INDEX deliveries_by_state ON deliveries (state, destination);

    -- The appliance's own faults that a destination has been told of, until it is told of their end.
    CREATE TABLE faults_told (
        destination TEXT NOT NULL,
        key         TEXT NOT NULL,
        problem     TEXT NOT NULL,
        PRIMARY KEY (destination, key)
    );

    -- A person's latest judgement of a study or of one finding counts.
    CREATE TABLE reviews (
        id          INTEGER PRIMARY KEY AUTOINCREMENT,
        result_id   INTEGER NOT NULL REFERENCES results ON DELETE CASCADE,  -- the result that they saw
        study       TEXT NOT NULL,
        finding_id  TEXT,  -- null for the study as a whole
        judgement   TEXT NOT NULL,  -- right, wrong or missed
        reviewed_by TEXT NOT NULL,
        reviewed_at TEXT NOT NULL
    );
    CREATE INDEX reviews_by_result ON reviews (result_id);
    CREATE INDEX reviews_by_study ON reviews (study, finding_id);

    -- It outlives the series that it speaks of, and names them by number alone.
    CREATE TABLE audit (
        id     INTEGER PRIMARY KEY AUTOINCREMENT,
        at     TEXT NOT NULL,
        user   TEXT NOT NULL,
        action TEXT NOT NULL,
        series TEXT NOT NULL,  -- a JSON array of ids
        detail TEXT
    );
"""


def schema_version(connection: sqlite3.Connection) -> int:
    """The ledger's version, which is 0 while it is empty. A file that this release cannot use is refused."""
    application, version, tables = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if tables and application != APPLICATION_ID:
        raise InputError("The state folder holds another program's database; give another --state.")
    if version > VERSION:
        raise InputError(f"The ledger has version {version}, from a later release; upgrade Clotwatch.")
    return int(version)
