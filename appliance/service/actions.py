"""Carries out people's requests."""

import logging
import sqlite3
from collections.abc import Callable, Sequence
from pathlib import Path

from appliance.delivery.destination import Destination
from appliance.ledger import studies
from appliance.ledger.database import timestamp
from appliance.service.requests import Action, Request, waiting

log = logging.getLogger(__name__)


def carry_out(
    db: sqlite3.Connection, state: Path, destinations: Sequence[Destination], retry: Callable[[int], None]
) -> None:
    for request in waiting(state):
        if request.action is Action.RETRY:
            retry(request.target)
        elif request.action is Action.RESEND:
            _resend(db, request.target, destinations)
        else:
            _acknowledge(db, request)
        log.info("%s asked to %s series %s.", request.by, request.action, _series_of(db, request))
        request.path.unlink(missing_ok=True)


def _series_of(db: sqlite3.Connection, request: Request) -> int | None:
    if request.action is Action.RETRY:
        return request.target
    row = db.execute("SELECT series_id FROM results WHERE id = ?", (request.target,)).fetchone()
    return row[0] if row else None


def _acknowledge(db: sqlite3.Connection, request: Request) -> None:
    update = """
        UPDATE studies SET acknowledged_by = ?, acknowledged_at = ?
        WHERE acknowledged_at IS NULL AND (key, verdict) = (
            SELECT study, verdict FROM results JOIN series ON series.id = series_id WHERE results.id = ?)"""
    with db:
        db.execute(update, (request.by, timestamp(request.at), request.target))


def _resend(db: sqlite3.Connection, result_id: int, destinations: Sequence[Destination]) -> None:
    """To each PACS, with the same UIDs. Whatever is pending is tried now; nobody is paged twice."""
    query = """
        SELECT json FROM studies JOIN results ON results.id = result_id JOIN series ON series.id = series_id
        WHERE result_id = ? AND replaced_by ISNULL"""
    row = db.execute(query, (result_id,)).fetchone()
    if row is None:
        return
    with db:
        hurry = """
            UPDATE deliveries SET attempts = 0
            WHERE state = 'pending' AND study = (SELECT key FROM studies WHERE result_id = ?)"""
        db.execute(hurry, (result_id,))
        pending = "SELECT destination FROM deliveries WHERE result_id = ? AND state = 'pending'"
        owed = {name for (name,) in db.execute(pending, (result_id,))}
        for destination in destinations if "key_images" in studies.decode(row[0]).files else ():
            if destination.needs_files and destination.name not in owed:
                studies.enqueue(db, result_id, destination)
