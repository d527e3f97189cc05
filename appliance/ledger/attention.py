"""What people ask of a study, and the alerts that nobody has attended to."""

from datetime import datetime, timedelta

from appliance.domain.history import Acknowledged, Overdue, ResendAsked
from appliance.domain.result import Verdict
from appliance.ledger.database import OPEN, UNACKNOWLEDGED, timestamp, transaction
from appliance.ledger.ledger import Ledger

#: An older alert is not escalated, so that switching escalation on does not page for last year's studies.
ESCALATED_FOR = timedelta(days=1)


def acknowledge(ledger: Ledger, result_id: int, by: str, at: datetime) -> None:
    """Acknowledges the result's study, if it still has the verdict that the person saw."""
    query = "SELECT study, verdict FROM results JOIN series ON series.id = series_id WHERE results.id = ?"
    update = """
        UPDATE studies SET acknowledged_by = ?, acknowledged_at = ?
        WHERE key = ? AND acknowledged_at ISNULL"""
    with transaction(ledger.db) as db:
        for study, verdict in db.execute(query, (result_id,)).fetchall():
            record = ledger.apply(study, Acknowledged(Verdict(verdict))).studies.get(study)
            if record and record.acknowledged:
                db.execute(update, (by, timestamp(at), study))


def resend(ledger: Ledger, result_id: int) -> None:
    """Sends a study's current result again to where it is filed. Whatever is pending is tried now."""
    hurry = "UPDATE deliveries SET tried_at = NULL WHERE study = ? AND state = 'pending'"
    with transaction(ledger.db) as db:
        for (study,) in db.execute("SELECT key FROM studies WHERE result_id = ?", (result_id,)).fetchall():
            db.execute(hurry, (study,))
            ledger.apply(study, ResendAsked())


def escalate(ledger: Ledger, destination: str, after: timedelta, times: int) -> None:
    """Reminds the destination of each `suspected` that has gone unacknowledged for another `after`."""
    query = f"""
        SELECT key FROM studies
        WHERE {UNACKNOWLEDGED} AND verdict_at BETWEEN :oldest AND :due
            AND NOT EXISTS (SELECT 1 FROM deliveries WHERE study = key AND destination = :destination
                AND ({OPEN} OR tried_at > :due))
            AND :times > (SELECT count(*) FROM deliveries WHERE study = key AND destination = :destination
                AND purpose = 'reminder' AND created_at >= verdict_at)"""
    now = ledger.now()
    values = {"oldest": timestamp(now - after - ESCALATED_FOR), "due": timestamp(now - after)}
    for (study,) in ledger.db.execute(
        query, values | {"destination": destination, "times": times}
    ).fetchall():
        ledger.apply(study, Overdue(destination))
