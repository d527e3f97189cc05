"""How far one test study has come."""

import sqlite3
from dataclasses import dataclass

from appliance.domain.result import Result
from appliance.domain.states import DeliveryState, SeriesState
from appliance.ledger.database import decode_result


@dataclass(frozen=True)
class Progress:
    finished: bool
    result: Result | None
    #: Whether any delivery is still to be made.
    pending: bool
    #: For each destination that has been tried: whether it has the result, and the delivery's note.
    outcomes: dict[str, tuple[bool, str | None]]


def progress_of(db: sqlite3.Connection, accession: str) -> Progress:
    series = """
        SELECT study, state, json FROM series LEFT JOIN results ON series.id = series_id AND revision NOTNULL
        WHERE accession = ? ORDER BY revision DESC LIMIT 1"""
    if not (row := db.execute(series, (accession,)).fetchone()):
        return Progress(False, None, False, {})
    query = """
        SELECT destination, state, note FROM deliveries
        WHERE study = ? AND state != 'superseded' ORDER BY id"""
    latest = {name: (DeliveryState(state), note) for name, state, note in db.execute(query, (row["study"],))}
    return Progress(
        finished=SeriesState(row["state"]).finished,
        result=row["json"] and decode_result(row["json"]),
        pending=any(state.open for state, _ in latest.values()),
        outcomes={
            name: (state is DeliveryState.SENT, note)
            for name, (state, note) in latest.items()
            if note or not state.open
        },
    )
