"""Carries out people's requests, and records each in the audit."""

import logging
from collections.abc import Callable
from pathlib import Path

from appliance.ledger import attention, audit, reviews
from appliance.ledger.audit import AuditEntry
from appliance.ledger.database import Connection, transaction
from appliance.ledger.ledger import Ledger
from appliance.ledger.reviews import Judgement
from appliance.service.requests import Action, Request, waiting

log = logging.getLogger(__name__)


def carry_out(ledger: Ledger, state: Path, retry: Callable[[int], None]) -> None:
    for request in waiting(state):
        with transaction(ledger.db):
            entry = audit_entry(ledger.db, request)
            # A request that a crash left lying has been carried out already.
            if audit.record(ledger.db, entry):
                _do(ledger, request, retry)
        if request.action not in (Action.OPEN, Action.REVEAL):
            log.info(
                "%s asked to %s series %s.", request.by, request.action, ", ".join(map(str, entry.series))
            )
        request.path.unlink(missing_ok=True)


def audit_entry(db: Connection, request: Request) -> AuditEntry:
    if request.action in (Action.RETRY, Action.REVEAL):
        series = [request.target, *(int(word) for word in request.payload if word.isdecimal())]
    else:
        series = [found] if (found := attention.series_of(db, request.target)) else []
    detail = None
    if review := review_in(request):
        detail = f"finding {review[1]}: {review[0]}" if review[1] else review[0].value
    return AuditEntry(request.at, request.by, request.action, series, detail)


def review_in(request: Request) -> tuple[Judgement, str | None] | None:
    """The judgement and the finding's id, if the request is a review."""
    match request.action, request.payload:
        case Action.REVIEW, (judgement, *finding) if judgement in list(Judgement):
            return Judgement(judgement), next(iter(finding), None)
    return None


def _do(ledger: Ledger, request: Request, retry: Callable[[int], None]) -> None:
    match request.action:
        case Action.ACKNOWLEDGE:
            attention.acknowledge(ledger, request.target, request.by, request.at)
        case Action.RESEND:
            attention.resend(ledger, request.target)
        case Action.RETRY:
            retry(request.target)
        case Action.REVIEW if review := review_in(request):
            reviews.record(ledger.db, request.target, review[1], review[0], request.by, request.at)
