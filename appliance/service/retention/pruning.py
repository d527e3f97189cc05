"""Prunes old, finished work from the state folder, and never anything that is still to be delivered."""

import logging
import shutil
from collections.abc import Iterator, Set
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated

import msgspec

from appliance.ledger import retention
from appliance.ledger.database import Connection
from appliance.settings import Section
from appliance.state import RESULTS_NAME, SCANS_NAME

log = logging.getLogger(__name__)

Days = Annotated[float, msgspec.Meta(ge=0, le=36500)]
#: However low the disk is, nothing newer is pruned: someone may not have seen it yet.
YOUNGEST_SCAN, YOUNGEST_RESULT = timedelta(days=1), timedelta(days=7)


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
    db: Connection, state: Path, rules: Retention, present: Set[str] | None, now: datetime
) -> Iterator[None]:
    """Scans go before results, and the oldest first. It pauses after each series or study.

    `present` has the keys of the series that have files in the inbox: forgotten, they would alert again.
    If that is not known, no study is forgotten.
    """

    def too_old(age: timedelta, days: float, least: timedelta) -> bool:
        return age > timedelta(days=days) or (age > least and rules.disk_is_low(state))

    def may_go(study: str, age: timedelta, days: float) -> bool:
        """On a low disk, only what is delivered and acknowledged is pruned early."""
        if age <= timedelta(days=days) and retention.needs_attention(db, study):
            return False
        return not retention.is_unfinished(db, study)

    for archived_at, folder in sorted(
        (path.stat().st_mtime, path) for path in (state / SCANS_NAME).iterdir()
    ):
        age = timedelta(seconds=now.timestamp() - archived_at)
        if not too_old(age, rules.scans_days, YOUNGEST_SCAN):
            break
        row = retention.series_with_key(db, folder.name)
        if row and may_go(row[1], age, rules.scans_days):
            shutil.rmtree(folder)
            log.info("The scan of series %d was pruned.", row[0])
        yield

    if present is None:
        return
    for study, published_at in retention.oldest_studies(db):
        age = now - published_at
        if not too_old(age, rules.results_days, YOUNGEST_RESULT):
            break
        series = retention.last_files(db, study)
        recent = now - min(YOUNGEST_RESULT, timedelta(days=rules.results_days))
        in_use = any(key in present or at > recent for key, at in series.items())
        if may_go(study, age, rules.results_days) and not in_use:
            for key in series:
                for folder in (state / RESULTS_NAME / key, state / SCANS_NAME / key):
                    shutil.rmtree(folder, ignore_errors=True)
            retention.delete_study(db, study)
        yield
