"""Reading the ledger, beside a running daemon or without one. Imports no numerics."""

import sqlite3
from contextlib import closing
from datetime import datetime
from enum import StrEnum
from pathlib import Path

import msgspec

from appliance.errors import InputError
from appliance.results.result import NOTICE, Quality, Result, Verdict
from appliance.service.schema import schema_version
from appliance.service.state import LEDGER_NAME


class State(StrEnum):
    RECEIVING = "receiving"
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"


class Entry(msgspec.Struct, frozen=True, kw_only=True):
    """One series, with its latest result."""

    id: int
    study_uid: str
    series_uid: str
    accession: str
    slices: int
    phantom: bool
    state: State
    failure: str | None
    last_file_at: datetime
    result: Result | None
    #: How many results the series has had, and the verdict of the one before the latest.
    revision: int
    supersedes: Verdict | None

    def as_json(self) -> dict[str, object]:
        """The result's fields, empty while there is no result, and those of the ledger."""
        own = msgspec.structs.asdict(self)
        result, failure = own.pop("result"), own.pop("failure")
        fields = _NO_RESULT | own | (msgspec.structs.asdict(result) if result else {})
        return fields | ({"reason": failure} if failure else {})


_NO_RESULT: dict[str, object] = dict.fromkeys(Result.__struct_fields__) | {
    **dict.fromkeys(("limitations", "findings", "warnings"), ()),
    "quality": Quality(),
    "timings_ms": {},
    "files": {},
    "notice": NOTICE,
}

_ENTRIES = """
    SELECT series.*, latest.json, coalesce(latest.revision, 0) AS revision, earlier.verdict AS supersedes
    FROM series
    LEFT JOIN results AS latest ON latest.series_id = series.id
        AND latest.revision = (SELECT max(revision) FROM results WHERE series_id = series.id)
    LEFT JOIN results AS earlier ON earlier.series_id = series.id AND earlier.revision = latest.revision - 1
    ORDER BY series.id
"""


def connect_read_only(state: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{(state / LEDGER_NAME).absolute().as_uri()}?mode=ro", uri=True)


def read_entries(state: Path) -> list[Entry]:
    """Every series, in order of arrival; none if no daemon has used the folder yet."""
    try:
        if state / LEDGER_NAME not in state.iterdir():
            return []
        with closing(connect_read_only(state)) as connection:
            connection.row_factory = sqlite3.Row
            return [_entry(row) for row in connection.execute(_ENTRIES)] if schema_version(connection) else []
    except PermissionError as error:
        raise InputError(f"{state} is closed to you; ask to join the group that owns it.") from error
    except OSError as error:
        raise InputError(
            f"{state} cannot be opened ({error.strerror}); give the daemon's --state."
        ) from error
    except (sqlite3.Error, msgspec.DecodeError) as error:
        raise InputError(
            f"The ledger in {state} cannot be read ({error}); check its permissions, or restore it."
        ) from error


def _entry(row: sqlite3.Row) -> Entry:
    result = msgspec.json.decode(row["json"]) if row["json"] else None
    return msgspec.convert({**row, "result": result}, Entry, strict=False)
