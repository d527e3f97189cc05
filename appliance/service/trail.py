"""The audit trail: what the ledger has recorded, and the requests that are still waiting for the daemon."""

from pathlib import Path

from appliance.ledger.audit import AuditEntry, read_audit, series_of
from appliance.ledger.database import Connection, reading
from appliance.service.requests import Action, Request, waiting


def read_trail(state: Path) -> list[AuditEntry]:
    """Returns every entry, the oldest first."""
    with reading(state) as db:
        # The requests are listed first, so that one which is carried out meanwhile is not missed.
        asked = [entry_for(db, request) for request in waiting(state)]
        recorded = list(read_audit(db))
    known = set(recorded)
    return [*recorded, *(entry for entry in asked if entry not in known)]


def entry_for(db: Connection, request: Request) -> AuditEntry:
    if request.action in (Action.RETRY, Action.REVEAL):
        series = (request.target, *(int(word) for word in request.payload if word.isdecimal()))
    else:
        series = series_of(db, request.target)
    detail = None
    if review := request.review:
        judgement, finding_id = review
        detail = f"finding {finding_id}: {judgement}" if finding_id else judgement.value
    return AuditEntry(request.at, request.by, request.action.value, series, detail)
