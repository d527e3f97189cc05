"""Carries out people's requests, and records each in the audit."""

import logging
from collections.abc import Callable
from pathlib import Path

from appliance.ledger import attention, audit, reviews
from appliance.ledger.database import transaction
from appliance.ledger.ledger import Ledger
from appliance.service.requests import Action, Request, waiting
from appliance.service.trail import entry_for

log = logging.getLogger(__name__)


def carry_out(ledger: Ledger, state: Path, retry: Callable[[int], None]) -> None:
    for request in waiting(state):
        with transaction(ledger.db):
            entry = entry_for(ledger.db, request)
            # A request that a crash left lying has been carried out already.
            if audit.record(ledger.db, entry):
                _do(ledger, request, retry)
        if request.action not in (Action.OPEN, Action.REVEAL):
            log.info(
                "%s asked to %s series %s.", request.by, request.action, ", ".join(map(str, entry.series))
            )
        request.path.unlink(missing_ok=True)


def _do(ledger: Ledger, request: Request, retry: Callable[[int], None]) -> None:
    match request.action:
        case Action.ACKNOWLEDGE:
            attention.acknowledge(ledger, request.target, request.by, request.at)
        case Action.RESEND:
            attention.resend(ledger, request.target)
        case Action.RETRY:
            retry(request.target)
        case Action.REVIEW if review := request.review:
            reviews.record(ledger.db, request.target, review[1], review[0], request.by, request.at)
