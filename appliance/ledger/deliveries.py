"""The outbox's side of the ledger: what is due, and what became of each attempt."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from appliance.domain.history import Attempted, Purpose, Subscriber, Updated
from appliance.domain.identity import Patient
from appliance.domain.result import Result
from appliance.domain.states import DeliveryState
from appliance.domain.urgency import is_old
from appliance.ledger.database import OPEN, move, patient_of, timestamp, transaction
from appliance.ledger.histories import message_of
from appliance.ledger.ledger import Ledger

MAX_BACK_OFF_S = 60

_SENDABLE = """
    FROM deliveries JOIN results ON results.id = result_id JOIN series ON series.id = series_id
    WHERE deliveries.state = 'pending' AND destination = ? AND (reported OR NOT ?)"""


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """A delivery that a courier has taken in hand."""

    id: int
    study: str
    purpose: Purpose
    message: Result
    series_id: int
    patient: Patient
    scanner: str
    scanned_at: str
    #: What the earlier attempts left: their receipt as JSON, and why the last one failed.
    receipt: str | None
    note: str | None


def begin_attempt(ledger: Ledger, to: Subscriber) -> Attempt | None:
    """Takes the most urgent delivery that is due, if any is."""
    if (row_id := _most_urgent(ledger, to)) is None:
        return None
    details = """
        SELECT deliveries.study, purpose, replaces, json, receipt, note, series_id, scanned_at,
            iif(scanner != '', scanner, sender) AS scanner,
            patient_name, patient_id, issuer, birth_date, sex
        FROM deliveries JOIN results ON results.id = result_id JOIN series ON series.id = series_id
        WHERE deliveries.id = ? AND deliveries.state = 'pending'"""
    with transaction(ledger.db) as db:
        if (row := db.execute(details, (row_id,)).fetchone()) is None:
            return None
        move(db, row_id, DeliveryState.PENDING, DeliveryState.SENDING)
    return Attempt(
        **{name: row[name] for name in ("study", "series_id", "scanner", "scanned_at", "receipt", "note")},
        id=row_id,
        purpose=Purpose(row["purpose"]),
        message=message_of(row),
        patient=patient_of(row),
    )


def end_attempt(ledger: Ledger, attempt: Attempt, outcome: Attempted, receipt: str) -> None:
    update = "UPDATE deliveries SET attempts = attempts + 1, tried_at = ?, receipt = ? WHERE id = ?"
    with transaction(ledger.db) as db:
        db.execute(update, (timestamp(ledger.now()), receipt, attempt.id))
        ledger.apply(attempt.study, outcome)


def on_their_way(ledger: Ledger) -> set[int]:
    """The attempts that may go on. One that is not among them has been recalled, or erased."""
    return {row_id for (row_id,) in ledger.db.execute("SELECT id FROM deliveries WHERE state = 'sending'")}


def resume(ledger: Ledger) -> None:
    """Brings the outbox in line with the config at a start. An attempt that never ended may have arrived."""
    with transaction(ledger.db) as db:
        cut_short = "SELECT id, study FROM deliveries WHERE state IN ('sending', 'recalled')"
        for row_id, study in db.execute(cut_short).fetchall():
            ledger.apply(study, Attempted(row_id, delivered=False, may_have_arrived=True))
        for (study,) in db.execute(f"SELECT DISTINCT study FROM deliveries WHERE {OPEN}").fetchall():
            ledger.apply(study, Updated())


def has_untried(ledger: Ledger, to: Subscriber) -> bool:
    """Whether a delivery is waiting for its first attempt."""
    query = f"SELECT 1 {_SENDABLE} AND tried_at ISNULL"
    return bool(ledger.db.execute(query, (to.name, to.needs_files)).fetchall())


def back_off_s(attempts: int) -> float:
    """The wait after so many failures, which doubles with each."""
    return min(2.0 ** min(attempts - 1, 10), MAX_BACK_OFF_S)


def _most_urgent(ledger: Ledger, to: Subscriber) -> int | None:
    """Picks the delivery to try next, if any is due.

    First attempts go before retries (rule 7), live studies before old ones, and `suspected` before the rest.
    Retries take turns, so that one which always fails cannot starve the others.
    """
    query = f"SELECT deliveries.id, deliveries.attempts, tried_at, scanned_at, verdict {_SENDABLE}"
    rows, now = ledger.db.execute(query, (to.name, to.needs_files)).fetchall(), ledger.now()
    due = [
        (tried_at or "", is_old(scanned_at, now), verdict != "suspected", int(row_id))
        for row_id, attempts, tried_at, scanned_at, verdict in rows
        if tried_at is None or _has_backed_off(attempts, now - datetime.fromisoformat(tried_at))
    ]
    return min(due)[-1] if due else None


def _has_backed_off(attempts: int, waited: timedelta) -> bool:
    """Whether the next attempt is due. It is if the wait is negative, as the clock was then set back."""
    return not 0 <= waited.total_seconds() < back_off_s(attempts)
