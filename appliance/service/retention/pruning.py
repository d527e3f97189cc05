"""Prunes old, finished work from the state folder, and never anything that is still owed."""

import logging
import shutil
import sqlite3
from collections.abc import Iterator, Set
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated

import msgspec

from appliance.ledger.database import timestamp
from appliance.settings import Section
from appliance.state import RESULTS_NAME, SCANS_NAME

log = logging.getLogger(__name__)

Days = Annotated[float, msgspec.Meta(ge=0, le=36500)]
#: However low the disk is, nothing newer is pruned: someone may not have seen it yet.
YOUNGEST_SCAN, YOUNGEST_RESULT = timedelta(days=1), timedelta(days=7)

#: A result that is held for its source's sake, or for a wrong patient's, is never going to be sent.
_OWED = """
    SELECT 1 FROM series WHERE study = :study AND state IN ('receiving', 'queued', 'running')
    UNION ALL SELECT 1 FROM series JOIN results ON series.id = series_id WHERE study = :study AND NOT reported
    UNION ALL SELECT 1 FROM deliveries WHERE study = :study AND state = 'pending'
    UNION ALL SELECT 1 FROM studies JOIN results ON results.id = result_id
        JOIN series ON series.id = series_id
        WHERE studies.key = :study AND held ISNULL AND replaced_by ISNULL AND 0 = (
            SELECT max(state = 'sent') FROM deliveries WHERE result_id = results.id AND needs_files)"""
_UNATTENDED = """
    UNION ALL SELECT 1 FROM series WHERE study = :study AND state = 'failed'
    UNION ALL SELECT 1 FROM studies WHERE key = :study AND verdict = 'suspected' AND acknowledged_at ISNULL"""


class Retention(Section, frozen=True, kw_only=True):
    #: Whether the inbox is left as it is. One that cannot be written always is.
    leave_inbox: bool = False
    #: How long the files of a finished series stay where they arrived.
    move_after_s: Annotated[float, msgspec.Meta(ge=0)] = 300.0
    scans_days: Days = 30.0
    results_days: Days = 365.0
    #: Below this the oldest work is pruned early. Below half of it, the receiver refuses.
    min_free_gb: Annotated[float, msgspec.Meta(ge=0)] = 4.0

    def disk_is_low(self, state: Path) -> bool:
        return shutil.disk_usage(state).free < self.min_free_gb * 1e9


def prune(
    db: sqlite3.Connection, state: Path, rules: Retention, present: Set[str] | None, now: datetime
) -> Iterator[None]:
    """Scans go before results, and the oldest first. It pauses after each series or study.

    `present` has the keys of the series that have files in the inbox: forgotten, they would alert again.
    If that is not known, no study is forgotten.
    """

    def too_old(age: timedelta, days: float, least: timedelta) -> bool:
        return age > timedelta(days=days) or (age > least and rules.disk_is_low(state))

    def may_go(study: str, age: timedelta, days: float) -> bool:
        """Before its time, only if it needs no one."""
        return not db.execute(
            _OWED + _UNATTENDED * (age <= timedelta(days=days)), {"study": study}
        ).fetchall()

    for archived_at, folder in sorted(
        (path.stat().st_mtime, path) for path in (state / SCANS_NAME).iterdir()
    ):
        age = timedelta(seconds=now.timestamp() - archived_at)
        if not too_old(age, rules.scans_days, YOUNGEST_SCAN):
            break
        row = db.execute("SELECT id, study FROM series WHERE key = ?", (folder.name,)).fetchone()
        if row and may_go(row["study"], age, rules.scans_days):
            shutil.rmtree(folder)
            log.info("The scan of series %d was pruned.", row["id"])
        yield

    if present is None:
        return
    for study, published_at in _oldest_studies(db):
        age = now - datetime.fromisoformat(published_at)
        if not too_old(age, rules.results_days, YOUNGEST_RESULT):
            break
        series = db.execute("SELECT key, last_file_at FROM series WHERE study = ?", (study,)).fetchall()
        recent = timestamp(now - min(YOUNGEST_RESULT, timedelta(days=rules.results_days)))
        if may_go(study, age, rules.results_days) and not any(
            key in present or at > recent for key, at in series
        ):
            for key, _ in series:
                for folder in (state / RESULTS_NAME / key, state / SCANS_NAME / key):
                    shutil.rmtree(folder, ignore_errors=True)
            with db:
                db.execute("DELETE FROM series WHERE study = ?", (study,))
        yield


def _oldest_studies(db: sqlite3.Connection) -> Iterator[tuple[str, str]]:
    query = """
        SELECT result_id, key, published_at FROM studies JOIN results ON results.id = result_id
        WHERE result_id > ? ORDER BY result_id LIMIT 1"""
    after = 0
    while row := db.execute(query, (after,)).fetchone():
        after, study, published_at = row
        yield study, published_at
